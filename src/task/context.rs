//! The thread-local context: which pool and task this thread is running, and inside which others.
//!
//! The innermost context lives in thread-local storage and the outer ones on the stack. A worker's
//! outermost context therefore survives `pthread_exit`, and [`resume`] can finish its task.

use std::{cell::Cell, iter, ptr};

use super::header::{PoolId, TaskHeader};
use crate::{
    error::{Ending, Result, error},
    sync::const_thread_local,
    sys::thread,
};

/// The most tasks that one thread runs inside each other.
const MAX_DEPTH: u32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Between tasks, or in a hook that belongs to none.
    Idle,
    /// In the thread factory.
    Spawning,
    /// In `before_task` or the task's function.
    Running,
    /// In the callbacks of a task that is finishing.
    Finishing,
}

/// Each pointer is null, or borrowed by a call on this thread that has not returned.
pub struct Context {
    pool: Cell<PoolId>,
    /// The pool's record of this thread, if it is one of its workers.
    worker: Cell<*const ()>,
    task: Cell<*const TaskHeader>,
    /// In a join or loop, the task that called it, whose interrupt and deadline apply.
    caller: Cell<*const TaskHeader>,
    /// In a join or loop, the pool's record of this thread's deque.
    pub fork_scope: Cell<*const ()>,
    outer: Cell<*const Context>,
    depth: Cell<u32>,
    pub stage: Cell<Stage>,
    outcome: Cell<Ending>,
    failure_code: Cell<i32>,
}

const_thread_local! { static CURRENT: Context = Context::empty(); }

impl Context {
    const fn empty() -> Self {
        Self {
            pool: Cell::new(PoolId(ptr::null())),
            worker: Cell::new(ptr::null()),
            task: Cell::new(ptr::null()),
            caller: Cell::new(ptr::null()),
            fork_scope: Cell::new(ptr::null()),
            outer: Cell::new(ptr::null()),
            depth: Cell::new(0),
            stage: Cell::new(Stage::Idle),
            outcome: Cell::new(Ending::Completed),
            failure_code: Cell::new(0),
        }
    }

    fn swap(&self, other: &Self) {
        // SAFETY: every field is a `Cell`, so both may be written through shared references.
        unsafe { ptr::swap(ptr::from_ref(self).cast_mut(), ptr::from_ref(other).cast_mut()) }
    }

    /// Returns the address that [`enter`] was given, or null outside any pool.
    #[inline]
    pub fn pool(&self) -> PoolId {
        self.pool.get()
    }

    #[inline]
    pub fn worker(&self) -> *const () {
        self.worker.get()
    }

    pub fn task(&self) -> Option<&TaskHeader> {
        // SAFETY: see the type.
        unsafe { self.task.get().as_ref() }
    }

    /// Returns the task whose interrupt and deadline apply here.
    #[inline]
    pub fn interrupt_source(&self) -> Option<&TaskHeader> {
        // SAFETY: see the type.
        unsafe { self.caller.get().as_ref() }.or(self.task())
    }

