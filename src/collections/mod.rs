//! Data structures that know nothing about tasks or pools.

pub mod deque;
pub mod histogram;
pub mod segmented_queue;
pub mod timer_queue;
