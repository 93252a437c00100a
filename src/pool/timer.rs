//! The timer threads, each of which starts on first use.
//!
//! The main one moves delayed and periodic tasks into the queue. The first time that a queued task
//! is overdue, it starts the expiry thread, which from then on expires tasks and runs their callbacks.
//! A slow callback therefore delays no delayed task, and delays another expiry only until a worker is
//! free to dequeue that task.

use super::{
    Pool, current,
    state::{StateGuard, TimerKind},
};
use crate::{
    error::{Ending, Result, error},
    heap::Arc,
    scheduler::{counters::Writers, timers::MustNotify},
    sync::{Backoff, Spin},
    sys::{
        clock::{self, Deadline},
        exit_key::ExitKey,
        thread::{JoinHandle, Runnable, ThreadMain},
    },
    task::{ClaimedTask, Phase, Priority, Task, TaskRef},
};

/// The most tasks that are queued in one critical section.
const BATCH_SIZE: usize = 256;

/// Starts a timer thread unless it exists. It runs no user code first, so the mutex stays held.
pub(super) fn ensure_thread(state: &mut StateGuard, kind: TimerKind) -> Result<()> {
    if !state.has_timer_thread[kind as usize] {
        let runnable = Runnable::new(TimerThread { pool: state.pool.to_arc(), kind })
            .filter(|_| state.registry.reserve_thread())
            .ok_or(error!(NoMemory, "out of memory for a timer thread"))?;
        state.pool.thread_settings.spawn(runnable)?;
        state.has_timer_thread[kind as usize] = true;
    }
    Ok(())
}

pub(super) fn notify(pool: &Pool, MustNotify(must_notify): MustNotify) {
    if must_notify {
        pool.events.timer.notify_all();
    }
}

/// Queues the scheduled tasks that were due by `now`, whether or not the pool has capacity.
pub(super) fn enqueue_due_tasks(pool: &Pool, now: Deadline) {
    while let Ok(mut state) = pool.lock_unless_forked() {
        let (mut count, mut unqueued) = (0, None);
        while count < BATCH_SIZE
            && unqueued.is_none()
            && let Some(task) = pool.delays.pop_due(now, |task| task)
        {
            unqueued = enqueue_due_task(&mut state, task).err();
            count += 1;
        }
        if count == 0 {
            return;
        }
        if state.are_all_workers_blocked() {
            state.blocked.wake_all();
        }
        // Tasks that resubmit themselves with a delay could keep a closing pool from ever being
        // idle. A task that waits for its delayed children may go on submitting them.
        if state.lifecycle.is_closing() && state.blocked.count() == 0 {
            pool.delays.close();
        }
        let is_contended = state.is_contended();
        drop(state);
        if is_contended {
            // The mutex is not fair, and the next batch would overtake the threads that wait for it.
            Backoff::sleep();
        }
        pool.grow_for_backlog();
        if let Some(header) = unqueued
            && let Some((task, previous)) = ClaimedTask::from_header(&header, Phase::Scheduled)
        {
            pool.finish_claimed(task, previous, Ending::Discarded);
        }
    }
}

/// Returns the task if memory is exhausted.
fn enqueue_due_task(state: &mut StateGuard, task: TaskRef) -> std::result::Result<(), TaskRef> {
    let pool = state.pool;
    if task.priority != Priority::Normal {
        // It takes capacity that the credits may have counted on.
        pool.queue.close();
    }
    let Some(mut slot) = state.reserve_slot(task.priority, 0) else { return Err(task) };
    pool.counters.submitted_offset.decrement();
    let is_queued = task.state.enqueue_scheduled();
    slot.fill(Task::from(task.clone()).into_entry());
    if slot.must_wake {
        state.notify_workers(1);
    }
    if !is_queued {
        // It has just been cancelled, so the entry is a tombstone and holds no capacity.
        pool.counters.tasks.add_released(Writers::Many);
        pool.counters.tasks.add_retired(Writers::Many);
        pool.queue.add_tombstone();
        return Ok(());
    }
    pool.counters.scheduled.decrement();
    task.notify_queued();
    if task.deadline() != Deadline::NEVER {
        notify(pool, pool.deadlines.add_deadline(task));
    }
    Ok(())
}

