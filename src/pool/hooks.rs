//! The user code that a pool calls. None of it runs under a pool lock, and none may panic.

use std::{any::Any, ffi::c_void};

use crate::{
    config::Rejection,
    error::{Ending, Error, Result, error},
    sys::thread::Runnable,
    task::Call,
};

pub(super) const DECLINED: Error = error!(Thread, "thread_factory declined to start a worker");

/// A pointer that the library passes back to user code and never dereferences.
#[derive(Clone, Copy, Default)]
pub struct UserData(pub *mut c_void);

// SAFETY: it is never dereferenced here, and the user agrees that it crosses threads.
unsafe impl Send for UserData {}
// SAFETY: as above.
unsafe impl Sync for UserData {}

type Hook<F> = Option<Box<F>>;

#[derive(Default)]
#[allow(clippy::type_complexity, reason = "each signature reads best in place")]
pub struct Hooks {
    /// What the hooks were made from, for the interface that made them to read back.
    pub source: Hook<dyn Any + Send + Sync>,
    /// Returns its argument to decline.
    pub thread_factory: Hook<dyn Fn(Runnable) -> Option<Runnable> + Send + Sync>,
    pub on_thread_start: Hook<dyn Fn(usize) -> UserData + Send + Sync>,
    pub on_thread_stop: Hook<dyn Fn(usize, UserData) + Send + Sync>,
    pub before_task: Hook<dyn Fn(Call) + Send + Sync>,
    pub after_task: Hook<dyn Fn(Call, Ending) + Send + Sync>,
    pub on_unrun: Hook<dyn Fn(Call, Ending) + Send + Sync>,
    pub on_reject: Hook<dyn Fn(Call) -> Result<Rejection> + Send + Sync>,
    pub on_terminated: Hook<dyn Fn() + Send + Sync>,
    pub host_lock: Option<HostLock>,
}

impl Hooks {
    /// Returns whether a worker has anything to call before or after a task.
    pub fn surround_tasks(&self) -> bool {
        self.before_task.is_some() || self.after_task.is_some() || self.host_lock.is_some()
    }
}

/// An interpreter's global lock, which a worker keeps from one of its tasks to the next.
pub struct HostLock {
    /// The address of the one task function that needs the lock.
    pub function_address: usize,
    pub acquire: Box<dyn Fn() -> i32 + Send + Sync>,
    pub release: Box<dyn Fn(i32) + Send + Sync>,
}

impl HostLock {
    /// Acquires or releases the lock. `token` holds the result of `acquire` while it is held.
    pub fn set_held(&self, token: &mut Option<i32>, must_hold: bool) {
        if must_hold {
            token.get_or_insert_with(&self.acquire);
        } else if let Some(token) = token.take() {
            (self.release)(token);
        }
    }
}
