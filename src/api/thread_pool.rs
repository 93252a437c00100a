//! The owner of a pool.

use std::ops::Deref;

use super::{builder::Builder, executor::Executor};
use crate::{config::Config, error::Result};

/// Owns a pool, and dereferences to its [`Executor`]. Dropping it resumes the pool, waits until it
/// is idle, shuts it down and joins its threads; in the pool's own task, it detaches instead.
///
/// ```
/// use std::sync::{Arc, atomic::{AtomicUsize, Ordering}};
///
/// let count = Arc::new(AtomicUsize::new(0));
/// let pool = bobbin::ThreadPool::new(2)?;
/// for _ in 0..100 {
///     let count = count.clone();
///     pool.execute(move || _ = count.fetch_add(1, Ordering::Relaxed))?;
/// }
/// drop(pool);
/// assert_eq!(count.load(Ordering::Relaxed), 100);
/// # Ok::<(), bobbin::Error>(())
/// ```
pub struct ThreadPool {
    executor: Executor,
    is_detached: bool,
}

impl ThreadPool {
    /// Creates a pool of up to `threads` workers, with an unbounded queue.
    pub fn new(threads: usize) -> Result<Self> {
        Self::with_config(Config { max_threads: Some(threads), ..Config::default() })
    }

    /// Creates a pool with default thread settings and no hooks.
    pub fn with_config(config: Config) -> Result<Self> {
        Self::builder(config).build()
    }

    /// Returns a builder, for a pool with thread settings or hooks.
    pub fn builder(config: Config) -> Builder {
        Builder::new(config)
    }

    /// Returns a handle that tasks can keep, to submit more tasks.
    pub fn executor(&self) -> Executor {
        self.executor.clone()
    }

    /// Releases the pool as dropping it does, but returns at once.
    pub fn detach(mut self) {
        self.is_detached = true;
    }
}

impl Deref for ThreadPool {
    type Target = Executor;

    fn deref(&self) -> &Executor {
        &self.executor
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if self.is_detached { self.0.detach() } else { self.0.close() }
    }
}

impl Builder {
    /// Creates the pool, which has no thread until it has a task.
    pub fn build(self) -> Result<ThreadPool> {
        self.build_pool().map(|pool| ThreadPool { executor: Executor(pool), is_detached: false })
    }
}
