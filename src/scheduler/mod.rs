//! The parts of a pool's state. Each keeps its fields private and returns decisions, which `pool`
//! composes and acts on.

pub mod blocked;
pub mod capacity;
pub mod counters;
pub mod forks;
pub mod global_queue;
pub mod idle;
pub mod latency_window;
pub mod lifecycle;
pub mod registry;
pub mod stall;
pub mod timers;
pub mod trace;
pub mod waiting_tasks;
