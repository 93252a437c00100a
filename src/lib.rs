//! Java's `ThreadPoolExecutor` for programs that are not Java.
//!
//! A [`ThreadPool`] keeps its workers in a task-fetching loop, grows from its core size to its
//! maximum under load, retires surplus workers after a keep-alive, and shuts down in order. Each task
//! that it accepts has exactly one [`Ending`].
//!
//! ```
//! let pool = bobbin::ThreadPool::new(4)?;
//! pool.execute(|| println!("fire and forget"))?;
//! let answer = pool.submit(|| 6 * 7)?;
//! assert_eq!(answer.get()?, 42);
//! # Ok::<(), bobbin::Error>(())
//! ```
//!
//! The same crate is the C library behind `bobbin.h`, `bobbin.hpp` and the Python package.

#![cfg_attr(loom, allow(missing_docs))]

// The layers, lowest first. No module imports from a later layer.

// Errors, allocation and the operating system.
mod error;
mod heap;
mod sys;
mod text;

// Synchronization and settings.
mod config;
mod sync;
mod thread_settings;

// Data structures.
mod collections;
mod slab;

// Tasks, the parts of a pool's state, and the pool.
mod pool;
mod scheduler;
mod task;

// Features.
mod completion_queue;
pub mod current;
mod fork_join;
mod future;
mod group;
mod members;
mod parallel_for;
mod parallel_reduce;
mod prometheus;
mod promise;
mod scope;
mod trace_file;

// The Rust and C interfaces.
mod api;
#[doc(hidden)]
pub mod ffi;

pub use api::{
    Awaiting, Builder, Completions, Executor, Future, Group, NewWorker, Promise, SharedFuture,
    Strand, Submission, ThreadPool, format_metrics, when_all, when_any,
};
pub use completion_queue::{Completion, Order};
pub use config::{Config, Growth, InlinePolicy, MAX_THREADS, Rejection, WakeOrder};
pub use error::{Ending, Error, ErrorKind, Result};
pub use pool::{WorkerInfo, monitor::Stats};
pub use scheduler::lifecycle::RunState;
pub use scope::Scope;
pub use task::{Priority, closure::PANIC_CODE};

/// The components that the loom models drive on their own.
#[cfg(loom)]
pub mod internals {
    pub use crate::{
        collections::{deque, segmented_queue},
        heap::Arc,
        slab::{SlabAllocator, SlabOffset, free as free_block},
        sync::{EventCount, Parker, RawMutex, Spin},
        sys::{clock::Deadline, memory::MAPPING_OBSERVER},
    };
}
