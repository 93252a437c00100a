//! Claiming: taking the exclusive right, and the duty, to finish a task.

use std::ffi::c_void;

use super::{
    entry::Task,
    header::{TaskFn, TaskHeader, TaskRef},
    listener::Followers,
    state::{Phase, Snapshot},
};
use crate::error::Ending;

/// A task as the hooks see it.
#[derive(Clone, Copy)]
pub struct Call {
    pub function: TaskFn,
    pub arg: *mut c_void,
}

/// A task that only its holder may run, and that [`Self::finish`] or [`Self::reschedule`] consumes.
/// Like [`Task`], it has no destructor.
#[must_use]
#[repr(transparent)]
pub struct ClaimedTask(Task);

impl ClaimedTask {
    /// Claims a task that has been dequeued. Returns the task if it is a tombstone.
    #[inline]
    pub fn from_dequeued(task: Task) -> Result<Self, Task> {
        Self::claim_if(task, |state| state.phase() == Phase::Queued)
    }

    /// Claims a worker's first task. A later run of a periodic task belongs to its queue entry.
    pub fn from_first_task(task: Task) -> Result<Self, Task> {
        Self::claim_if(task, |state| state.phase() == Phase::Queued && state.is_first_task())
    }

    #[inline]
    fn claim_if(task: Task, is_claimable: impl Fn(Snapshot) -> bool) -> Result<Self, Task> {
        match task.header() {
            Some(header) if header.state.claim(is_claimable).is_none() => Err(task),
            _ => Ok(Self(task)),
        }
    }

    /// Accepts a new task directly into `Phase::Claimed`.
    pub fn accept(task: Task) -> Self {
        task.accept(Phase::Claimed);
        Self(task)
    }

    /// Claims a task in `phase` through its header. Also returns its previous state.
    pub fn from_header(header: &TaskHeader, phase: Phase) -> Option<(Self, Snapshot)> {
        debug_assert!(matches!(phase, Phase::Scheduled | Phase::Queued | Phase::Waiting));
        let previous = header.state.claim(|state| state.phase() == phase)?;
        Some((Self(header.to_ref().into()), previous))
    }

    /// As [`Self::from_header`] in any phase before its start. If the task is running, it is marked instead: it
    /// does not repeat and, with `interrupt`, sees an interrupt.
    #[inline]
    pub fn for_cancel(header: &TaskHeader, interrupt: bool) -> Option<(Self, Snapshot)> {
        let previous = header.state.cancel(interrupt)?;
        Some((Self(header.to_ref().into()), previous))
    }

    /// Claims a task that this thread has moved to `Phase::Releasing`.
    #[inline]
    pub fn from_releasing(task: TaskRef) -> Self {
        task.state.claim(|state| state.phase() == Phase::Releasing).expect("the task is releasing");
        Self(task.into())
    }

    #[inline]
    pub fn header(&self) -> Option<&TaskHeader> {
        self.0.header()
    }

    /// Returns when the task's queue wait started, if that was recorded.
    pub fn submit_time(&self) -> Option<i64> {
        self.0.submit_time()
    }

    /// Returns the function and its argument, which is valid until `self` moves.
    #[inline]
    pub fn call(&mut self) -> Call {
        let (function, arg) = self.0.function_and_arg();
        Call { function, arg }
    }

    /// Returns whether [`Self::call_done`] runs user code if the task never runs.
    #[inline]
    pub fn has_done(&self) -> bool {
        self.header().map_or(self.0.vtable().is_some(), TaskHeader::has_done)
    }

    /// Calls the task's `done`, and drops whatever a Rust closure captured.
    ///
    /// # Safety
    /// To be called once. `ending` must say whether [`Self::call`] was invoked, which it may not be
    /// afterwards.
    #[inline]
    pub unsafe fn call_done(&mut self, ending: Ending) {
        // SAFETY: guaranteed by the caller; running a closure has consumed it.
        unsafe {
            if let Some(header) = self.header() {
                header.call_done(Some(ending));
            } else if let Some(vtable) = self.0.vtable().filter(|_| !ending.has_run()) {
                (vtable.drop)(self.call().arg);
            }
        }
    }

    /// Publishes the final status to the task's waiters and its submit's own listeners. No lock may
    /// be held. Returns the task if it has other followers, which the caller must notify.
    #[inline(always)]
    #[must_use]
    pub fn finish(self, ending: Ending, failure_code: i32) -> Option<FinishedTask> {
        FinishedTask::finish(self.0.into_header()?, ending, failure_code)
    }

    /// Returns a periodic task to `Phase::Scheduled`, unless it has been cancelled.
    pub fn reschedule(self) -> Result<(), Self> {
        if !self.header().is_some_and(|header| header.state.reschedule()) {
            return Err(self);
        }
        self.0.release();
        Ok(())
    }
}

/// A task whose final status has been published, and whose followers have yet to be notified.
pub struct FinishedTask {
    task: TaskRef,
    ending: Ending,
    has_late_listeners: bool,
}

impl FinishedTask {
    #[inline(never)]
    fn finish(task: TaskRef, ending: Ending, failure_code: i32) -> Option<Self> {
        let previous = task.finish(ending, failure_code);
        let has_late_listeners = previous.has_late_listeners();
        task.has_followers(previous).then(|| Self { task, ending, has_late_listeners })
    }

    #[inline]
    pub fn header(&self) -> &TaskHeader {
        &self.task
    }

    #[inline]
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// Wakes the threads that listen to the task, and returns its dependents and its callbacks.
    #[inline]
    pub fn take_followers(&self) -> Followers<'_> {
        if self.has_late_listeners && !self.task.generation.has_forked() {
            self.task.close_late_listeners(self.ending)
        } else {
            Followers::empty(&self.task, self.ending)
        }
    }
}
