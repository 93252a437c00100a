//! A worker's thread: its first task, the loop that fetches more, parking, and its exit.

use std::{cell::LazyCell, mem};

use super::{
    Pool,
    activity::Worker,
    complete::Account,
    current,
    fork_scope::StolenFork,
    state::{StateFlags, StateGuard},
    wake,
};
use crate::{
    error::Ending,
    heap::Arc,
    scheduler::{
        global_queue::{Consumer, Pop},
        lifecycle::RunState,
    },
    sync::{
        AdaptiveSpinner, Backoff, ContentionBackoff, Ordering::*, Spin, fence, inject_delay,
        spin_for,
    },
    sys::{
        cancellation::without_cancellation,
        clock::{self, Deadline},
        exit_key::ExitKey,
        sanitizer,
        thread::{self, JoinHandle, Runnable, ThreadMain},
    },
    task::{
        ClaimedTask, Task,
        context::{self, Context, Stage},
    },
};

/// Bounds the time for which a worker stays away from a contended queue.
const MAX_POP_BACKOFF_NS: i64 = 32_000;
/// After each task of an unbroken series, the next poll of the empty queue waits this much longer.
const POLL_DELAY_PER_TASK_NS: i64 = 1_000;

/// Returns `None` if memory is exhausted.
pub(super) fn new_runnable(pool: &Pool, worker: &Arc<Worker>) -> Option<Runnable> {
    Runnable::new(WorkerThread {
        pool: pool.to_arc(),
        worker: worker.clone(),
        status: Status::Unstarted,
        local: Local {
            task: None,
            fork: None,
            consumer: Consumer::default(),
            consecutive_task_count: 0,
            is_searching: false,
            cleared_wake_flag: false,
            is_parked: false,
            backoff: ContentionBackoff::NEW,
            spinner: AdaptiveSpinner::NEW,
            host_lock_token: None,
        },
    })
}

/// It lives on the heap, where `pthread_exit` cannot destroy it.
struct WorkerThread {
    pool: Arc<Pool>,
    worker: Arc<Worker>,
    status: Status,
    local: Local,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Unstarted,
    /// If `finish` sees this, a task has exited the thread.
    Running,
    Exited,
}

/// The state that only the worker's own thread uses.
struct Local {
    task: Option<ClaimedTask>,
    fork: Option<StolenFork>,
    consumer: Consumer,
    /// Tasks dequeued since the worker last found the queue empty.
    consecutive_task_count: i64,
    /// It is counted in `Pool::searchers`. Never true while it runs user code.
    is_searching: bool,
    /// It cleared `WAKE_ON_PUSH` in order to spin.
    cleared_wake_flag: bool,
    /// It is in `State::parked`, unless it has been notified since.
    is_parked: bool,
    backoff: ContentionBackoff,
    spinner: AdaptiveSpinner,
    host_lock_token: Option<i32>,
}

/// The result of [`WorkerCore::get_task`].
enum Next {
    /// It is in `Local::task`.
    Task,
    /// It is in `Local::fork`.
    Fork,
    /// The worker is no longer counted.
    Exit,
}

enum IdleAction {
    Poll,
    /// Release memory, which can take milliseconds. The worker is neither parked nor searching.
    Purge,
    Park(Deadline),
    Return(Next),
}

/// A worker's loop. It only borrows, so that its frames have no destructors.
struct WorkerCore<'a> {
    pool: &'a Pool,
    worker: &'a Worker,
    local: &'a mut Local,
}

