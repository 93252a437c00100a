//! Accepting tasks: without the mutex while the queue has credits, and under it otherwise.

use super::{
    Pool,
    complete::{Account, cancel_task},
    current, deferred,
    hooks::DECLINED,
    state::{StateFlags, StateGuard, TimerKind},
    timer, wake,
};
use crate::{
    collections::segmented_queue::Reservation,
    config::Rejection,
    error::{Ending, Error, ErrorKind, Result, error},
    scheduler::{capacity::Admission, counters::Writers, timers::Due},
    sync::{Ordering::Relaxed, Spin, inject_delay},
    sys::{
        clock::{Deadline, FOREVER},
        sanitizer,
    },
    task::{Call, ClaimedTask, Options, Phase, Priority, Task, context},
};

const WOULD_BLOCK: Error = error!(
    Full,
    "bobbin_try_submit would block: the pool must start a thread or apply its rejection policy"
);

/// A task that was not accepted, and why.
pub struct Rejected(pub Task, pub Error);

type Admitted = std::result::Result<(), Rejected>;

impl Pool {
    /// Has `fill` fill slots that were reserved without the mutex, and then wakes workers for them.
    #[inline(always)]
    pub(super) fn push_reserved(
        &self,
        mut slots: Reservation,
        fill: impl FnOnce(&mut Reservation),
    ) {
        let task_count = slots.slot_count();
        // Once a slot is filled, its task may run and free the pool.
        let pool = (slots.must_wake || slots.is_sampled || task_count > 1).then(|| self.to_arc());
        fill(&mut slots);
        if let Some(pool) = pool {
            wake::notify_after_push(pool, slots.must_wake, slots.is_sampled, task_count);
        }
    }

    /// Accepts `task` with the default options, or withdraws it and returns why. It has no listener.
    #[inline(always)]
    pub fn execute(&self, mut task: Task) -> Result<()> {
        self.prepare_task(&mut task);
        let slot = if self.generation.has_forked() { None } else { self.queue.reserve(1) };
        let Some(slot) = slot else { return self.submit_slow(task, &Options::DEFAULT) };
        self.push_reserved(
            slot,
            #[inline(always)]
            |slot| {
                task.accept(Phase::Queued);
                slot.fill(task.into_entry());
            },
        );
        Ok(())
    }

    /// Accepts `task`, or withdraws it and returns why. A task with a header must have been created
    /// with the same `options`.
    #[inline(always)]
    pub fn submit(&self, mut task: Task, options: &Options) -> Result<()> {
        self.prepare_task(&mut task);
        let is_lock_free = options.priority == Priority::Normal
            && !options.needs_timer()
            && !self.generation.has_forked()
            && !task.header().is_some_and(|header| header.is_cancelled_by_listener());
        let slot = if is_lock_free { self.queue.reserve(1) } else { None };
        let Some(slot) = slot else { return self.submit_slow(task, options) };
        let mut forbidden = None;
        self.push_reserved(
            slot,
            #[inline(always)]
            |slot| {
                forbidden = task.accept(Phase::Queued);
                slot.fill(task.into_entry());
            },
        );
        if let Some(task) = forbidden {
            cancel_task(&task, false);
        }
        Ok(())
    }

