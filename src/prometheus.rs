//! The statistics of any number of pools in the Prometheus text format.

use std::fmt::{self, Write};

use crate::{
    collections::histogram::{DECIMAL_BOUNDS_NS, Histogram},
    error::{Ending, Error, Result, error},
    heap::Arc,
    pool::{
        Pool,
        monitor::{self, Stats},
    },
    scheduler::lifecycle::RunState,
    text::decode_lossy,
};

const NO_MEMORY: Error = error!(NoMemory, "out of memory for the metrics");
const QUANTILES: [f64; 4] = [0.5, 0.9, 0.99, 0.999];

const STATES: [(RunState, &str); 5] = [
    (RunState::Running, "running"),
    (RunState::Shutdown, "shutdown"),
    (RunState::Stop, "stop"),
    (RunState::Tidying, "tidying"),
    (RunState::Terminated, "terminated"),
];

type GetValue = fn(&Stats) -> u64;

/// The name, help text and value of each family that has one sample per pool.
const SCALAR_FAMILIES: [(&str, &str, GetValue); 10] = [
    ("core_threads", "Workers kept while idle.", |stats| stats.core_threads as u64),
    ("max_threads", "The maximum number of workers.", |stats| stats.max_threads as u64),
    ("threads", "The current number of workers.", |stats| stats.threads as u64),
    ("largest_threads", "The peak number of workers.", |stats| stats.largest as u64),
    ("active_tasks", "Tasks in progress.", |stats| stats.active as u64),
    ("queued_tasks", "Tasks waiting for a worker.", |stats| stats.queued as u64),
    ("scheduled_tasks", "Tasks waiting for a delay, dependencies or a strand.", |stats| {
        stats.scheduled as u64
    }),
    ("threads_started_total", "Workers started.", |stats| stats.threads_started),
    ("tasks_submitted_total", "Tasks accepted.", |stats| stats.submitted),
    ("tasks_rejected_total", "Submits rejected.", |stats| stats.rejected),
];

/// The summary's name, the histogram's name and the help text of the queue wait and the run time.
const LATENCY_FAMILIES: [(&str, &str, &str); 2] = [
    (
        "task_wait_seconds",
        "task_wait_duration_seconds",
        "Time from when a task was due until it started.",
    ),
    ("task_run_seconds", "task_run_duration_seconds", "Time that a task ran."),
];

/// What is exported of a histogram, which is far smaller than the histogram.
struct Distribution {
    /// In seconds, over the sliding window; NaN if that is empty.
    quantiles: [f64; QUANTILES.len()],
    cumulative_counts: [u64; DECIMAL_BOUNDS_NS.len() + 1],
    total_ns: u64,
}

impl Distribution {
    fn new(lifetime: &Histogram, recent: &Histogram) -> Self {
        let quantiles = QUANTILES.map(|quantile| match recent.count() {
            0 => f64::NAN,
            _ => to_seconds(recent.quantile(quantile)),
        });
        let cumulative_counts = lifetime.get_cumulative_counts();
        Self { quantiles, cumulative_counts, total_ns: lifetime.total_ns() }
    }

    fn count(&self) -> u64 {
        self.cumulative_counts[DECIMAL_BOUNDS_NS.len()]
    }
}

fn to_seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

/// One pool's values. It displays as the labels that identify the pool.
struct Snapshot {
    pool: Arc<Pool>,
    /// Another pool in the exposition has the same name.
    is_ambiguous: bool,
    stats: Stats,
    /// In the order of [`LATENCY_FAMILIES`].
    latencies: Option<[Distribution; 2]>,
}

impl Snapshot {
    fn new(pool: &Pool) -> Result<Self> {
        let stats = monitor::get_stats(pool)?;
        let latencies = monitor::get_latency_report(pool)?.map(|report| {
            [
                Distribution::new(&report.lifetime.wait, &report.recent.wait),
                Distribution::new(&report.lifetime.run, &report.recent.run),
            ]
        });
        Ok(Self { pool: pool.to_arc(), is_ambiguous: false, stats, latencies })
    }

    fn name(&self) -> impl Iterator<Item = char> {
        decode_lossy(self.pool.thread_settings.name().to_bytes())
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("pool=\"")?;
        self.name().try_for_each(|character| match character {
            '\\' | '"' | '\n' => write!(f, "{}", character.escape_default()),
            _ => f.write_char(character),
        })?;
        if self.is_ambiguous {
            write!(f, "\",pool_id=\"{}", self.pool.serial_number)?;
        }
        f.write_char('"')
    }
}