/// Finishes the queued tasks whose deadlines had passed by `now`.
fn expire_overdue_tasks(pool: &Pool, now: Deadline) {
    // The claim is made under the timers' mutex, so that it cannot take a periodic task's next run.
    let claim = |header: TaskRef| ClaimedTask::from_header(&header, Phase::Queued);
    let mut has_running_mask = false;
    while !pool.generation.has_forked()
        && let Some(claimed) = pool.deadlines.pop_due(now, claim)
    {
        let Some((task, previous)) = claimed else { continue };
        if !std::mem::replace(&mut has_running_mask, true) {
            pool.thread_settings.apply_running_mask();
        }
        pool.finish_claimed(task, previous, Ending::Expired);
    }
    if has_running_mask {
        pool.thread_settings.apply_parked_mask();
    }
}

struct TimerThread {
    pool: Arc<Pool>,
    kind: TimerKind,
}

impl TimerThread {
    /// Serves the timers that are due. Returns when to wake next, or `None` to exit.
    fn serve_timers(&self) -> Option<Deadline> {
        let (pool, now) = (&*self.pool, Deadline(clock::now()));
        let is_main = self.kind == TimerKind::Main;
        if is_main {
            enqueue_due_tasks(pool, now);
            pool.retry_start();
        }
        // Read once, so that the main thread expires tasks only after a failed start of the other.
        let has_overdue = pool.deadlines.has_overdue();
        let serves_deadlines = !is_main || !self.delegate_deadlines(has_overdue).ok()?;
        if serves_deadlines && has_overdue {
            expire_overdue_tasks(pool, now);
        }
        let state = pool.lock_unless_forked().ok().filter(|state| !state.is_drained())?;
        let wake_times = [
            is_main.then(|| pool.delays.prepare_wait().min(state.registry.retry_deadline())),
            serves_deadlines.then(|| pool.deadlines.prepare_wait()),
        ];
        // An overdue timer may have been all that kept the pool from being idle.
        state.try_terminate();
        wake_times.into_iter().flatten().min().filter(|_| !pool.generation.has_forked())
    }

    /// Starts the expiry thread if `has_overdue`. Returns whether that thread exists.
    fn delegate_deadlines(&self, has_overdue: bool) -> Result<bool> {
        let mut state = self.pool.lock_unless_forked()?;
        if has_overdue {
            let _ = ensure_thread(&mut state, TimerKind::Expiry);
        }
        Ok(state.has_timer_thread[TimerKind::Expiry as usize])
    }
}

impl ThreadMain for TimerThread {
    fn exit_key(&self) -> &ExitKey {
        &self.pool.exit_key
    }

    fn run(&mut self) {
        let settings = &self.pool.thread_settings;
        settings.apply(if self.kind == TimerKind::Main { "timer" } else { "expiry" });
        settings.apply_parked_mask();
        current::mark_library_thread(&self.pool, Some(self.kind));
        loop {
            let key = self.pool.events.timer.prepare_wait();
            let Some(wake_time) = self.serve_timers() else { return };
            self.pool.events.timer.wait(key, wake_time, Spin::NEVER);
        }
    }

    fn finish(self: Box<Self>) {
        if self.pool.generation.has_forked() {
            return std::mem::forget(self);
        }
        let mut state = self.pool.lock();
        state.has_timer_thread[self.kind as usize] = false;
        // SAFETY: the thread came from `spawn`, and `finish` runs once.
        state.registry.register_exited_thread(unsafe { JoinHandle::for_this_thread() });
        state.try_terminate();
    }
}