impl WorkerCore<'_> {
    fn run_worker(&mut self, context: &Context) {
        let (pool, worker) = (self.pool, self.worker);
        self.local.task = claim_first_task(worker);
        let mut next = if self.local.task.is_some() { Next::Task } else { self.get_first_task() };
        loop {
            match next {
                Next::Task if pool.try_run_bare_task(context, &mut self.local.task, worker) => {}
                Next::Task => self.run_task(context),
                Next::Fork => StolenFork::run(&mut self.local.fork, pool, context),
                Next::Exit => return,
            }
            if pool.generation.has_forked() {
                return;
            }
            next = self.get_task();
        }
    }

    /// A worker that starts without a task was started for queued tasks or for forks.
    fn get_first_task(&mut self) -> Next {
        self.start_searching();
        self.wait_for_task()
    }

    #[inline(always)]
    fn get_task(&mut self) -> Next {
        loop {
            self.pool.queue.prefetch_head();
            match self.pop() {
                Pop::Claimed => {
                    self.local.consecutive_task_count += 1;
                    return Next::Task;
                }
                Pop::Contended => self.local.backoff.delay(MAX_POP_BACKOFF_NS),
                Pop::Empty => return self.wait_for_task(),
            }
        }
    }

    #[inline(always)]
    fn pop(&mut self) -> Pop {
        let (pool, local) = (self.pool, &mut *self.local);
        let is_allowed = || !pool.flags().any(StateFlags::FORBIDS_POP);
        pool.queue.pop(&mut local.consumer, is_allowed, &mut local.task)
    }

    #[inline(never)]
    fn run_task(&mut self, context: &Context) {
        let (pool, local) = (self.pool, &mut *self.local);
        if pool.flags().any(StateFlags::NEEDS_WORKER) {
            pool.retry_start();
        }
        if let Some((lock, task)) = pool.hooks.host_lock.as_ref().zip(local.task.as_mut()) {
            let needs_lock = task.call().function as usize == lock.function_address;
            lock.set_held(&mut local.host_lock_token, needs_lock);
        }
        let account = Account::Worker { worker: self.worker, is_outermost: true };
        pool.run_task(context, &mut local.task, account);
    }

    /// Spins and then parks, until there is work or the worker must exit.
    #[inline(never)]
    fn wait_for_task(&mut self) -> Next {
        let pool = self.pool;
        if let Some(lock) = &pool.hooks.host_lock {
            lock.set_held(&mut self.local.host_lock_token, false);
        }
        // This worker may have retired the last task.
        fence(SeqCst);
        if pool.flags().any(StateFlags::NEEDS_IDLE_CHECK) {
            pool.queue.release_excess_memory();
            pool.lock().try_terminate();
        }
        let idle_since: LazyCell<i64> = LazyCell::new(clock::now);
        let next = (self.yield_for_task().or_else(|| self.spin_for_task(&idle_since)))
            .unwrap_or_else(|| self.park_for_task(*idle_since));
        // Before the task runs, since it may never return.
        if mem::take(&mut self.local.is_searching)
            && wake::stop_searching(pool, mem::take(&mut self.local.cleared_wake_flag))
        {
            pool.request_thieves(1);
        }
        next
    }

    fn start_searching(&mut self) {
        if !mem::replace(&mut self.local.is_searching, true) {
            self.pool.searchers.increment();
        }
    }

    /// The worker is not searching meanwhile, so a push still wakes any worker that is parked. It
    /// might take the task that FIFO order owes to that worker.
    fn yield_for_task(&mut self) -> Option<Next> {
        let pool = self.pool;
        let has_tasks = !pool.flags().any(StateFlags::WAKES_FIFO)
            && self.local.spinner.try_yield(pool.spin(), || pool.queue.task_count());
        (has_tasks && self.pop() == Pop::Claimed).then_some(Next::Task)
    }

    fn spin_for_task(&mut self, idle_since: &LazyCell<i64>) -> Option<Next> {
        let pool = self.pool;
        let (spin, flags) = (pool.spin(), pool.flags());
        let task_count = mem::take(&mut self.local.consecutive_task_count);
        // A spinning worker would take the task that FIFO order owes to a parked one.
        if spin == Spin::ADAPTIVE && flags.any(StateFlags::WAKES_FIFO) {
            return None;
        }
        let budget_ns = self.local.spinner.take_budget(spin);
        let permit_count = (pool.thread_settings.cpu_count / 2).max(1);
        if budget_ns == 0 || !pool.searchers.try_start_spinning(permit_count) {
            return None;
        }
        let keep_alive_end = match spin {
            Spin::ADAPTIVE => Deadline::NEVER,
            _ => get_keep_alive_end(&pool.lock(), **idle_since),
        };
        self.start_searching();
        // Producers need not wake anyone while this worker spins.
        self.local.cleared_wake_flag =
            flags.any(StateFlags::HAS_PARKED_WORKERS) && pool.queue.cancel_wake_on_push();
        // Each poll takes cache lines from the producer, so let a stream of tasks accumulate.
        let poll_delay_ns = task_count.saturating_mul(POLL_DELAY_PER_TASK_NS);
        spin_for(poll_delay_ns.min(pool.max_poll_delay_ns.load(Relaxed)));

        let (mut spinner, mut next) = (self.local.spinner, None);
        let deadline = || Deadline(**idle_since).plus(budget_ns).min(keep_alive_end);
        spinner.spin(deadline, || {
            let current = pool.flags();
            next = (self.pop() == Pop::Claimed).then_some(Next::Task);
            if next.is_none() && current.any(StateFlags::HAS_PENDING_FORKS) {
                next = self.try_steal(&mut pool.lock()).then_some(Next::Fork);
            }
            next.is_some()
                || current.any(StateFlags::FORBIDS_POP | StateFlags::SHUTDOWN)
                || current.revision() != flags.revision()
        });
        self.local.spinner = spinner;
        pool.searchers.stop_spinning();
        next
    }

    /// Steals a fork, unless a queued task needs this worker.
    fn try_steal(&mut self, state: &mut StateGuard) -> bool {
        if !state.forks.has_pending() || state.lifecycle.is_paused() || state.has_surplus_workers()
        {
            return false;
        }
        // The credits may count this worker as free.
        if state.load().is_bounded() {
            self.pool.queue.close();
        }
        if self.pool.queue.is_empty() {
            self.local.fork = StolenFork::steal(state);
        }
        self.local.fork.is_some()
    }

    fn park_for_task(&mut self, idle_since: i64) -> Next {
        let pool = self.pool;
        let changes_mask =
            pool.thread_settings.mask_changes_on_park() && pool.hooks.thread_factory.is_none();
        let (mut backoff, mut has_parked) = (Backoff::default(), false);
        let next = loop {
            pool.queue.release_excess_memory();
            pool.waiting.release_excess_memory();
            let purge_deadline = pool.allocator.schedule_purge();
            let must_purge = purge_deadline.has_passed();
            let action = self.choose_idle_action(&mut pool.lock(), idle_since, must_purge);
            inject_delay();
            match action {
                IdleAction::Return(next) => break next,
                IdleAction::Poll => {}
                IdleAction::Purge => pool.allocator.purge(purge_deadline),
                IdleAction::Park(deadline) => {
                    self.local.consumer = Consumer::default();
                    if !mem::replace(&mut has_parked, true) && changes_mask {
                        pool.thread_settings.apply_parked_mask();
                    }
                    self.worker.parker.park(deadline.min(purge_deadline));
                    if !self.take_notification() {
                        continue;
                    }
                }
            }
            match self.pop() {
                Pop::Claimed => break Next::Task,
                // A producer may be between reserving its slot and filling it.
                Pop::Empty if matches!(action, IdleAction::Poll) => backoff.snooze(),
                _ => {}
            }
        };
        if has_parked && changes_mask {
            pool.thread_settings.apply_running_mask();
        }
        self.local.spinner.record_blocking_wait(idle_since);
        next
    }

    /// The notifier has removed this worker from the parked ones, and counted it as searching.
    fn take_notification(&mut self) -> bool {
        let is_notified = self.worker.parker.take_notification();
        if is_notified {
            (self.local.is_parked, self.local.is_searching) = (false, true);
        }
        is_notified
    }

    fn choose_idle_action(
        &mut self,
        state: &mut StateGuard,
        idle_since: i64,
        must_purge: bool,
    ) -> IdleAction {
        let pool = self.pool;
        if self.local.is_parked {
            if self.take_notification() {
                return IdleAction::Poll;
            }
            state.parked.remove(&self.worker.parker);
            self.local.is_parked = false;
        }
        if self.try_steal(state) {
            // So that it wakes another worker for the remaining forks.
            self.start_searching();
            return IdleAction::Return(Next::Fork);
        }
        let keep_alive_end = get_keep_alive_end(state, idle_since);
        let (is_timed_out, is_paused) = (keep_alive_end.has_passed(), state.lifecycle.is_paused());
        let has_forks = state.forks.has_pending() && !is_paused && !state.has_surplus_workers();
        let must_exit = !has_forks && may_exit(state, is_timed_out);
        let may_park = !must_exit
            && !has_forks
            && keeps_idle_workers(state)
            && (is_paused || !is_timed_out && pool.queue.request_wake_on_push());
        if !must_exit && !may_park {
            self.start_searching();
            return IdleAction::Poll;
        }
        self.local.cleared_wake_flag = false;
        if mem::take(&mut self.local.is_searching) {
            pool.searchers.decrement();
        }
        if must_exit {
            state.decrement_worker_count();
            if pool.hooks.on_thread_stop.is_none() {
                state.release_worker_index(self.worker);
            }
            state.notify_workers(1);
            let fork_count = usize::from(state.forks.has_pending());
            state.unpark_workers(fork_count);
            return IdleAction::Return(Next::Exit);
        }
        if must_purge {
            return IdleAction::Purge;
        }
        state.parked.insert(&self.worker.parker, idle_since);
        self.local.is_parked = true;
        // Only the last worker of a paused pool stays after its keep-alive.
        IdleAction::Park(if is_timed_out { Deadline::NEVER } else { keep_alive_end })
    }
}

