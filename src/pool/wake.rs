//! Waking parked workers.
//!
//! **Invariant.** While a worker is parked and the pool is not paused, one of these holds:
//!
//! 1. The queue is empty and has `WAKE_ON_PUSH` set.
//! 2. A producer has cleared that flag, and is on its way to [`StateGuard::notify_workers`].
//! 3. A worker is searching.
//!
//! **Proof.** A worker parks only after it has set the flag, with a compare-and-swap that requires an
//! empty queue, on the word that every push changes. So a push either comes first, and the worker
//! searches instead, or comes second and clears the flag. `notify_workers` establishes 1 or 3. A
//! worker that stops searching does the same before it runs any user code. The only race is between
//! that worker and a notifier that counts on it:
//!
//! | notifier | searching worker |
//! |---|---|
//! | publishes work | decrements the searcher count |
//! | fence | fence |
//! | reads the searcher count | reads the flags and the queue |
//!
//! Either the notifier sees no searcher and unparks a worker, or the worker sees the work.
//!
//! So no task stays queued while a worker is parked, provided that the operating system schedules
//! the searching worker. When it delays that worker, [`sample_push`] unparks another.

use super::{
    Pool,
    state::{StateFlags, StateGuard},
};
use crate::{heap::Arc, scheduler::stall, sync::inject_delay, sys::clock};

impl StateGuard<'_> {
    /// Ensures that a worker is searching if tasks are queued, and up to `max_count` if there are
    /// tasks and CPUs for them. The extra ones wake in parallel, rather than each waking the next.
    pub fn notify_workers(&mut self, max_count: usize) {
        let pool = self.pool;
        if self.lifecycle.is_paused() || self.parked.count() == 0 {
            return;
        }
        let searching_count = pool.searchers.count_after_fence();
        if searching_count >= max_count || pool.queue.request_wake_on_push() {
            return;
        }
        let mut count = usize::from(searching_count == 0);
        if max_count > 1 {
            let awake_count = self.registry.worker_count() - self.parked.count();
            let free_cpu_count = pool.thread_settings.cpu_count.saturating_sub(awake_count);
            let useful_count = max_count.min(pool.queue.task_count() as usize);
            count = count.max(useful_count.saturating_sub(searching_count).min(free_cpu_count));
        }
        self.unpark_workers(count);
    }

    /// Makes every parked worker read the pool's state again.
    pub fn notify_all_workers(&mut self) {
        self.unpark_workers(usize::MAX);
    }

    /// Turns up to `max_count` parked workers into searching ones, and returns how many.
    pub fn unpark_workers(&mut self, max_count: usize) -> usize {
        let (order, mut count) = (self.limits.config.wake_order, 0);
        while count < max_count
            && let Some(parker) = self.parked.take_next(order)
        {
            self.pool.searchers.increment();
            parker.notify();
            // The guard wakes the last one, after the unlock.
            if let Some(earlier) = self.wakeups.worker.replace(parker) {
                earlier.unpark();
            }
            count += 1;
        }
        count
    }
}

/// Follows a push that cleared `WAKE_ON_PUSH`, was sampled, or queued `task_count` tasks at once.
#[cold]
pub(super) fn notify_after_push(
    pool: Arc<Pool>,
    must_wake: bool,
    is_sampled: bool,
    task_count: usize,
) {
    inject_delay();
    if must_wake || task_count > 1 && pool.flags().any(StateFlags::HAS_PARKED_WORKERS) {
        pool.lock().notify_workers(task_count);
    }
    if is_sampled || must_wake && !cfg!(loom) {
        sample_push(&pool);
    }
}

/// Unparks one more worker if the queue has stalled.
fn sample_push(pool: &Pool) {
    let queue = &pool.queue;
    let flags = pool.flags();
    if !flags.any(StateFlags::HAS_PARKED_WORKERS) || flags.any(StateFlags::PAUSED) {
        return queue.sample_push_after(stall::MAX_STRIDE);
    }
    let sample =
        pool.stall_detector.sample(clock::now(), queue.popped_count(), queue.pushed_count());
    queue.sample_push_after(sample.stride);
    if sample.is_stalled {
        let mut state = pool.lock();
        if !state.lifecycle.is_paused() && pool.searchers.count_after_fence() > 0 {
            state.unpark_workers(1);
        }
    }
}

/// Restores the invariant, for a searching worker that has taken a task. `cleared_wake_flag` says
/// whether it cleared `WAKE_ON_PUSH` in order to spin. Returns whether forks are pending.
#[inline]
pub(super) fn stop_searching(pool: &Pool, cleared_wake_flag: bool) -> bool {
    /// Each worker that finds a backlog wakes this many, so a pool wakes in logarithmic time.
    const FAN_OUT: usize = 2;
    inject_delay();
    pool.searchers.decrement();
    let flags = pool.flags();
    if (cleared_wake_flag || flags.any(StateFlags::HAS_PARKED_WORKERS))
        && !pool.queue.request_wake_on_push()
    {
        pool.lock().notify_workers(FAN_OUT);
    }
    flags.any(StateFlags::HAS_PENDING_FORKS)
}
