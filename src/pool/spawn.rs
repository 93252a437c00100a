//! Starting workers.

use super::{
    Pool,
    activity::Worker,
    current,
    hooks::DECLINED,
    state::{FirstTask, StateGuard, TimerKind},
    timer, worker,
};
use crate::{
    error::{Ending, Error, Result, error},
    heap::Arc,
    scheduler::lifecycle::RunState,
    sync::inject_delay,
    sys::sanitizer,
    task::{Phase, Task, context::Stage},
};

const NO_MEMORY: Error = error!(NoMemory, "out of memory for a worker");

/// One join or loop grows a pool past its core size to at most this many workers.
const MAX_FORK_GROWTH: usize = 64;

impl StateGuard<'_> {
    /// Starts a worker, with the mutex released. On failure, returns `first_task`.
    pub fn add_worker(
        mut self,
        first_task: Option<Task>,
    ) -> std::result::Result<(), (Option<Task>, Error)> {
        let pool = self.pool;
        let Some(worker) = self.register_worker(first_task.as_ref()) else {
            self.schedule_start_retry(NO_MEMORY);
            drop(self);
            pool.discard_queue_without_workers();
            return Err((first_task, NO_MEMORY));
        };
        *worker.first_task.lock() = first_task;
        drop(self);
        inject_delay();
        let started = worker::new_runnable(pool, &worker).ok_or(NO_MEMORY).and_then(|runnable| {
            let Some(factory) = &pool.hooks.thread_factory else {
                return pool.thread_settings.spawn(runnable);
            };
            current::enter(pool, |context| {
                context.stage.set(Stage::Spawning);
                factory(runnable).map_or(Ok(()), |_| Err(DECLINED))
            })
        });
        inject_delay();
        let Err(error) = started else {
            pool.lock().confirm_start(&worker);
            return Ok(());
        };
        pool.lock().roll_back_start(&worker, error);
        pool.discard_queue_without_workers();
        let first_task = worker.first_task.lock().take();
        Err((first_task, error))
    }

    /// Returns `None` if memory is exhausted.
    fn register_worker(&mut self, first_task: Option<&Task>) -> Option<Arc<Worker>> {
        let count = self.registry.registered_count() + 1;
        (self.parked.reserve(count) && self.blocked.reserve(count)).then_some(())?;
        let start = first_task.map_or(FirstTask::None, |task| {
            task.header().map_or(FirstTask::Inline, |header| FirstTask::WithHeader(header.to_ref()))
        });
        let worker = self.registry.register(start, Worker::new)?;
        if first_task.is_some() {
            self.pool.counters.first_tasks.increment();
        }
        if self.registry.worker_count() == self.limits.core_threads + 1 {
            // The others parked without a timeout, and now one of them may have to exit.
            self.notify_all_workers();
        }
        Some(worker)
    }

    /// Called by both the starter and the new thread, since either may get here first.
    pub fn confirm_start(&mut self, worker: &Worker) {
        let had_live_worker = self.registry.live_count() > 0;
        let Some(start) = self.registry.confirm_start(worker) else { return };
        self.wakeups.progress |= !had_live_worker;
        if let FirstTask::WithHeader(task) = start {
            task.state.mark_first_task();
            task.accept(Phase::Queued);
        }
    }

    fn roll_back_start(mut self, worker: &Worker, error: Error) {
        self.wakeups.progress |= self.registry.live_count() == 0;
        let start = self.registry.take_start(worker).expect("the thread never ran");
        if !matches!(start, FirstTask::None) {
            self.pool.counters.first_tasks.decrement();
        }
        self.decrement_worker_count();
        self.release_worker_index(worker);
        self.registry.unregister();
        // Blocked submitters must learn that there is no worker. With one left they stay blocked,
        // since otherwise their failed starts would wake each other indefinitely.
        if self.registry.worker_count() == 0 {
            self.notify_capacity_waiter();
        }
        self.schedule_start_retry(error);
        self.try_terminate();
    }

    /// Stops counting a worker, and the capacity that it stood for.
    pub fn decrement_worker_count(&mut self) {
        // Its successor may start before it has exited.
        sanitizer::release(&self.pool.thread_settings);
        self.pool.queue.close();
        self.registry.decrement_worker_count();
        if self.are_all_workers_blocked() {
            self.blocked.wake_all();
        }
    }

    /// Lets a new worker have the index of one that will run no more user code.
    pub fn release_worker_index(&mut self, worker: &Worker) {
        self.pool.counters.tasks.merge(worker.counters());
        self.registry.release_index(worker.index);
    }

    /// Returns whether the queued tasks would have started another worker, had they been submitted
    /// under the current limits.
    fn backlog_needs_worker(&self) -> bool {
        let (queue, worker_count) = (&self.pool.queue, self.registry.worker_count());
        if self.lifecycle.run_state() > RunState::Shutdown || queue.task_count() == 0 {
            return false;
        }
        worker_count == 0
            || !self.lifecycle.is_paused()
                && worker_count < self.load().count_workers_for(self.used_capacity())
    }

    /// Follows a failed start. If the backlog needs that worker, the start is repeated by the timer
    /// thread, if that can be started, by the other workers between tasks, and by waiting threads. As in Java,
    /// a factory that has declined is not asked again until the next submit.
    pub fn schedule_start_retry(&mut self, error: Error) {
        if error == DECLINED || self.registry.worker_count() == 0 || !self.backlog_needs_worker() {
            return self.registry.cancel_retry();
        }
        self.registry.schedule_retry();
        let _ = timer::ensure_thread(self, TimerKind::Main);
        self.pool.events.timer.notify_all();
        self.wakeups.progress = true;
    }

    /// Returns the number of workers that joins and loops may grow the pool to.
    pub fn get_fork_growth_limit(&self) -> usize {
        let core_threads = self.limits.core_threads.max(1);
        match self.limits.queue_capacity_before_growth() {
            Some(0) => core_threads.max(MAX_FORK_GROWTH).min(self.limits.max_threads),
            _ => core_threads,
        }
    }
}

