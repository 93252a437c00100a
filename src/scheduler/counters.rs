//! Task counters. No word counts the unfinished tasks, since every thread would write it. They are
//! the tasks admitted, which the queue counts, less those that each worker has counted for itself.

use std::sync::OnceLock;

use crate::{
    collections::histogram::Histogram,
    error::Ending,
    sync::{AtomicU64, CachePadded, Ordering::*, add_exclusive, fence_after_rmw},
};

/// Who may update a set of counters.
#[derive(Clone, Copy)]
pub enum Writers {
    /// One worker, which needs no atomic read-modify-write.
    One,
    /// Any thread. Each update is also a full fence.
    Many,
}

impl Writers {
    #[inline]
    fn add(self, counter: &AtomicU64, amount: u64) {
        match self {
            Self::One => add_exclusive(counter, amount),
            Self::Many => {
                counter.fetch_add(amount, Release);
                fence_after_rmw();
            }
        }
    }
}

/// The counters only grow, so a stale value can only understate the free capacity.
#[derive(Default)]
pub struct Counters {
    /// Tasks that have released their capacity. A submitter polls it while the pool is full.
    released_count: CachePadded<AtomicU64>,
    /// Those of them that have also notified their listeners, and no longer keep the pool busy.
    retired_count: AtomicU64,
    ending_counts: [AtomicU64; Ending::ALL.len()],
    /// Has one writer at a time. `None` inside means that memory was exhausted.
    latencies: OnceLock<Option<Latencies>>,
}

impl Counters {
    #[inline]
    pub fn add_ending(&self, ending: Ending, writers: Writers) {
        writers.add(&self.ending_counts[ending as usize], 1);
    }

    #[inline]
    pub fn add_released(&self, writers: Writers) {
        writers.add(&self.released_count, 1);
    }

    #[inline]
    pub fn add_retired(&self, writers: Writers) {
        writers.add(&self.retired_count, 1);
    }

    pub fn record_latency(&self, wait_ns: Option<i64>, run_ns: i64) {
        if let Some(latencies) = self.latencies.get_or_init(Latencies::new) {
            wait_ns.inspect(|&wait_ns| latencies.wait.record(wait_ns));
            latencies.run.record(run_ns);
        }
    }

    /// Adds the counters of a worker that has exited.
    pub fn merge(&self, other: &Self) {
        Writers::Many.add(&self.released_count, other.released_count());
        Writers::Many.add(&self.retired_count, other.retired_count());
        for ending in Ending::ALL {
            Writers::Many.add(&self.ending_counts[ending as usize], other.ending_count(ending));
        }
        if let Some(other) = other.latencies()
            && let Some(own) = self.latencies.get_or_init(Latencies::new)
        {
            own.merge(other);
        }
    }

    pub fn released_count(&self) -> u64 {
        self.released_count.load(Acquire)
    }

    pub fn retired_count(&self) -> u64 {
        self.retired_count.load(Acquire)
    }

    pub fn ending_count(&self, ending: Ending) -> u64 {
        self.ending_counts[ending as usize].load(Acquire)
    }

    pub fn latencies(&self) -> Option<&Latencies> {
        self.latencies.get()?.as_ref()
    }
}

/// How long tasks waited in the queue, and how long they ran.
pub struct Latencies {
    pub wait: Histogram,
    pub run: Histogram,
}

impl Latencies {
    /// Returns `None` if memory is exhausted.
    pub fn new() -> Option<Self> {
        Some(Self { wait: Histogram::new()?, run: Histogram::new()? })
    }

    pub fn merge(&self, other: &Self) {
        self.wait.merge(&other.wait);
        self.run.merge(&other.run);
    }
}

/// A count that any thread may raise or lower. Each update is a full fence.
#[derive(Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    pub fn increment(&self) {
        Writers::Many.add(&self.0, 1);
    }

    #[inline]
    pub fn decrement(&self) {
        Writers::Many.add(&self.0, 1u64.wrapping_neg());
    }

    pub fn get(&self) -> i64 {
        self.0.load(Acquire).cast_signed()
    }
}

/// The counters of everything that does not happen on a worker.
#[derive(Default)]
pub struct SharedCounters {
    /// For threads that are not workers, and workers that have exited.
    pub tasks: Counters,
    /// Tasks that were admitted as a new worker's first, and so are in no queue's count.
    pub first_tasks: Gauge,
    /// Tasks in progress that hold no capacity, such as those that their submitter runs.
    pub unmetered: Gauge,
    /// Tasks that wait for their delay.
    pub scheduled: Gauge,
    /// The tasks accepted, less those admitted.
    pub submitted_offset: Gauge,
    pub rejected: Gauge,
    /// Tasks that a callback cancelled ahead of a shutdown in progress, for that shutdown to report.
    pub cancelled_reentrantly: AtomicU64,
}