    /// Accepts tasks without headers in order, until one is rejected. Counts them in `accepted_count`.
    pub fn execute_batch(
        &self,
        mut tasks: impl ExactSizeIterator<Item = Task>,
        accepted_count: &mut usize,
    ) -> Result<()> {
        self.generation.check()?;
        let pool = self.to_arc();
        while tasks.len() > 0 {
            if let Some(slots) = pool.queue.reserve(tasks.len()) {
                *accepted_count += slots.slot_count();
                pool.push_reserved(slots, |slots| {
                    for mut task in tasks.by_ref().take(slots.slot_count()) {
                        pool.prepare_task(&mut task);
                        slots.fill(task.into_entry());
                    }
                });
            } else if let Some(task) = tasks.next() {
                pool.execute(task)?;
                *accepted_count += 1;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn prepare_task(&self, task: &mut Task) {
        if self.measures_latency() {
            task.record_submit_time();
        }
        sanitizer::release(&self.queue);
    }

    #[inline(never)]
    fn submit_slow(&self, task: Task, options: &Options) -> Result<()> {
        // The task may finish, and its waiter free the pool, before this returns.
        let pool = self.to_arc();
        let header = task.header().map(|header| header.to_ref());
        let mut submit = Submit::new(&pool, options);
        if let Err(Rejected(task, error)) = submit.run(task) {
            return Err(submit.withdraw(task, error));
        }
        if let Some(header) = header.filter(|_| !pool.generation.has_forked()) {
            if header.state.load().is_start_forbidden() {
                cancel_task(&header, false);
            } else if options.has_deadline() && options.delay_ns <= 0 {
                timer::notify(&pool, pool.deadlines.add_deadline(header));
            }
        }
        Ok(())
    }
}

/// One submit's way through the slow path.
pub(super) struct Submit<'a> {
    pub pool: &'a Pool,
    pub options: &'a Options,
    /// Why a thread could not be started for the task.
    start_error: Option<Error>,
}

impl<'a> Submit<'a> {
    pub fn new(pool: &'a Pool, options: &'a Options) -> Self {
        Self { pool, options, start_error: None }
    }

    /// Disposes of a task that was not accepted because of `error`, which it returns.
    pub fn withdraw(&self, task: Task, error: Error) -> Error {
        let is_rejection = match error.kind() {
            ErrorKind::Full => !self.options.will_retry,
            kind => kind == ErrorKind::Shutdown || kind == ErrorKind::Thread,
        };
        if is_rejection {
            self.pool.counters.rejected.increment();
        }
        task.withdraw();
        error
    }

    fn run(&mut self, task: Task) -> Admitted {
        let Self { pool, options, .. } = *self;
        if let Err(error) = pool.generation.check() {
            return Err(Rejected(task, error));
        }
        if task.header().is_some_and(|header| header.is_cancelled_by_listener()) {
            return self.accept_and_drop(task, Ending::Cancelled);
        }
        if let Err(error) = self.ensure_timer_thread() {
            return Err(Rejected(task, error));
        }
        if options.delay_ns > 0 {
            return self.schedule(task);
        }
        if options.priority == Priority::Normal
            && let Some(slot) = pool.queue.reserve(1)
        {
            pool.push_reserved(slot, |slot| {
                task.accept(Phase::Queued);
                slot.fill(task.into_entry());
            });
            return Ok(());
        }
        task.header().inspect(|header| header.state.mark_shared());
        match self.try_admit(task) {
            Err(Rejected(task, error)) if is_full(&error) && !options.is_nonblocking => {
                self.reject(task, error)
            }
            result => result,
        }
    }

    #[inline]
    pub fn ensure_timer_thread(&self) -> Result<()> {
        if !self.options.needs_timer() || self.pool.flags().any(StateFlags::HAS_TIMER_THREAD) {
            return Ok(());
        }
        self.start_timer_thread()
    }

    #[cold]
    fn start_timer_thread(&self) -> Result<()> {
        let mut state = self.pool.lock();
        if !state.lifecycle.is_running() {
            return Err(Error::SHUTDOWN);
        }
        if self.options.is_nonblocking {
            return Err(WOULD_BLOCK);
        }
        timer::ensure_thread(&mut state, TimerKind::Main)
    }

    fn schedule(&self, task: Task) -> Admitted {
        let (pool, mut task) = (self.pool, Some(task));
        let result = pool.delays.schedule(Due::After(self.options.delay_ns), |due| {
            let task = task.take()?.into_header()?;
            task.set_due(due);
            pool.counters.submitted_offset.increment();
            pool.counters.scheduled.increment();
            task.accept(Phase::Scheduled);
            Some(task)
        });
        let result = result.map(|must_notify| timer::notify(pool, must_notify));
        task.zip(result.err()).map_or(Ok(()), |(task, error)| Err(Rejected(task, error)))
    }

    /// Queues the task or starts a worker for it, if the pool has capacity.
    fn try_admit(&mut self, mut task: Task) -> Admitted {
        let Self { pool, options, .. } = *self;
        loop {
            let mut state = pool.lock();
            let has_no_worker = state.registry.worker_count() == 0;
            if !state.lifecycle.is_running() {
                return Err(Rejected(task, Error::SHUTDOWN));
            }
            if let Some(error) = self.start_error.filter(|_| has_no_worker) {
                return Err(Rejected(task, error));
            }
            match state.decide_admission(self.start_error.is_none()) {
                Admission::Enqueue { credits } => {
                    state.enqueue(task, options.priority, credits)?;
                    if let Some(error) = self.start_error {
                        state.schedule_start_retry(error);
                    }
                    return Ok(());
                }
                _ if options.is_nonblocking => return Err(Rejected(task, WOULD_BLOCK)),
                Admission::StartWorker => match state.add_worker(Some(task)) {
                    Ok(()) => return Ok(()),
                    Err((first_task, error)) => {
                        task = first_task.expect("a failed start returns its task");
                        self.start_error = Some(error);
                    }
                },
                Admission::AwaitWorker if has_no_worker => {
                    self.start_error = state.add_worker(None).err().map(|(_, error)| error);
                }
                Admission::AwaitWorker if current::is_in_thread_factory_of(pool) => {
                    let error =
                        error!(Thread, "thread_factory submitted to a pool that has no worker yet");
                    return Err(Rejected(task, error));
                }
                // Another thread is starting the only worker, and may yet fail.
                Admission::AwaitWorker => {
                    drop(state.wait_for_progress(Deadline::NEVER, Spin::NEVER))
                }
                Admission::Full => {
                    let error = error!(
                        Full,
                        "the pool is full: max_threads ({}) and queue_capacity ({}) are exhausted",
                        state.limits.max_threads,
                        state.limits.config.queue_capacity.unwrap_or(usize::MAX)
                    );
                    return Err(Rejected(task, error));
                }
            }
        }
    }

    /// Applies `admit_timeout_ns` and then the rejection policy to a task that found the pool full.
    fn reject(&mut self, mut task: Task, full: Error) -> Admitted {
        if self.options.overflows {
            return self.enqueue_past_capacity(task);
        }
        let timeout_ns = self.options.admit_timeout_ns;
        if timeout_ns == FOREVER {
            return self.block(task);
        }
        if timeout_ns > 0 {
            match self.admit_by(task, Deadline::after(timeout_ns)) {
                Err(Rejected(rejected, error)) if is_full(&error) => task = rejected,
                result => return result,
            }
        }
        let (function, arg) = task.function_and_arg();
        match self.get_policy(Call { function, arg }) {
            Err(error) => Err(Rejected(task, error)),
            // As in Java, a factory that declines makes the pool full, whereas a refusal by the
            // system is an error of its own.
            Ok(Rejection::Abort) => Err(Rejected(
                task,
                self.start_error.filter(|&error| error != DECLINED).unwrap_or(full),
            )),
            Ok(Rejection::CallerRuns) => self.run_on_caller(task),
            Ok(Rejection::Discard) => self.accept_and_drop(task, Ending::Discarded),
            Ok(Rejection::DiscardOldest) => self.discard_oldest(task),
            Ok(Rejection::Block) => self.block(task),
        }
    }

    pub fn get_policy(&self, call: Call) -> Result<Rejection> {
        let pool = self.pool;
        match (self.options.rejection, &pool.hooks.on_reject) {
            (Some(policy), _) => Ok(policy),
            (None, Some(on_reject)) => {
                let policy = current::enter(pool, |_| on_reject(call));
                pool.generation.check().and(policy)
            }
            (None, None) => Ok(pool.flags().rejection()),
        }
    }

    /// Waits for capacity, except on the pool's own threads, for which it might never come.
    fn block(&mut self, task: Task) -> Admitted {
        if current::get_timer_kind(self.pool).is_some() {
            self.enqueue_past_capacity(task)
        } else if current::is_thread_of(self.pool) {
            self.run_on_caller(task)
        } else {
            self.admit_by(task, Deadline::NEVER)
        }
    }

    fn enqueue_past_capacity(&self, task: Task) -> Admitted {
        let mut state = self.pool.lock();
        if !state.lifecycle.is_running() {
            return Err(Rejected(task, Error::SHUTDOWN));
        }
        self.pool.queue.close();
        state.enqueue(task, self.options.priority, 0)?;
        drop(state);
        self.pool.grow_for_backlog();
        Ok(())
    }

    /// Waits for capacity until `deadline`.
    fn admit_by(&mut self, mut task: Task, deadline: Deadline) -> Admitted {
        let pool = self.pool;
        // Deferred tasks hold capacity.
        let _ = deferred::finish_until(|| false);
        if let Some((mut state, credits)) = self.spin_for_capacity() {
            return state.enqueue(task, self.options.priority, credits);
        }
        match self.try_admit(task) {
            Err(Rejected(rejected, error)) if is_full(&error) => task = rejected,
            result => return result,
        }
        pool.lock().capacity_waiters.add();
        let result = loop {
            pool.lock().wait_for_capacity(self.start_error.take().is_none(), deadline);
            match self.try_admit(task) {
                Err(Rejected(rejected, error)) if is_full(&error) && !deadline.has_passed() => {
                    task = rejected;
                }
                result => break result,
            }
        };
        pool.lock().stop_waiting_for_capacity();
        result
    }

    /// Polls briefly, since a longer spin would take a CPU from the workers that it waits for. If
    /// the queue has capacity, returns the held mutex and the credits to grant.
    fn spin_for_capacity(&self) -> Option<(StateGuard<'_>, u64)> {
        const SPIN_NS: i64 = 3_000;
        let (pool, mut found) = (self.pool, None);
        // Returning to capacity for many tasks is cheaper than returning for each.
        pool.spin().poll_briefly(SPIN_NS, pool.max_poll_delay_ns.load(Relaxed), || {
            let state = pool.lock();
            match state.decide_admission(true) {
                Admission::Full => return false,
                Admission::Enqueue { credits } if state.lifecycle.is_running() => {
                    found = Some((state, credits));
                }
                _ => {}
            }
            true
        });
        found
    }

    /// Accepts a task that takes no capacity, and that this thread will run or drop at once.
    fn accept_unmetered(&self, task: Task) -> std::result::Result<ClaimedTask, Rejected> {
        let state = self.pool.lock();
        if !state.lifecycle.is_running() {
            return Err(Rejected(task, Error::SHUTDOWN));
        }
        self.pool.counters.unmetered.increment();
        self.pool.counters.submitted_offset.increment();
        drop(state);
        Ok(ClaimedTask::accept(task))
    }

    pub fn accept_and_drop(&self, task: Task, ending: Ending) -> Admitted {
        let task = self.accept_unmetered(task)?;
        self.pool.finish_unrun(task, ending, Account::Unmetered);
        Ok(())
    }

    fn run_on_caller(&self, task: Task) -> Admitted {
        if context::check_nesting().is_err() {
            let error =
                error!(Full, "the pool is full, and this thread has reached its nesting limit");
            return Err(Rejected(task, error));
        }
        self.pool.run_inline(self.accept_unmetered(task)?, Account::Unmetered);
        Ok(())
    }

    fn discard_oldest(&mut self, mut task: Task) -> Admitted {
        let Self { pool, options, .. } = *self;
        let mut state = loop {
            let state = pool.lock();
            if state.is_running_and_full(self.start_error.is_none()) {
                break state;
            }
            drop(state);
            match self.try_admit(task) {
                Err(Rejected(rejected, error)) if is_full(&error) => task = rejected,
                result => return result,
            }
        };
        // A task in a hand-off queue already belongs to a worker.
        let has_queue = state.limits.config.queue_capacity != Some(0);
        let low_to_high = Priority::HIGH_TO_LOW.into_iter().rev();
        let mut priorities =
            low_to_high.filter(|&priority| has_queue && priority <= options.priority);
        let Some(oldest) = priorities.find_map(|priority| pool.queue.pop_priority(priority)) else {
            drop(state);
            return self.accept_and_drop(task, Ending::Discarded);
        };
        // The new task takes the oldest one's capacity in the same critical section.
        pool.counters.tasks.add_released(Writers::Many);
        let result = state.enqueue(task, options.priority, 0);
        drop(state);
        pool.finish_unrun(oldest, Ending::Discarded, Account::Released);
        result
    }
}

fn is_full(error: &Error) -> bool {
    error.kind() == ErrorKind::Full
}

impl StateGuard<'_> {
    fn enqueue(&mut self, task: Task, priority: Priority, credits: u64) -> Admitted {
        let Some(mut slot) = self.reserve_slot(priority, credits) else {
            return Err(Rejected(task, error!(NoMemory, "out of memory for the queue")));
        };
        task.accept(Phase::Queued);
        slot.fill(task.into_entry());
        if slot.must_wake {
            self.notify_workers(1);
        }
        Ok(())
    }

    fn is_running_and_full(&self, may_start: bool) -> bool {
        self.lifecycle.is_running() && matches!(self.decide_admission(may_start), Admission::Full)
    }

    /// Releases the mutex and blocks until there may be capacity, or until `deadline`.
    fn wait_for_capacity(mut self, may_start: bool, deadline: Deadline) {
        let capacity = &self.pool.events.capacity;
        let key = capacity.prepare_wait();
        inject_delay();
        self.capacity_waiters.request_report();
        self.publish_flags_and_fence();
        if self.is_running_and_full(may_start) {
            drop(self);
            inject_delay();
            capacity.wait(key, deadline, Spin::NEVER);
        }
    }

    /// The submitter may have consumed a wake-up that stood for more capacity than it took.
    fn stop_waiting_for_capacity(&mut self) {
        if self.capacity_waiters.remove() {
            self.publish_flags_and_fence();
            if !self.is_running_and_full(true) {
                self.notify_capacity_waiter();
            }
        }
    }
}
