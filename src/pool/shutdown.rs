//! Idleness, pausing, shutdown and termination.

use super::{
    Pool,
    complete::Account,
    current, deferred,
    state::{State, StateGuard},
    timer,
    waiting::Forbidden,
};
use crate::{
    error::{Ending, Error, Result, error},
    scheduler::{counters::Counters, lifecycle::RunState},
    sync::{Ordering::Relaxed, Spin, inject_delay},
    sys::{
        clock::{self, Deadline},
        sanitizer,
    },
    task::{ClaimedTask, Phase},
};

/// The time that a wait allows, beyond its timeout, for threads to get from their last statement to
/// their end.
const JOIN_GRACE_NS: i64 = 100_000_000;

impl StateGuard<'_> {
    /// Returns whether no task is queued, in progress or overdue. It reads the retired counts before
    /// the admitted count. Both only grow, so if they agree the pool really was idle.
    fn is_idle(&self) -> bool {
        let pool = self.pool;
        let has_overdue = || pool.counters.scheduled.get() > 0 && pool.delays.has_overdue();
        pool.counters.unmetered.get() == 0 && !has_overdue() && {
            let retired_count: u64 = self.all_counters().map(Counters::retired_count).sum();
            retired_count == self.admitted_count()
        }
    }

    /// Returns whether a pool that has been shut down has nothing left but its timer threads.
    pub fn is_drained(&self) -> bool {
        matches!(self.lifecycle.run_state(), RunState::Shutdown | RunState::Stop)
            && self.registry.registered_count() == 0
            && self.pool.counters.scheduled.get() == 0
            && self.pool.waiting.count() == 0
            && self.is_idle()
    }

    /// Returns whether a pool that has been shut down has tasks that its own work cannot make ready.
    fn has_only_waiting_tasks(&self) -> bool {
        !self.lifecycle.is_running()
            && self.pool.counters.scheduled.get() == 0
            && self.pool.waiting.count() > 0
            && self.is_idle()
    }

    /// Releases the mutex, and takes the next step towards termination if the pool is ready for it.
    /// It follows everything that could leave the pool idle.
    pub fn try_terminate(mut self) {
        if !self.lifecycle.needs_idle_check() || !self.is_idle() {
            return;
        }
        self.wakeups.progress |= self.lifecycle.report_idle();
        if self.lifecycle.is_closing() && self.lifecycle.is_running() {
            self.shut_down(RunState::Shutdown);
        } else if self.has_only_waiting_tasks() {
            let tasks = self.pool.waiting.take_all();
            drop(self);
            Forbidden::new(tasks).cancel();
        } else if self.is_drained() {
            if self.has_timer_thread == [false; 2] {
                return self.terminate();
            }
            self.pool.events.timer.notify_all();
        }
    }

    fn terminate(mut self) {
        let pool = self.pool;
        if let Some(on_terminated) = &pool.hooks.on_terminated {
            self.lifecycle.advance_to(RunState::Tidying);
            drop(self);
            pool.acquire_task_writes();
            current::enter(pool, |_| on_terminated());
            sanitizer::release(&pool.events);
            self = pool.lock();
        }
        self.lifecycle.advance_to(RunState::Terminated);
        self.wakeups.progress = true;
        self.registry.cancel_retry();
        // Never the last reference: the caller has one.
        self.self_reference = None;
    }

    /// Returns how many tasks it cancelled.
    fn shut_down(mut self, run_state: RunState) -> usize {
        let pool = self.pool;
        self.lifecycle.advance_to(run_state);
        // Every submit is on one side of this close. One that has reserved a slot is counted in the
        // queue, so a worker waits for it. Any other takes the mutex and is rejected.
        pool.queue.close();
        pool.delays.close();
        pool.waiting.close();
        let not_due = pool.delays.take_all();
        let was_paused = self.unpause();
        self.notify_all_workers();
        self.notify_capacity_waiter();
        self.publish_flags_and_fence();
        pool.events.strand_capacity.notify_all();
        self.blocked_submitters.wake_all();
        if run_state == RunState::Stop {
            self.sleeping_tasks.iter().for_each(|task| task.state.wake_waiters());
            pool.events.stop.notify_all();
        }
        drop(self);

        let mut cancelled_count = 0;
        if run_state == RunState::Stop {
            cancelled_count += pool.drain_queue(Ending::Cancelled, |_| true);
        } else if was_paused {
            pool.restart_after_pause();
        }
        for header in not_due.into_sorted().take_while(|_| !pool.generation.has_forked()) {
            if let Some((task, previous)) = ClaimedTask::from_header(&header, Phase::Scheduled) {
                pool.finish_claimed(task, previous, Ending::Cancelled);
                cancelled_count += 1;
            }
        }
        if let Ok(state) = pool.lock_unless_forked() {
            cancelled_count += pool.counters.cancelled_reentrantly.swap(0, Relaxed) as usize;
            state.try_terminate();
        }
        cancelled_count
    }

    /// Returns whether the pool was paused, in which case `restart_after_pause` must follow.
    fn unpause(&mut self) -> bool {
        let was_paused = self.lifecycle.set_paused(false);
        if was_paused {
            self.pool.queue.close();
            self.notify_all_workers();
            self.notify_capacity_waiter();
            self.blocked.wake_all();
        }
        was_paused
    }
}