/// No worker is a core worker: any of them times out while the pool is above its core size.
fn get_keep_alive_end(state: &StateGuard, idle_since: i64) -> Deadline {
    let config = &state.limits.config;
    if config.allow_core_timeout || state.registry.worker_count() > state.limits.core_threads {
        Deadline(idle_since).plus(clock::to_nanos(config.keep_alive))
    } else {
        Deadline::NEVER
    }
}

/// After a shutdown, idle workers stay only for the joins and loops that are in progress.
fn keeps_idle_workers(state: &StateGuard) -> bool {
    state.lifecycle.is_running() || state.forks.has_leases()
}

/// Decides whether an idle worker exits. Workers decide one at a time, under the mutex, so
/// simultaneous timeouts stop at the core size.
fn may_exit(state: &StateGuard, is_timed_out: bool) -> bool {
    let (is_surplus, is_paused) = (state.has_surplus_workers(), state.lifecycle.is_paused());
    let is_last = state.registry.live_count() == 1;
    // A paused pool keeps one worker, since it accepts a task only if it has one.
    if keeps_idle_workers(state) && (is_paused && is_last || !is_surplus && !is_timed_out) {
        return false;
    }
    // A push either precedes this close and is seen below, or takes the mutex and sees that this
    // worker has gone. So the last worker never leaves a task behind.
    state.pool.queue.close();
    state.lifecycle.run_state() >= RunState::Stop
        || state.pool.queue.is_empty()
        || !is_last && (is_surplus || is_paused)
}

