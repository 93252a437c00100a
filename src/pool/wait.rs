//! Waiting for tasks, without letting the waiter deadlock the pool that it belongs to.

use std::ops::ControlFlow;

use super::{
    Pool,
    activity::Worker,
    ancestors::WithAncestors,
    complete::{Account, cancel_task},
    current, deferred,
    state::{State, StateFlags, TimerKind},
};
use crate::{
    config::InlinePolicy,
    error::{Ending, Error, Result, error},
    scheduler::{
        blocked::{Awaited, Decision},
        lifecycle::RunState,
        registry,
    },
    sync::{Ordering::Relaxed, Spin},
    sys::{clock::Deadline, fork::ForkGeneration},
    task::{
        ClaimedTask, Phase, TaskHeader,
        context::{self, Context, Stage},
    },
};

/// Whether a wait needs all of its tasks. If one is enough, running any of them inline could delay
/// the result, so a worker does that only as a last resort.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    All,
    Any,
}

/// Blocks until `awaited` is ready. Only an untimed wait on a worker ever runs a task.
pub fn wait_for(awaited: &dyn Awaited, needs: Needs, deadline: Deadline) -> Result<()> {
    let is_untimed = deadline == Deadline::NEVER;
    let generation = ForkGeneration::current();
    context::with_current(|context| {
        if is_untimed && context.stage.get() == Stage::Finishing {
            try_for_each_task(awaited, |task| unblock_callback(context, task))?;
            if needs == Needs::All
                && let Some(pool) = current::get_pool(context)
                && current::get_timer_kind(pool) == Some(TimerKind::Expiry)
            {
                try_for_each_task(awaited, |task| expire_when_overdue(pool, task))?;
            }
        }
        finish_deferred(awaited, is_untimed, generation)?;
        if is_untimed
            && let Some((pool, worker)) = current::find_own_worker(context)
            && !pool.generation.has_forked()
            && awaited.may_depend_on(pool.id())
        {
            return wait_on_worker(pool, worker, context, awaited, needs);
        }
        loop {
            // A callback may have forked, and returned in the child.
            generation.check()?;
            let key = awaited.prepare_wait();
            if awaited.is_ready() {
                return Ok(());
            }
            if deadline.has_passed() {
                return Err(Error::TIMEOUT);
            }
            awaited.wait(key, deadline.min(retry_failed_start(awaited)));
        }
    })
}

/// As [`wait_for`], for a submit to `pool`. It fails once the pool has been shut down, when
/// `awaited` must be ready too.
pub fn wait_to_submit(pool: &Pool, awaited: &dyn Awaited, deadline: Deadline) -> Result<()> {
    let mut state = pool.lock_unless_forked()?;
    state.blocked_submitters.reserve(1).ok_or(error!(NoMemory, "out of memory for a wait"))?;
    // SAFETY: it is removed below, except in a forked child, which never uses the pool again.
    // No stall is resolved among the submitters.
    context::with_current(|context| unsafe {
        state.blocked_submitters.insert(context, awaited, false)
    });
    drop(state);
    let result = wait_for(awaited, Needs::Any, deadline);
    let mut state = pool.lock_unless_forked()?;
    context::with_current(|context| state.blocked_submitters.remove(context, awaited));
    drop(state);
    if pool.is_shut_down() {
        pool.counters.rejected.increment();
        return Err(Error::SHUTDOWN);
    }
    result
}

