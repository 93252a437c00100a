//! Tasks: their storage, their state machine, their listeners, and the thread-local context in which
//! they run.
//!
//! A [`Task`] is the 32 bytes of a queue entry. A function with a small argument fits in them. A
//! task that can be awaited, cancelled or timed points to a [`TaskHeader`] instead.

mod claimed;
pub mod closure;
pub mod context;
mod entry;
pub mod fork;
mod header;
mod label;
mod options;
pub mod state;
pub mod value;

pub use claimed::{Call, ClaimedTask, FinishedTask};
pub use entry::Task;
pub use header::{
    Callbacks, MAX_COPY_SIZE, Origin, PoolId, TaskFn, TaskHeader, TaskId, TaskRef, listener,
    prerequisites,
};
pub use label::{AtomicLabel, Label};
pub use options::{Options, Priority};
pub use state::Phase;