/// Returns `None` if the worker has no first task, or another thread has claimed it.
fn claim_first_task(worker: &Worker) -> Option<ClaimedTask> {
    let task = worker.first_task.lock().take()?;
    ClaimedTask::from_first_task(task).map_err(Task::release).ok()
}

impl ThreadMain for WorkerThread {
    fn exit_key(&self) -> &ExitKey {
        &self.pool.exit_key
    }

    fn run(&mut self) {
        let (pool, worker) = (&*self.pool, &*self.worker);
        self.status = Status::Running;
        if pool.hooks.thread_factory.is_none() {
            pool.thread_settings.apply(worker.index);
            pool.thread_settings.apply_running_mask();
            current::mark_library_thread(pool, None);
        }
        worker.thread_id.store(thread::current_id(), Relaxed);
        pool.lock().confirm_start(worker);
        sanitizer::acquire(&pool.thread_settings);
        current::enter_as(pool, Some(worker), |context| {
            if let Some(on_thread_start) = &pool.hooks.on_thread_start {
                let user_data = without_cancellation(|| on_thread_start(worker.index));
                worker.user_data.store(user_data.0, Relaxed);
            }
            if pool.generation.has_forked() {
                return;
            }
            // Otherwise the compiler looks up the thread-local again for each task.
            let context = std::hint::black_box(context);
            WorkerCore { pool, worker, local: &mut self.local }.run_worker(context);
        });
        self.status = Status::Exited;
    }