/// Writes the exposition of `pools` to `output`, without allocating for the text. A pool that is
/// listed twice is written once.
pub fn write_metrics(
    pools: impl IntoIterator<Item = Result<Arc<Pool>>>,
    output: &mut dyn Write,
) -> Result<()> {
    let mut snapshots = Vec::new();
    for pool in pools {
        snapshots.try_reserve(1).map_err(|_| NO_MEMORY)?;
        snapshots.push(Snapshot::new(&*pool?)?);
    }
    snapshots.sort_unstable_by(|left, right| {
        left.name().cmp(right.name()).then(left.pool.serial_number.cmp(&right.pool.serial_number))
    });
    snapshots.dedup_by_key(|snapshot| snapshot.pool.serial_number);
    for homonyms in snapshots.chunk_by_mut(|left, right| left.name().eq(right.name())) {
        let is_ambiguous = homonyms.len() > 1;
        homonyms.iter_mut().for_each(|snapshot| snapshot.is_ambiguous = is_ambiguous);
    }
    write_stats(&snapshots, output)
        .and_then(|()| write_latencies(&snapshots, output))
        .map_err(|_| NO_MEMORY)
}

fn write_family(output: &mut dyn Write, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(output, "# HELP bobbin_{name} {help}\n# TYPE bobbin_{name} {kind}")
}

fn write_stats(pools: &[Snapshot], output: &mut dyn Write) -> fmt::Result {
    if pools.is_empty() {
        return Ok(());
    }
    write_family(output, "state", "gauge", "1 for the state that the pool is in.")?;
    for pool in pools {
        for (state, name) in STATES {
            let value = u8::from(pool.stats.state == state);
            writeln!(output, "bobbin_state{{{pool},state=\"{name}\"}} {value}")?;
        }
    }
    for (name, help, get_value) in SCALAR_FAMILIES {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        write_family(output, name, kind, help)?;
        for pool in pools {
            writeln!(output, "bobbin_{name}{{{pool}}} {}", get_value(&pool.stats))?;
        }
    }
    write_family(output, "tasks_ended_total", "counter", "Tasks finished, by final status.")?;
    for pool in pools {
        let Stats { completed, failed, interrupted, cancelled, discarded, expired, .. } =
            pool.stats;
        let counts = [completed, failed, interrupted, cancelled, discarded, expired];
        for (name, count) in Ending::ALL.map(Ending::name).into_iter().zip(counts) {
            writeln!(output, "bobbin_tasks_ended_total{{{pool},ending=\"{name}\"}} {count}")?;
        }
    }
    Ok(())
}

fn write_latencies(pools: &[Snapshot], output: &mut dyn Write) -> fmt::Result {
    if pools.iter().all(|pool| pool.latencies.is_none()) {
        return Ok(());
    }
    for (index, (summary, histogram, help)) in LATENCY_FAMILIES.into_iter().enumerate() {
        let measured =
            pools.iter().filter_map(|pool| Some((pool, &pool.latencies.as_ref()?[index])));
        write_family(output, summary, "summary", help)?;
        for (pool, distribution) in measured.clone() {
            for (quantile, value) in QUANTILES.into_iter().zip(distribution.quantiles) {
                writeln!(output, "bobbin_{summary}{{{pool},quantile=\"{quantile}\"}} {value}")?;
            }
            write_totals(output, summary, pool, distribution)?;
        }
        write_family(output, histogram, "histogram", help)?;
        for (pool, distribution) in measured {
            let bounds = DECIMAL_BOUNDS_NS.map(to_seconds);
            let bounds = bounds.iter().map(|bound| bound as &dyn fmt::Display);
            for (bound, count) in bounds.chain([&"+Inf" as _]).zip(distribution.cumulative_counts) {
                writeln!(output, "bobbin_{histogram}_bucket{{{pool},le=\"{bound}\"}} {count}")?;
            }
            write_totals(output, histogram, pool, distribution)?;
        }
    }
    Ok(())
}

fn write_totals(
    output: &mut dyn Write,
    name: &str,
    pool: &Snapshot,
    distribution: &Distribution,
) -> fmt::Result {
    writeln!(output, "bobbin_{name}_sum{{{pool}}} {}", to_seconds(distribution.total_ns))?;
    writeln!(output, "bobbin_{name}_count{{{pool}}} {}", distribution.count())
}
