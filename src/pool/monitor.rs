//! Monitoring: a pool's statistics, its worker listing and its latencies.

use std::time::Duration;

use super::{
    Pool, WorkerInfo,
    state::{FirstTask, StateGuard},
};
use crate::{
    error::{Ending, Error, Result, ensure, error},
    scheduler::{
        counters::{Counters, Latencies},
        lifecycle::RunState,
    },
    sys::clock,
};

const NO_MEMORY: Error = error!(NoMemory, "out of memory for the report");

/// A pool's statistics. They are exact while the pool is quiescent, when `submitted` is the sum of
/// the six final statuses, `queued`, `scheduled` and `active`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The pool's run state.
    pub state: RunState,
    /// The effective core size.
    pub core_threads: usize,
    /// The effective maximum size.
    pub max_threads: usize,
    /// The current number of workers.
    pub threads: usize,
    /// The peak number of workers.
    pub largest: usize,
    /// Tasks in progress, including caller-run and nested ones.
    pub active: usize,
    /// Tasks waiting for a worker.
    pub queued: usize,
    /// Tasks that are not yet due, or that wait for dependencies or in a strand.
    pub scheduled: usize,
    /// Workers ever started.
    pub threads_started: u64,
    /// Tasks accepted.
    pub submitted: u64,
    /// Submits rejected because the pool was full, shut down, or could not start a thread.
    pub rejected: u64,
    /// Tasks that finished as [`Ending::Completed`].
    pub completed: u64,
    /// Tasks that finished as [`Ending::Failed`].
    pub failed: u64,
    /// Tasks that finished as [`Ending::Interrupted`].
    pub interrupted: u64,
    /// Tasks that finished as [`Ending::Cancelled`].
    pub cancelled: u64,
    /// Tasks that finished as [`Ending::Discarded`].
    pub discarded: u64,
    /// Tasks that finished as [`Ending::Expired`].
    pub expired: u64,
}

/// Reads a task's stages in reverse order, so that one which advances meanwhile is not counted twice.
pub fn get_stats(pool: &Pool) -> Result<Stats> {
    let state = pool.lock_unless_forked()?;
    let ending_counts = Ending::ALL.map(|ending| {
        state.all_counters().map(|counters| counters.ending_count(ending)).sum::<u64>()
    });
    let (queued, delayed) = (pool.queue.task_count(), pool.counters.scheduled.get().unsigned_abs());
    // A first task is not accepted until its worker is known to exist.
    let starts = state.registry.pending_starts().filter(|start| !matches!(start, FirstTask::None));
    let (admitted, waiting) = (state.admitted_count(), pool.waiting.count());
    let submitted = (admitted - starts.count() as u64 + waiting)
        .saturating_add_signed(pool.counters.submitted_offset.get());
    // Tasks that were submitted after the first reads would otherwise count as active.
    let inactive_count = ending_counts.iter().sum::<u64>()
        + queued.max(pool.queue.task_count())
        + waiting
        + delayed.max(pool.counters.scheduled.get().unsigned_abs());
    let [completed, failed, interrupted, cancelled, discarded, expired] = ending_counts;
    Ok(Stats {
        state: state.lifecycle.run_state(),
        core_threads: state.limits.core_threads,
        max_threads: state.limits.max_threads,
        threads: state.registry.live_count(),
        largest: state.registry.largest_count(),
        active: submitted.saturating_sub(inactive_count) as usize,
        queued: queued as usize,
        scheduled: (delayed + waiting) as usize,
        threads_started: state.registry.started_count(),
        submitted,
        rejected: pool.counters.rejected.get().unsigned_abs(),
        completed,
        failed,
        interrupted,
        cancelled,
        discarded,
        expired,
    })
}

/// Returns the workers in order of index.
pub fn list_workers(pool: &Pool) -> Result<Vec<WorkerInfo>> {
    let state = pool.lock_unless_forked()?;
    let mut workers = Vec::new();
    workers.try_reserve_exact(state.registry.registered_count()).map_err(|_| NO_MEMORY)?;
    workers.extend(state.registry.workers().map(|worker| worker.get_info()));
    Ok(workers)
}

/// Returns the sum of all threads' histograms, or `None` if memory is exhausted.
pub(super) fn sum_latencies(state: &StateGuard) -> Option<Latencies> {
    let totals = Latencies::new()?;
    state.all_counters().filter_map(Counters::latencies).for_each(|part| totals.merge(part));
    Some(totals)
}

/// Returns `None` if no task has been timed and none will be.
fn get_latencies(state: &StateGuard) -> Result<Option<Latencies>> {
    let is_measured = state.limits.config.measure_latency
        || state.all_counters().any(|counters| counters.latencies().is_some());
    is_measured.then(|| sum_latencies(state).ok_or(NO_MEMORY)).transpose()
}

/// A pool's latencies since its creation, and in the sliding window.
pub struct LatencyReport {
    pub lifetime: Latencies,
    pub recent: Latencies,
}

/// Returns `None` if no task has been timed and none will be.
pub fn get_latency_report(pool: &Pool) -> Result<Option<LatencyReport>> {
    let state = pool.lock_unless_forked()?;
    let Some(lifetime) = get_latencies(&state)? else { return Ok(None) };
    let recent = Latencies::new().ok_or(NO_MEMORY)?;
    recent.merge(&lifetime);
    state.latency_window.remove_expired(clock::now(), &recent);
    Ok(Some(LatencyReport { lifetime, recent }))
}

/// Returns a quantile of the queue wait and of the run time.
pub fn get_latency_quantile(pool: &Pool, quantile: f64) -> Result<(Duration, Duration)> {
    let latencies = get_latencies(&pool.lock_unless_forked()?)?;
    ensure!((0.0..=1.0).contains(&quantile), "quantile ({}) must be from 0 to 1", quantile);
    let Latencies { wait, run } = latencies.ok_or(error!(Invalid, "measure_latency is off"))?;
    Ok((
        Duration::from_nanos(wait.quantile(quantile)),
        Duration::from_nanos(run.quantile(quantile)),
    ))
}