fn try_for_each_task(
    awaited: &dyn Awaited,
    mut visit: impl FnMut(&TaskHeader) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    awaited.visit_tasks(&mut |task| {
        result = visit(task);
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    result
}

/// Finishes the tasks that this thread has deferred: first the awaited ones if `is_untimed`, and
/// then, up to the nesting limit, the others, which an awaited task may be waiting for.
fn finish_deferred(
    awaited: &dyn Awaited,
    is_untimed: bool,
    generation: ForkGeneration,
) -> Result<()> {
    if deferred::has_tasks() && !generation.has_forked() {
        // Each search takes linear time, which polls from every callback would multiply.
        if is_untimed {
            try_for_each_task(awaited, deferred::finish_task)?;
        }
        let _ = deferred::finish_until(|| generation.has_forked() || awaited.is_ready());
    }
    Ok(())
}

/// Repeats a failed thread start for the pool of an awaited task, since that pool may have no thread
/// of its own that could. Returns when to do so again.
fn retry_failed_start(awaited: &dyn Awaited) -> Deadline {
    let find_pool = || {
        let task = awaited.find_task(&|task| task.state.phase() == Phase::Queued)?;
        // SAFETY: the pool of a queued task stays alive until the task is retired.
        task.while_pending(|| unsafe { &*task.pool().0.cast::<Pool>() }.to_arc())
    };
    let Some(pool) = registry::is_any_retry_scheduled().then(find_pool).flatten() else {
        return Deadline::NEVER;
    };
    pool.retry_start();
    pool.lock_unless_forked().map_or(Deadline::NEVER, |state| state.registry.retry_deadline())
}

fn wait_on_worker(
    pool: &Pool,
    worker: &Worker,
    context: &Context,
    awaited: &dyn Awaited,
    needs: Needs,
) -> Result<()> {
    let mut is_eager = needs == Needs::All && pool.inline_policy == InlinePolicy::Eager;
    let nesting = context::check_nesting();
    let (awaited, mut may_start) = (&WithAncestors::new(awaited, pool.id()), true);
    loop {
        // A task that ran inline may have cancelled one that this wait is for.
        finish_deferred(awaited, true, pool.generation)?;
        pool.generation.check()?;
        let key = awaited.prepare_wait();
        if awaited.is_ready() {
            return Ok(());
        }
        let is_paused = pool.flags().any(StateFlags::PAUSED);
        if is_eager
            && nesting.is_ok()
            && !is_paused
            && let Some(task) = awaited.find_queued(pool.id())
        {
            // As for `Needs::Any`, running one input could delay the result of another.
            is_eager = !awaited.needs_any_input();
            if is_eager {
                run_awaited_task(pool, worker, &task);
            }
            continue;
        }
        let mut state = pool.lock();
        if state.lifecycle.is_paused() != is_paused
            || is_eager && nesting.is_ok() && !is_paused && awaited.has_newly_queued()
        {
            continue;
        }
        // SAFETY: it is removed below, and nothing in between can unwind or run user code.
        unsafe { state.blocked.insert(context, awaited, nesting.is_ok()) };
        let mut decision = if !is_paused && state.are_all_workers_blocked() {
            let may_grow = may_start && state.lifecycle.run_state() <= RunState::Shutdown;
            let can_grow = may_grow && state.load().can_grow();
            state.blocked.resolve_stall(pool.id(), can_grow)
        } else {
            Decision::Block
        };
        let result = awaited.check(needs == Needs::All);
        if matches!(decision, Decision::Block) && result.is_ok() {
            drop(state);
            awaited.wait(key, Deadline::NEVER);
            state = pool.lock();
        }
        if let Some(task) = state.blocked.remove(context, awaited)
            && !state.lifecycle.is_paused()
        {
            decision = Decision::RunInline(task);
        }
        result?;
        if let Decision::StartWorker = decision {
            may_start = state.add_worker(None).is_ok();
            continue;
        }
        drop(state);
        match decision {
            Decision::RunInline(task) => run_awaited_task(pool, worker, &task),
            Decision::Fail => return nesting,
            Decision::Block | Decision::StartWorker => {}
        }
    }
}

/// Runs a queued task on the worker that waits for it, unless another thread claims it first.
/// After `shutdown_now`, it cancels the task instead.
fn run_awaited_task(pool: &Pool, worker: &Worker, header: &TaskHeader) {
    if pool.is_stopping() && finish_with_pending_status(pool, header) {
        return;
    }
    if let Some((task, previous)) = ClaimedTask::from_header(header, Phase::Queued) {
        pool.leave_tombstone(previous);
        pool.run_inline(task, Account::Worker { worker, is_outermost: false });
    }
}

/// Prepares for a callback's untimed wait for `task`. The callback's thread may be the only one that
/// could finish that task, because it is cancelling or discarding tasks one by one.
fn unblock_callback(context: &Context, header: &TaskHeader) -> Result<()> {
    let state = header.state.load();
    if !matches!(state.phase(), Phase::Scheduled | Phase::Queued | Phase::Waiting) {
        return Ok(());
    }
    let pool = current::get_pool(context).filter(|pool| pool.id() == header.pool());
    let has_pending_status = |pool: &&Pool| {
        pool.lock_unless_forked().is_ok_and(|state| get_pending_status(&state, header).is_some())
    };
    if let Some(pool) = pool.filter(has_pending_status) {
        context::check_nesting()?;
        finish_with_pending_status(pool, header);
    } else if state.is_start_forbidden() {
        context::check_nesting()?;
        cancel_task(header, false);
    } else if state.phase() == Phase::Scheduled
        && pool.and_then(current::get_timer_kind) == Some(TimerKind::Main)
    {
        return Err(error!(
            Deadlock,
            "a callback on the timer thread cannot wait for a delayed task"
        ));
    }
    Ok(())
}

/// Waits for a queued task until its deadline, and then expires it. This is for a callback on the
/// expiry thread, which cannot serve the timers meanwhile.
fn expire_when_overdue(pool: &Pool, header: &TaskHeader) -> Result<()> {
    pool.generation.check()?;
    let deadline = header.deadline();
    if header.pool() != pool.id() || deadline == Deadline::NEVER {
        return Ok(());
    }
    header.state.wait(deadline, Spin::NEVER, |state| state.phase() != Phase::Queued);
    if header.state.phase() == Phase::Queued && header.deadline().has_passed() {
        context::check_nesting()?;
        if let Some((task, previous)) = ClaimedTask::from_header(header, Phase::Queued) {
            pool.finish_claimed(task, previous, Ending::Expired);
        }
    }
    Ok(())
}

/// Finishes the task ahead of a shutdown or discard in progress. Returns false if none applies to it.
#[cold]
fn finish_with_pending_status(pool: &Pool, header: &TaskHeader) -> bool {
    let Ok(state) = pool.lock_unless_forked() else { return false };
    let Some(ending) = get_pending_status(&state, header) else { return false };
    if let Some((task, previous)) = ClaimedTask::for_cancel(header, false) {
        // Under the mutex, so that the shutdown's count includes every task that it could not claim.
        let count = (ending == Ending::Cancelled).into();
        pool.counters.cancelled_reentrantly.fetch_add(count, Relaxed);
        drop(state);
        pool.finish_claimed(task, previous, ending);
    }
    true
}

/// Returns the final status that a shutdown or discard in progress is about to give this task.
fn get_pending_status(state: &State, header: &TaskHeader) -> Option<Ending> {
    let task = header.state.load();
    let is_discarding = state.registry.worker_count() == 0 && state.discarding_count > 0;
    match task.phase() {
        Phase::Scheduled if !state.lifecycle.is_running() => Some(Ending::Cancelled),
        Phase::Queued if task.is_first_task() => None,
        Phase::Queued if state.lifecycle.run_state() >= RunState::Stop => Some(Ending::Cancelled),
        Phase::Queued if is_discarding => Some(Ending::Discarded),
        _ => None,
    }
}
