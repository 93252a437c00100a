//! Tasks that wait for dependencies or in a strand: accepting them, queueing them once they are
//! ready, and cancelling them at a shutdown.
//!
//! Such a task is counted as waiting until the queue has counted it. A finishing task queues its
//! dependents before it retires, so the pool is never idle between the two.

use super::{
    Pool,
    complete::{Account, cancel_task},
    state::StateFlags,
    timer,
};
use crate::{
    collections::segmented_queue::Reservation,
    error::{Ending, Result},
    heap::Arc,
    scheduler::capacity::Admission,
    sync::fence_after_rmw,
    sys::{
        clock::{self, Deadline},
        sanitizer,
    },
    task::{ClaimedTask, Phase, Priority, Task, TaskHeader, TaskRef},
};

/// Keeps a pool from being idle, while a thread that none of its tasks accounts for queues one.
pub struct BusyGuard(Arc<Pool>);

impl BusyGuard {
    pub fn new(pool: &Pool) -> Self {
        pool.counters.unmetered.increment();
        Self(pool.to_arc())
    }
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        self.0.retire_task(Account::Unmetered);
    }
}

/// Accepts a new task into `Phase::Waiting`. Returns a guard if it then `is_ready`, in which
/// case the caller must queue it: its last dependency may have found it new, and left it.
#[inline]
pub fn accept(
    pool: &Pool,
    task: &TaskRef,
    is_ready: impl FnOnce() -> bool,
) -> Result<Option<BusyGuard>> {
    sanitizer::release::<TaskHeader>(task);
    pool.waiting.add(task, || {
        task.accept(Phase::Waiting);
        // Pairs with the fence of `Dependent::resolve`.
        fence_after_rmw();
        is_ready().then(|| BusyGuard::new(pool))
    })
}

/// Returns the pool of a task.
///
/// # Safety
/// The task must have been accepted, and be unable to retire while the result is used.
#[inline]
pub unsafe fn get_pool<'a>(task: &TaskHeader) -> &'a Pool {
    // SAFETY: guaranteed by the caller, since such a task keeps its pool from terminating.
    unsafe { &*task.pool().0.cast::<Pool>() }
}

/// A task in `Phase::Releasing`, which only its holder can move on.
#[must_use]
pub struct ReadyTask(TaskRef);

impl ReadyTask {
    /// Returns `None` if the task is not waiting, or is being cancelled.
    #[inline]
    pub fn new(task: &TaskHeader) -> Option<Self> {
        task.state.start_release().then(|| Self(task.to_ref()))
    }

    /// As [`Self::new`], and reuses the reference.
    #[inline]
    pub fn from_ref(task: TaskRef) -> Option<Self> {
        task.state.start_release().then_some(Self(task))
    }

    #[inline]
    pub fn pool(&self) -> &Pool {
        // SAFETY: no other thread can claim the task.
        unsafe { get_pool(&self.0) }
    }

    #[inline]
    fn record_due_time(&self) {
        if self.0.due().is_some() {
            self.0.set_due(Deadline(clock::now()));
        }
    }

    /// Queues the task, whether or not the pool has capacity. No lock may be held.
    pub fn enqueue(self) {
        // SAFETY: no other thread can claim the task before `fill`, and after that the pool is used
        // only through a counted reference.
        let pool = unsafe { get_pool(&self.0) };
        self.record_due_time();
        let is_lock_free =
            self.0.priority == Priority::Normal && self.0.deadline() == Deadline::NEVER;
        let slot = if is_lock_free { pool.queue.reserve(1) } else { None };
        let Some(slot) = slot else { return self.enqueue_slow(&pool.to_arc()) };
        let mut watched_pool = None;
        pool.push_reserved(slot, |slot| watched_pool = self.fill(pool, slot));
        if let Some(pool) = watched_pool {
            pool.lock().blocked.wake_all();
        }
    }

    /// Returns the pool if one of its workers waits for the task, and so must be woken.
    #[inline]
    fn fill(self, pool: &Pool, slot: &mut Reservation) -> Option<Arc<Pool>> {
        pool.waiting.count_removal();
        self.0.state.finish_release();
        let watched_pool = self.0.notify_queued().then(|| pool.to_arc());
        slot.fill(Task::from(self.0).into_entry());
        watched_pool
    }

    #[inline(never)]
    fn enqueue_slow(self, pool: &Pool) {
        let header = self.0.clone();
        let mut state = pool.lock();
        let admission = state.lifecycle.is_running().then(|| state.decide_admission(true));
        let credits =
            if let Some(Admission::Enqueue { credits }) = admission { credits } else { 0 };
        let Some(mut slot) = state.reserve_slot(header.priority, credits) else {
            drop(state);
            let previous = header.state.load();
            return pool.finish_claimed(
                ClaimedTask::from_releasing(self.0),
                previous,
                Ending::Discarded,
            );
        };
        if self.fill(pool, &mut slot).is_some() {
            state.blocked.wake_all();
        }
        if slot.must_wake {
            state.notify_workers(1);
        }
        if header.deadline() != Deadline::NEVER {
            timer::notify(pool, pool.deadlines.add_deadline(header));
        }
        match admission {
            Some(Admission::Enqueue { .. }) => {}
            Some(Admission::StartWorker) => _ = state.add_worker(None),
            _ => {
                drop(state);
                if pool.flags().any(StateFlags::STOP) {
                    // `shutdown_now` may have emptied the queue already.
                    pool.drain_queue(Ending::Cancelled, |_| true);
                }
                pool.grow_for_backlog();
            }
        }
    }
}

/// Waiting tasks that can no longer start.
#[must_use]
pub struct Forbidden(Vec<TaskRef>);

impl Forbidden {
    /// Forbids all of `tasks` first, so that cancelling one makes no other ready.
    pub fn new(mut tasks: Vec<TaskRef>) -> Self {
        tasks.retain(|task| task.state.forbid_release());
        Self(tasks)
    }

    /// Cancels the tasks, and returns how many there were.
    pub fn cancel(self) -> usize {
        let count = self.0.len();
        self.0.into_iter().for_each(|task| _ = cancel_task(&task, false));
        count
    }
}