impl Pool {
    pub(super) fn grow_for_backlog(&self) {
        while let Ok(mut state) = self.lock_unless_forked() {
            if !state.backlog_needs_worker() {
                return state.registry.cancel_retry();
            }
            if state.add_worker(None).is_err() {
                return;
            }
        }
    }

    /// Repeats a failed start, if that is due.
    #[cold]
    pub(super) fn retry_start(&self) {
        if self.lock_unless_forked().is_ok_and(|state| state.registry.retry_deadline().has_passed())
        {
            self.grow_for_backlog();
        }
    }

    /// Marks forks as pending, and wakes or starts workers until `count` are on their way to steal.
    #[cold]
    pub(super) fn request_thieves(&self, count: usize) {
        let mut state = self.lock();
        if !state.forks.has_leases() {
            return;
        }
        state.forks.mark_pending();
        if state.lifecycle.is_paused() || state.lifecycle.run_state() > RunState::Stop {
            return;
        }
        state.publish_flags_and_fence();
        let starts =
            state.registry.pending_starts().filter(|start| matches!(start, FirstTask::None));
        let count = count.saturating_sub(starts.count() + self.searchers.count_after_fence());
        for _ in state.unpark_workers(count)..count {
            if state.registry.worker_count() >= state.get_fork_growth_limit()
                || state.lifecycle.run_state() > RunState::Stop
                || state.add_worker(None).is_err()
            {
                return;
            }
            let Ok(relocked) = self.lock_unless_forked() else { return };
            state = relocked;
        }
    }

    /// Discards the queued tasks if no worker is left to run them.
    pub(super) fn discard_queue_without_workers(&self) {
        let Ok(mut state) = self.lock_unless_forked() else { return };
        state.discarding_count += 1;
        drop(state);
        self.drain_queue(Ending::Discarded, |state| {
            state.registry.worker_count() == 0 && state.lifecycle.run_state() <= RunState::Shutdown
        });
        if let Ok(mut state) = self.lock_unless_forked() {
            state.discarding_count -= 1;
        }
    }

    /// Starts workers up to the core size. After a shutdown, only while tasks are queued.
    pub fn prestart(&self) -> Result<()> {
        // Bounded, since with a short keep-alive the first may exit before the last has started.
        let core_threads = self.lock_unless_forked()?.limits.core_threads;
        for _ in 0..core_threads {
            let state = self.lock();
            let run_state = state.lifecycle.run_state();
            if run_state > RunState::Shutdown
                || run_state == RunState::Shutdown && self.queue.task_count() == 0
            {
                return Err(Error::SHUTDOWN);
            }
            if state.registry.worker_count() >= state.limits.core_threads {
                break;
            }
            state.add_worker(None).map_err(|(_, error)| error)?;
        }
        Ok(())
    }
}
