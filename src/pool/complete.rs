//! Running a claimed task, and the one sequence in which every task finishes:
//!
//! 1. `after_task` or `on_unrun`, and then `done`;
//! 2. the counters, and the task's capacity;
//! 3. its waiters and listeners;
//! 4. the pool's idleness and termination.

use super::{
    Pool,
    activity::Worker,
    current,
    deferred::{Deferred, Unrun},
    state::StateFlags,
    timer,
};
use crate::{
    error::{Ending, ErrorKind},
    scheduler::{counters::Writers, timers::Due},
    sync::{Ordering::SeqCst, fence},
    sys::{
        clock::{self, Deadline},
        sanitizer,
    },
    task::{
        ClaimedTask, Phase, PoolId, TaskHeader,
        context::{Context, Stage},
        state::Snapshot,
    },
};

/// Where an unfinished task is counted.
#[derive(Clone, Copy)]
pub enum Account<'a> {
    /// It holds capacity, which this worker releases in its own counters. The worker listing shows
    /// the outermost task.
    Worker { worker: &'a Worker, is_outermost: bool },
    /// It holds capacity.
    Admitted,
    /// It was admitted, and has released its capacity.
    Released,
    /// It is counted in `SharedCounters::unmetered`.
    Unmetered,
}

/// Finishes a pool's task as cancelled, on this thread, unless it has started. Returns whether it did.
pub fn cancel_task(header: &TaskHeader, interrupt: bool) -> bool {
    debug_assert!(header.pool() != PoolId::NONE);
    if header.generation.has_forked() {
        return false;
    }
    let Some((task, previous)) = ClaimedTask::for_cancel(header, interrupt) else { return false };
    // SAFETY: the task was accepted and only this thread can finish it, so its pool has not
    // terminated.
    let pool = unsafe { &*header.pool().0.cast::<Pool>() }.to_arc();
    pool.finish_claimed(task, previous, Ending::Cancelled);
    true
}

impl Pool {
    /// Runs the task in `slot`, and finishes it. The task stays there while user code runs, so that
    /// a worker can still finish it after `pthread_exit`.
    #[inline(always)]
    pub(super) fn run_task(
        &self,
        context: &Context,
        slot: &mut Option<ClaimedTask>,
        account: Account,
    ) {
        let Some(task) = slot else { return };
        self.acquire_submitter_writes(task);
        // SAFETY: `complete_task` clears it before it releases the task.
        unsafe { context.set_task(task.header()) };
        let ending = match task.header().and_then(|header| self.check_before_start(header)) {
            Some(ending) => {
                self.trace_unrun(task, ending);
                ending
            }
            None => self.invoke_task(context, task, account),
        };
        self.complete_task(context, slot, ending, account);
    }

    /// Does what [`Self::run_task`] would for the commonest case: a worker's task with no header, in a
    /// pool with nothing to call or measure around it. Returns false, having done nothing, otherwise.
    #[inline(always)]
    pub(super) fn try_run_bare_task(
        &self,
        context: &Context,
        slot: &mut Option<ClaimedTask>,
        worker: &Worker,
    ) -> bool {
        let is_bare = !self.is_instrumented
            && !self.flags().any(StateFlags::MEASURES_LATENCY | StateFlags::NEEDS_WORKER);
        let Some(task) = slot.as_mut().filter(|task| is_bare && task.header().is_none()) else {
            return false;
        };
        let (call, account) = (task.call(), Account::Worker { worker, is_outermost: true });
        worker.activity().begin(call.function as usize, None, None);
        context.stage.set(Stage::Running);
        // SAFETY: there is no header to keep alive, and a claim permits one run.
        unsafe {
            context.set_task(None);
            (call.function)(call.arg);
        }
        context.stage.set(Stage::Idle);
        if !self.generation.has_forked() {
            *slot = None;
            worker.counters().add_ending(context.outcome(), Writers::One);
            self.release_capacity(account);
            self.retire_task(account);
        }
        true
    }

    /// Runs a task inside the library call that this thread is in.
    #[inline(never)]
    pub(super) fn run_inline(&self, task: ClaimedTask, account: Account) {
        current::enter(self, |context| self.run_task(context, &mut Some(task), account));
    }

    #[inline]
    fn acquire_submitter_writes(&self, task: &ClaimedTask) {
        sanitizer::acquire(&self.queue);
        task.header().inspect(|header| sanitizer::acquire(*header));
    }

