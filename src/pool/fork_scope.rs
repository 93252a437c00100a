//! One thread's part in fork-join: its deque, pushing forks, and waiting for those that are stolen.
//!
//! **Handshake with idle workers.** While `Forks::has_pending` is false, every leased deque reports
//! its next push, which sets it and wakes a worker. An idle worker checks it under the pool's mutex
//! before it parks, and clears it only after it has asked every deque for a report and then found
//! none with a stealable job. So no fork stays unclaimed while a worker is parked.

use std::{ops::ControlFlow, ptr};

use super::{
    Pool, current,
    state::StateGuard,
    wait::{Needs, wait_for},
};
use crate::{
    collections::deque::{Deque, Owner, Pushed, SlotView, Stolen},
    error::{Ending, Error, Result},
    scheduler::blocked::Awaited,
    sync::{Key, Spin},
    sys::{clock::Deadline, sanitizer, thread},
    task::{
        TaskRef,
        context::{self, Context, Stage},
        fork::Fork,
    },
};

pub struct ForkScope {
    /// `None` if memory was exhausted, in which case nothing is forked.
    owner: Option<Owner>,
    /// The most workers that the pool offers.
    pub worker_limit: usize,
}

/// Runs `work` in this thread's fork scope for `pool`, which it creates if necessary. Returns the
/// outcome of the user code that `work` ran, and that it merged from other threads.
pub fn with_fork_scope(pool: &Pool, work: impl FnOnce(&Context, &ForkScope)) -> Result<Ending> {
    pool.generation.check()?;
    context::with_current(|context| match ForkScope::find(context, pool) {
        Some(scope) => Ok(run_nested(context, || work(context, scope))),
        None => with_new_scope(pool, context, work).map(propagate_interrupt),
    })
}

/// Runs a join or loop inside another, and returns its own outcome.
#[inline(always)]
pub fn run_nested(context: &Context, work: impl FnOnce()) -> Ending {
    propagate_interrupt(context.isolate_outcome(work))
}

/// After an interrupt the caller's own work is incomplete too, if the interrupt was meant for it.
#[inline]
fn propagate_interrupt(outcome: Ending) -> Ending {
    if outcome == Ending::Interrupted {
        std::hint::cold_path();
        current::observe_interrupt();
    }
    outcome
}

fn with_new_scope(
    pool: &Pool,
    outer: &Context,
    work: impl FnOnce(&Context, &ForkScope),
) -> Result<Ending> {
    // User code may free the pool's handle.
    let pool = &*pool.to_arc();
    let scope = ForkScope::open(pool)?;
    // `outer` is the thread-local context, whose fields `enter` replaces.
    let caller = outer.interrupt_source();
    let outcome = current::enter(pool, |context| {
        context.stage.set(Stage::Running);
        context.fork_scope.set(ptr::from_ref(&scope).cast());
        context.on_behalf_of(caller, || work(context, &scope));
        context.outcome()
    });
    scope.close(pool).map(|()| outcome)
}

impl ForkScope {
    fn open(pool: &Pool) -> Result<Self> {
        let mut state = pool.lock();
        // A task that was accepted before a shutdown can still finish its work.
        if !state.lifecycle.is_running() && !current::is_inside(pool) {
            return Err(Error::SHUTDOWN);
        }
        Ok(Self { owner: state.forks.lease(), worker_limit: state.get_fork_growth_limit() })
    }

    fn close(self, pool: &Pool) -> Result<()> {
        let mut state = pool.lock_unless_forked()?;
        if let Some(owner) = self.owner {
            state.forks.release(owner);
            dismiss_workers_after_shutdown(&mut state);
        }
        Ok(())
    }

    /// Runs `work` in the scope of the stolen fork that this thread is running.
    pub fn with_current(work: impl FnOnce(&Context, &Self)) {
        context::with_current(|context| {
            work(context, Self::of(context).expect("a fork is running"))
        });
    }

    /// Returns the scope of the join or loop on `pool` that this thread is directly inside.
    #[inline]
    pub fn find<'a>(context: &'a Context, pool: &Pool) -> Option<&'a Self> {
        Self::of(context).filter(|_| context.pool() == pool.id() && !pool.generation.has_forked())
    }

    #[inline]
    fn of(context: &Context) -> Option<&Self> {
        // SAFETY: the pointer is null, or to the scope of a call on this thread that has not returned.
        unsafe { context.fork_scope.get().cast::<Self>().as_ref() }
    }

    /// Returns the number of forks that have been pushed and not joined.
    #[inline]
    pub fn pending_count(&self) -> usize {
        self.owner.as_ref().map_or(0, Owner::pending_count)
    }

    /// Offers `fork` to another thread. Returns false if the deque is full.
    ///
    /// # Safety
    /// Each offer must be joined, newest first, before `fork` is dropped.
    #[inline(always)]
    pub unsafe fn push(&self, pool: &Pool, fork: &Fork) -> bool {
        let Some(owner) = &self.owner else { return false };
        sanitizer::release(fork);
        let pushed = owner.push(fork.as_job());
        if pushed == Pushed::MustNotify {
            pool.request_thieves(1);
        }
        pushed != Pushed::Full
    }

    /// Offers `fork` to `count` threads, which are woken in parallel. Returns how many offers fitted.
    ///
    /// # Safety
    /// As for [`Self::push`].
    pub unsafe fn push_repeated(&self, pool: &Pool, fork: &Fork, count: usize) -> usize {
        let Some(owner) = self.owner.as_ref().filter(|_| count > 0) else { return 0 };
        sanitizer::release(fork);
        let count = owner.push_repeated(fork.as_job(), count);
        pool.request_thieves(count);
        count
    }

    /// Joins the newest offer, which is of `fork`. Returns true if no thread has taken it.
    /// Otherwise waits until that thread has run it, and merges its outcome.
    #[inline(always)]
    pub fn join(&self, pool: &Pool, context: &Context, fork: &Fork) -> bool {
        let Some(owner) = &self.owner else { return true };
        // The parent runs the fork, and a thief that no longer exists may hold the deque's mutex.
        if pool.generation.has_forked() {
            return false;
        }
        owner.pop() || {
            wait_for_thief(pool, context, owner, fork);
            false
        }
    }

    /// Joins the newest offer if its thief has already run it. Returns whether it did.
    pub fn try_join_completed(&self) -> bool {
        self.owner.as_ref().is_some_and(Owner::pop_completed)
    }

    /// Returns the number of offers that no thread has taken.
    pub fn stealable_count(&self) -> usize {
        self.owner.as_ref().map_or(0, Owner::stealable_count)
    }
}