    /// Returns this context and the outer ones, innermost first.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        // SAFETY: see the type.
        iter::successors(Some(self), |context| unsafe { context.outer.get().as_ref() })
    }

    /// As [`is_inside_task`], for this context's thread.
    pub fn is_inside_task(&self, predicate: impl Fn(&TaskHeader) -> bool) -> bool {
        self.chain().filter_map(Self::interrupt_source).any(predicate)
    }

    /// Makes `task` the current task, with a clean outcome.
    ///
    /// # Safety
    /// `task` must stay alive until [`Self::clear_task`].
    #[inline]
    pub unsafe fn set_task(&self, task: Option<&TaskHeader>) {
        // A worker's next claim waits for every earlier store, so an inline task makes none here.
        if self.outcome.get() != Ending::Completed {
            self.outcome.set(Ending::Completed);
            self.failure_code.set(0);
        }
        if let Some(task) = task {
            self.task.set(task);
        }
    }

    #[inline]
    pub fn clear_task(&self) {
        if !self.task.get().is_null() {
            self.task.set(ptr::null());
        }
    }

    /// Runs `work` as a part of `caller`.
    pub fn on_behalf_of<R>(&self, caller: Option<&TaskHeader>, work: impl FnOnce() -> R) -> R {
        let previous = self.caller.replace(caller.map_or(ptr::null(), ptr::from_ref));
        let result = work();
        self.caller.set(previous);
        result
    }

    /// Runs `work` with a clean outcome, which it returns, and then restores the current one.
    #[inline(always)]
    pub fn isolate_outcome(&self, work: impl FnOnce()) -> Ending {
        let (outcome, failure_code) = (self.outcome.get(), self.failure_code.get());
        if outcome != Ending::Completed {
            std::hint::cold_path();
            self.outcome.set(Ending::Completed);
        }
        work();
        let isolated = self.outcome.get();
        if isolated != Ending::Completed || outcome != Ending::Completed {
            std::hint::cold_path();
            self.outcome.set(outcome);
            self.failure_code.set(failure_code);
        }
        isolated
    }

    /// Returns the status that the task would finish with if it returned now.
    #[inline]
    pub fn outcome(&self) -> Ending {
        self.outcome.get()
    }

    #[inline]
    pub fn failure_code(&self) -> i32 {
        self.failure_code.get()
    }

    /// Worsens the running task's outcome: a failure overrides an interrupt, which overrides success.
    pub fn merge_outcome(&self, outcome: Ending) {
        let is_worse = outcome == Ending::Failed || self.outcome.get() == Ending::Completed;
        if self.stage.get() == Stage::Running && is_worse {
            self.outcome.set(outcome);
        }
    }
}

#[inline(always)]
pub fn with_current<R>(work: impl FnOnce(&Context) -> R) -> R {
    // Only the address is taken inside `with`, so that `work` can be inlined into the caller.
    // SAFETY: the context has no destructor, so it lives as long as this thread.
    work(unsafe { &*CURRENT.with(ptr::from_ref) })
}

/// Runs `work` in a new innermost context. This frame has no destructor.
///
/// # Safety
/// `pool` and `worker` must be what the readers of [`Context::pool`] and [`Context::worker`] expect,
/// and `work` may unwind only to exit the thread.
#[inline]
pub unsafe fn enter<R>(pool: PoolId, worker: *const (), work: impl FnOnce(&Context) -> R) -> R {
    with_current(|current| {
        let outer = Context::empty();
        current.swap(&outer);
        current.pool.set(pool);
        current.worker.set(worker);
        current.depth.set(outer.depth.get() + 1);
        if outer.depth.get() > 0 {
            current.outer.set(&outer);
        }
        let result = work(current);
        current.swap(&outer);
        result
    })
}

/// Runs `work` in the context that `pthread_exit` left behind, and then leaves that context.
pub fn resume(work: impl FnOnce(&Context)) {
    with_current(|current| {
        // These pointed into the stack that has been unwound.
        current.outer.set(ptr::null());
        current.caller.set(ptr::null());
        work(current);
        current.swap(&Context::empty());
    });
}

/// Makes the running task finish as failed.
pub fn fail(code: i32) {
    with_current(|context| {
        if context.stage.get() == Stage::Running {
            context.outcome.set(Ending::Failed);
            context.failure_code.set(code);
        }
    });
}

/// Returns whether this thread is inside a task that satisfies `predicate`, its callbacks or its
/// forks.
pub fn is_inside_task(predicate: impl Fn(&TaskHeader) -> bool) -> bool {
    with_current(|current| current.is_inside_task(predicate))
}

/// Fails unless this thread may run or finish one more task inside the current ones.
pub fn check_nesting() -> Result<()> {
    let depth = with_current(|current| current.depth.get());
    if depth == 0 || depth <= MAX_DEPTH && !thread::is_stack_low() {
        return Ok(());
    }
    Err(error!(
        Deadlock,
        "the nesting depth ({}) has reached its limit: 1,024, or three quarters of the stack",
        depth as usize
    ))
}