    /// Returns the final status of a task that must not start.
    #[inline]
    fn check_before_start(&self, header: &TaskHeader) -> Option<Ending> {
        self.remove_deadline_timer(header);
        let cancelled = header.state.load().is_start_forbidden().then_some(Ending::Cancelled);
        cancelled.or(header.deadline().has_passed().then_some(Ending::Expired))
    }

    #[inline]
    fn remove_deadline_timer(&self, header: &TaskHeader) {
        if header.deadline() != Deadline::NEVER {
            self.deadlines.remove(header);
        }
    }

    #[inline(always)]
    fn invoke_task(&self, context: &Context, task: &mut ClaimedTask, account: Account) -> Ending {
        let timing = self.measures_latency().then(|| self.start_timing(context, task));
        let label = task.header().and_then(TaskHeader::label);
        let call = task.call();
        if let Account::Worker { worker, is_outermost: true } = account {
            let start_time = timing.and_then(|timing| timing.start_time);
            worker.activity().begin(call.function as usize, label, start_time);
        }
        context.stage.set(Stage::Running);
        if let Some(before_task) = &self.hooks.before_task {
            before_task(call);
            // The hook has forked, and the parent runs the task.
            if self.generation.has_forked() {
                return context.outcome();
            }
        }
        // SAFETY: guaranteed by the task's creator; a claim permits one run.
        unsafe { (call.function)(call.arg) };
        if let Some(timing) = &timing {
            let worker =
                if let Account::Worker { worker, .. } = account { Some(worker) } else { None };
            self.finish_timing(timing, task, context.outcome(), worker);
        }
        context.outcome()
    }

    /// Calls the task's callbacks, and finishes it. A child that user code has forked does neither,
    /// since the parent will.
    #[inline(always)]
    pub(super) fn complete_task(
        &self,
        context: &Context,
        slot: &mut Option<ClaimedTask>,
        mut ending: Ending,
        account: Account,
    ) {
        let Some(task) = slot.as_mut().filter(|_| !self.generation.has_forked()) else { return };
        context.stage.set(Stage::Finishing);
        let hook = if ending.has_run() { &self.hooks.after_task } else { &self.hooks.on_unrun };
        if let Some(hook) = hook {
            hook(task.call(), ending);
        }
        if ending == Ending::Completed && task.header().is_some_and(|header| header.period_ns() > 0)
        {
            ending = self.reschedule_task(context, slot, account);
        }
        let Some(task) = slot else { return };
        // SAFETY: this is the only call, and `ending` says whether an inline closure has run.
        unsafe { task.call_done(ending) };
        self.finish_task(context, slot, ending, account);
    }

    /// Takes the task out of `slot`, and does steps 2 to 4 of the sequence.
    #[inline(always)]
    pub(super) fn finish_task(
        &self,
        context: &Context,
        slot: &mut Option<ClaimedTask>,
        ending: Ending,
        account: Account,
    ) {
        context.stage.set(Stage::Idle);
        context.clear_task();
        if let Some(task) = slot.take_if(|_| !self.generation.has_forked()) {
            self.count_and_notify(task, ending, context.failure_code(), account);
        }
    }

    #[inline(always)]
    fn count_and_notify(
        &self,
        task: ClaimedTask,
        ending: Ending,
        failure_code: i32,
        account: Account,
    ) {
        sanitizer::release(&self.events);
        match account {
            Account::Worker { worker, .. } => worker.counters().add_ending(ending, Writers::One),
            _ => self.counters.tasks.add_ending(ending, Writers::Many),
        }
        self.release_capacity(account);
        if let Some(task) = task.finish(ending, failure_code) {
            self.notify_followers(task);
        }
        self.retire_task(account);
    }

    #[inline(always)]
    fn release_capacity(&self, account: Account) {
        match account {
            Account::Worker { worker, is_outermost } => {
                if is_outermost {
                    worker.activity().end();
                }
                worker.counters().add_released(Writers::One);
                if !self.is_bounded {
                    return;
                }
                fence(SeqCst);
            }
            Account::Admitted => self.counters.tasks.add_released(Writers::Many),
            Account::Released | Account::Unmetered => return,
        }
        if self.flags().any(StateFlags::HAS_CAPACITY_WAITERS) {
            self.lock().notify_capacity_waiter();
        }
    }

    /// Stops the task from keeping the pool busy. A worker checks for idleness only when it finds
    /// the queue empty.
    #[inline(always)]
    pub(super) fn retire_task(&self, account: Account) {
        match account {
            Account::Worker { worker, .. } => return worker.counters().add_retired(Writers::One),
            Account::Admitted | Account::Released => self.counters.tasks.add_retired(Writers::Many),
            Account::Unmetered => self.counters.unmetered.decrement(),
        }
        if self.flags().any(StateFlags::NEEDS_IDLE_CHECK)
            && let Ok(state) = self.lock_unless_forked()
        {
            state.try_terminate();
        }
    }