fn dismiss_workers_after_shutdown(state: &mut StateGuard) {
    if !state.lifecycle.is_running() && !state.forks.has_leases() {
        state.notify_all_workers();
    }
}

/// Runs descendants of the newest job until its thief has completed it. A forked child has no thief.
#[cold]
fn wait_for_thief(pool: &Pool, context: &Context, owner: &Owner, fork: &Fork) {
    // Only workers steal. A worker that waited for any other thread could be all that keeps the pool
    // from running a task which that thread waits for. Each steal nests on this stack, even if the
    // user's code does not recurse.
    let may_steal = current::get_worker(context).is_some() && !thread::is_stack_low();
    while !pool.generation.has_forked() && !owner.pop_completed() {
        if may_steal && let Some(stolen) = owner.steal_descendant() {
            // SAFETY: the job is a fork, which its owner keeps until `complete`.
            unsafe { stolen.job.cast::<Fork>().as_ref().run_stolen(context) };
            if !pool.generation.has_forked() {
                owner.complete(stolen);
            }
        } else if let Some(thief) = owner.newest_slot().thief() {
            let job = StolenJob { slot: owner.newest_slot(), thief, may_steal, spin: pool.spin() };
            let _ = wait_for(&job, Needs::Any, Deadline::NEVER);
        }
    }
    fork.merge_outcomes(context);
}

/// Ready once the job has completed, or one of its descendants can be stolen.
struct StolenJob<'a> {
    slot: SlotView<'a>,
    thief: &'a Deque,
    may_steal: bool,
    spin: Spin,
}

impl Awaited for StolenJob<'_> {
    fn is_ready(&self) -> bool {
        self.slot.thief().is_none() || self.may_steal && self.thief.request_push_notification()
    }

    fn prepare_wait(&self) -> Key {
        self.thief.progress.prepare_wait()
    }

    fn wait(&self, key: Key, deadline: Deadline) {
        self.thief.progress.wait(key, deadline, self.spin);
    }

    fn wake(&self) {
        self.thief.progress.notify_all();
    }

    fn visit_tasks(&self, _: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>) {}
}

/// A fork that an idle worker has stolen, with the scope for its own forks.
pub(super) struct StolenFork {
    scope: ForkScope,
    stolen: Stolen,
}

// SAFETY: a worker's thread holds none when it is started, and never sends one.
unsafe impl Send for StolenFork {}

impl StolenFork {
    pub fn steal(state: &mut StateGuard) -> Option<Self> {
        let (owner, stolen) = state.forks.steal()?;
        let scope = ForkScope { owner: Some(owner), worker_limit: state.get_fork_growth_limit() };
        Some(Self { scope, stolen })
    }

    fn fork(&self) -> &Fork<'_> {
        // SAFETY: the job is a fork, which its owner keeps until `complete`.
        unsafe { self.stolen.job.cast().as_ref() }
    }

    /// Runs the fork in `slot`, where it stays meanwhile so that it survives `pthread_exit`.
    #[inline(never)]
    pub fn run(slot: &mut Option<Self>, pool: &Pool, context: &Context) {
        let Some(this) = slot.as_ref() else { return };
        context.stage.set(Stage::Running);
        context.fork_scope.set(ptr::from_ref(&this.scope).cast());
        // SAFETY: this steal corresponds to one push.
        unsafe { this.fork().run_stolen(context) };
        context.stage.set(Stage::Idle);
        Self::complete(slot, pool, context);
    }

    /// Fails the fork in `slot`, if there is one, after a loop's body has exited the thread.
    pub fn abandon(slot: &mut Option<Self>, pool: &Pool, context: &Context) {
        let Some(this) = slot.as_ref() else { return };
        while this.scope.pending_count() > 0 {
            this.scope.join(pool, context, this.fork());
        }
        this.fork().record_outcome(Ending::Failed);
        Self::complete(slot, pool, context);
    }

    /// Frees the worker's capacity in the same critical section, so it is free when the join returns.
    fn complete(slot: &mut Option<Self>, pool: &Pool, context: &Context) {
        context.fork_scope.set(ptr::null());
        if let Ok(mut state) = pool.lock_unless_forked()
            && let Some(Self { scope: ForkScope { owner: Some(owner), .. }, stolen }) = slot.take()
        {
            state.forks.complete(owner, stolen);
            state.notify_capacity_waiter();
        }
    }
}