    fn finish(mut self: Box<Self>) {
        if self.pool.generation.has_forked() {
            // A task forked and returned in the child, which must not touch the pool.
            return mem::forget(self);
        }
        match self.status {
            Status::Unstarted => self.pool.lock().confirm_start(&self.worker),
            Status::Running => context::resume(|context| self.finish_abandoned_work(context)),
            Status::Exited => {}
        }
        let (pool, worker) = (&*self.pool, &*self.worker);
        if let Some(task) = claim_first_task(worker) {
            pool.finish_unrun(task, Ending::Discarded, Account::Admitted);
        }
        if let Some(on_thread_stop) = &pool.hooks.on_thread_stop
            && self.status != Status::Unstarted
        {
            current::enter_as(pool, Some(worker), |_| {
                on_thread_stop(worker.index, worker.user_data())
            });
        }
        // No other worker may be waiting to do this.
        pool.allocator.purge(Deadline::NEVER);
        self.process_worker_exit();
    }
}

impl WorkerThread {
    /// Finishes the task or fork that this worker had when its thread was unwound.
    fn finish_abandoned_work(&mut self, context: &Context) {
        let (pool, slot) = (&*self.pool, &mut self.local.task);
        let account = Account::Worker { worker: &self.worker, is_outermost: true };
        pool.trace_thread_exit(&self.worker);
        match context.stage.get() {
            Stage::Running => pool.complete_task(context, slot, Ending::Failed, account),
            // No callback may be called twice.
            Stage::Finishing => pool.finish_task(context, slot, Ending::Failed, account),
            Stage::Idle | Stage::Spawning => {
                pool.complete_task(context, slot, Ending::Discarded, account)
            }
        }
        StolenFork::abandon(&mut self.local.fork, pool, context);
    }

    /// Unregisters the worker, and replaces it if it did not choose to exit.
    fn process_worker_exit(&self) {
        let (pool, is_abrupt) = (&*self.pool, self.status != Status::Exited);
        sanitizer::release(&pool.thread_settings);
        let mut state = pool.lock();
        if is_abrupt {
            state.decrement_worker_count();
            state.notify_capacity_waiter();
        }
        if is_abrupt || pool.hooks.on_thread_stop.is_some() {
            state.release_worker_index(&self.worker);
        }
        state.registry.unregister();
        if pool.hooks.thread_factory.is_none() {
            // SAFETY: without a factory the thread came from `spawn`, and `finish` runs once.
            state.registry.register_exited_thread(unsafe { JoinHandle::for_this_thread() });
        }
        let has_work = state.lifecycle.is_running()
            || state.lifecycle.run_state() == RunState::Shutdown && pool.queue.task_count() > 0;
        // A worker that never ran is not replaced, since its replacement might not run either.
        let is_below_max = state.registry.worker_count() < state.limits.max_threads;
        if self.status == Status::Running && has_work && is_below_max {
            let _ = state.add_worker(None);
            state = pool.lock();
        }
        if is_abrupt && state.registry.worker_count() == 0 {
            drop(state);
            pool.discard_queue_without_workers();
            state = pool.lock();
        }
        state.try_terminate();
    }
}