    /// Schedules the next run of a periodic task, and takes it out of `slot`. If it must not run
    /// again, this calls `on_unrun` and returns its final status.
    #[cold]
    fn reschedule_task(
        &self,
        context: &Context,
        slot: &mut Option<ClaimedTask>,
        account: Account,
    ) -> Ending {
        let header =
            slot.as_ref().and_then(ClaimedTask::header).expect("a periodic task has a header");
        let (header, now) = (header.to_ref(), clock::now());
        // At a fixed rate, the runs that were missed are skipped.
        let last_due = header.due().filter(|_| !header.has_fixed_delay());
        let lateness_ns = last_due.map_or(0, |due| (now - due.0).max(0) % header.period_ns());
        let due = Due::At(Deadline(now - lateness_ns).plus(header.period_ns()));
        let mut ending = Ending::Cancelled;
        // Periodic tasks that overlap could keep a closing pool from ever being idle.
        if !self.flags().any(StateFlags::CLOSING) && !self.generation.has_forked() {
            let result = self.delays.schedule(due, |due| {
                header.set_due(due);
                sanitizer::release::<TaskHeader>(&header);
                sanitizer::release(&self.events);
                self.counters.scheduled.increment();
                *slot = slot.take()?.reschedule().err();
                if slot.is_some() {
                    self.counters.scheduled.decrement();
                }
                slot.is_none().then(|| header.clone())
            });
            let result = result.map(|must_notify| timer::notify(self, must_notify));
            if result.is_err_and(|error| error.kind() == ErrorKind::NoMemory) {
                ending = Ending::Discarded;
            }
        }
        if let Some(task) = slot {
            self.hooks.on_unrun.as_ref().inspect(|on_unrun| on_unrun(task.call(), ending));
        } else {
            context.stage.set(Stage::Idle);
            context.clear_task();
            self.release_capacity(account);
            self.retire_task(account);
        }
        ending
    }

    /// Finishes a task that was claimed through its header from the `previous` state.
    pub(super) fn finish_claimed(&self, task: ClaimedTask, previous: Snapshot, ending: Ending) {
        if previous.phase() == Phase::Queued {
            self.leave_tombstone(previous);
            return self.finish_unrun(task, ending, Account::Admitted);
        }
        self.counters.unmetered.increment();
        if previous.phase() == Phase::Scheduled {
            self.counters.scheduled.decrement();
            task.header().inspect(|header| self.delays.remove(header));
        } else {
            self.counters.submitted_offset.increment();
            task.header().inspect(|header| self.remove_waiting_task(header));
        }
        self.finish_unrun(task, ending, Account::Unmetered);
    }

    /// Accounts for the queue entry of a task that was claimed through its header.
    pub(super) fn leave_tombstone(&self, previous: Snapshot) {
        if !previous.is_first_task() {
            self.queue.add_tombstone();
        }
    }

    /// Finishes a task that will never run. `account` must not be a worker's.
    pub(super) fn finish_unrun(&self, mut task: ClaimedTask, ending: Ending, account: Account) {
        self.acquire_submitter_writes(&task);
        self.trace_unrun(&mut task, ending);
        task.header().inspect(|header| self.remove_deadline_timer(header));
        let runs_user_code = self.hooks.on_unrun.is_some()
            || task.has_done()
            || task.header().is_some_and(|header| header.has_followers(header.state.load()));
        if !runs_user_code {
            return self.count_and_notify(task, ending, 0, account);
        }
        let finish: fn(&Self, _, _) = match account {
            Account::Released => {
                |pool, task, ending| pool.call_back(task, ending, Account::Released)
            }
            Account::Unmetered => {
                |pool, task, ending| pool.call_back(task, ending, Account::Unmetered)
            }
            _ => |pool, task, ending| pool.call_back(task, ending, Account::Admitted),
        };
        Deferred::Unrun(Unrun { pool: self.to_arc(), task, ending, finish }).run_or_defer();
    }

    #[inline(never)]
    fn call_back(&self, task: ClaimedTask, ending: Ending, account: Account) {
        current::enter(self, |context| {
            // SAFETY: `complete_task` clears it before it releases the task.
            unsafe { context.set_task(task.header()) };
            self.complete_task(context, &mut Some(task), ending, account);
        });
    }
}