impl Pool {
    fn acquire_task_writes(&self) {
        sanitizer::acquire(&self.events);
        sanitizer::acquire(&self.thread_settings);
    }

    /// Finishes queued tasks in order, for as long as `condition` holds. Returns how many.
    pub(super) fn drain_queue(&self, ending: Ending, condition: impl Fn(&State) -> bool) -> usize {
        let pop = || {
            let state = self.lock_unless_forked().ok()?;
            if condition(&state) { self.queue.pop_next() } else { None }
        };
        let mut count = 0;
        while let Some(task) = pop() {
            self.finish_unrun(task, ending, Account::Admitted);
            count += 1;
        }
        if count > 0 && !self.generation.has_forked() {
            self.queue.release_excess_memory();
        }
        count
    }

    /// Returns the mutex, unless the caller would wait indefinitely for itself.
    fn lock_to_wait(&self, deadline: Deadline) -> Result<StateGuard<'_>> {
        self.generation.check()?;
        if deadline == Deadline::NEVER && current::is_inside(self) {
            return Err(error!(
                Deadlock,
                "a pool's own task or callback cannot wait for the pool's idleness or termination"
            ));
        }
        deferred::finish_until(|| false)
            .or_else(|error| (deadline != Deadline::NEVER).ok_or(error))?;
        self.lock_unless_forked()
    }

    /// As `wait_for_progress`, and meanwhile repeats a failed thread start.
    fn wait_and_retry_start<'a>(
        &'a self,
        state: StateGuard<'a>,
        deadline: Deadline,
        spin: Spin,
    ) -> Result<StateGuard<'a>> {
        let retry_deadline = state.registry.retry_deadline();
        state.wait_for_progress(deadline.min(retry_deadline), spin).or_else(|timeout| {
            (retry_deadline < deadline).ok_or(timeout)?;
            self.retry_start();
            self.lock_unless_forked()
        })
    }

    pub fn wait_idle(&self, deadline: Deadline) -> Result<()> {
        let mut state = self.lock_to_wait(deadline)?;
        let idle_epoch = state.lifecycle.idle_epoch();
        while state.lifecycle.idle_epoch() == idle_epoch && !state.is_idle() {
            if deadline == Deadline::PASSED {
                return Err(Error::TIMEOUT);
            }
            inject_delay();
            state.lifecycle.add_idle_waiter();
            state.publish_flags_and_fence();
            if state.is_idle() {
                state.try_terminate();
                break;
            }
            state = self.wait_and_retry_start(state, deadline, self.spin())?;
        }
        self.acquire_task_writes();
        Ok(())
    }

    pub fn await_termination(&self, deadline: Deadline) -> Result<()> {
        let mut state = self.lock_to_wait(deadline)?;
        while state.lifecycle.run_state() != RunState::Terminated || state.registry.is_joining() {
            state = self.wait_and_retry_start(state, deadline, self.spin())?;
        }
        let mut threads = state.registry.start_joining();
        drop(state);
        let deadline = deadline.max(Deadline::after(JOIN_GRACE_NS));
        threads.retain_mut(|thread| !thread.join(deadline));
        let result = threads.is_empty().ok_or(Error::TIMEOUT);
        let mut state = self.lock();
        state.registry.finish_joining(threads);
        state.wakeups.progress = true;
        self.acquire_task_writes();
        result
    }

    pub fn shutdown(&self) -> Result<()> {
        sanitizer::release(&self.events);
        // The timer thread may be late, and the tasks that are due must still run.
        timer::enqueue_due_tasks(self, Deadline(clock::now()));
        self.lock_unless_forked()?.shut_down(RunState::Shutdown);
        Ok(())
    }

    /// Returns how many tasks will never run.
    pub fn shutdown_now(&self) -> Result<usize> {
        sanitizer::release(&self.events);
        self.generation.check()?;
        // First, so that the tasks that are interrupted or cancelled make none of these ready.
        let waiting = Forbidden::new(self.waiting.take_all());
        Ok(self.lock().shut_down(RunState::Stop) + waiting.cancel())
    }

    /// Resumes the pool, and has it shut down once it is idle.
    pub fn detach(&self) {
        let Ok(mut state) = self.lock_unless_forked() else { return };
        sanitizer::release(&self.events);
        state.lifecycle.close();
        if state.unpause() {
            drop(state);
            self.restart_after_pause();
            state = self.lock();
        }
        state.publish_flags_and_fence();
        state.try_terminate();
    }

    /// Detaches, and waits for termination unless the caller is part of what it would wait for.
    pub fn close(&self) {
        self.detach();
        let _ = self.await_termination(Deadline::NEVER);
    }

    pub fn pause(&self) -> Result<()> {
        let mut state = self.lock_unless_forked()?;
        if !state.lifecycle.is_running() || state.lifecycle.is_closing() {
            return Err(Error::SHUTDOWN);
        }
        state.lifecycle.set_paused(true);
        self.queue.close();
        Ok(())
    }

    pub fn resume(&self) -> Result<()> {
        if self.lock_unless_forked()?.unpause() {
            self.restart_after_pause();
        }
        Ok(())
    }

    /// Starts the workers that tasks and forks would have started, had the pool not been paused.
    fn restart_after_pause(&self) {
        self.grow_for_backlog();
        if self.lock_unless_forked().is_ok_and(|state| state.forks.has_pending()) {
            self.request_thieves(1);
        }
    }
}
