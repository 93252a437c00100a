//! Functions that a task calls about itself.
//!
//! ```
//! use std::{sync::mpsc, time::Duration};
//! use bobbin::{Ending, ThreadPool, current};
//!
//! let pool = ThreadPool::new(1)?;
//! let (started, has_started) = mpsc::channel();
//! let poller = pool.submit(move || {
//!     started.send(()).unwrap();
//!     while current::sleep(Duration::from_secs(1)).is_ok() {}
//! })?;
//! has_started.recv().unwrap();
//! assert!(poller.cancel(true).is_err());
//! assert_eq!(poller.wait()?, Ending::Interrupted);
//! # Ok::<(), bobbin::Error>(())
//! ```

use std::time::Duration;

use crate::{
    error::{Ending, Result},
    pool::current,
    sys::clock::Deadline,
    task::context,
};

/// Returns whether this task was cancelled with an interrupt, is past its deadline, or belongs to a
/// pool on which `shutdown_now` was called. A task that has seen `true` finishes as
/// [`Ending::Interrupted`], unless it fails.
pub fn interrupted() -> bool {
    current::observe_interrupt()
}

/// Sleeps, but returns an error as soon as [`interrupted`] would return true.
pub fn sleep(duration: Duration) -> Result<()> {
    current::sleep_until(Deadline::after_duration(duration));
    if interrupted() { Ending::Interrupted.into_result() } else { Ok(()) }
}

/// Makes this task finish as [`Ending::Failed`], with `code` for its future. Does nothing outside a
/// task.
pub fn fail(code: i32) {
    context::fail(code);
}

/// Returns the index of this thread among the workers of this task's pool.
pub fn worker_index() -> Option<usize> {
    context::with_current(|context| current::get_worker(context).map(|worker| worker.index))
}
