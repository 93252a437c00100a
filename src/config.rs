//! The reconfigurable settings of a pool, and their validation.

use std::time::Duration;

use crate::{
    error::{Result, ensure},
    sync::Spin,
    sys::clock,
};

/// The most threads that one pool may have.
pub const MAX_THREADS: usize = 32_767;

/// What a pool does with a task once its core threads exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Growth {
    /// Queue first if the queue is bounded. Threads first if not, where it would never fill.
    #[default]
    Auto,
    /// Java's order: start another thread only when the queue is full.
    QueueFirst,
    /// Use an idle worker, else start one, else queue.
    ThreadsFirst,
}

/// What a full pool does with a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rejection {
    /// Reject it with [`ErrorKind::Full`](crate::ErrorKind::Full).
    #[default]
    Abort,
    /// Run it on the submitting thread.
    CallerRuns,
    /// Accept it and finish it as discarded.
    Discard,
    /// Discard the oldest queued task of the lowest priority, and take its capacity.
    DiscardOldest,
    /// Wait for capacity. On one of the pool's workers, run the task inline instead; on one of its
    /// timer threads, queue it beyond the capacity.
    Block,
}

impl Rejection {
    /// In order of declaration, which is that of their numbers in C.
    pub(crate) const ALL: [Self; 5] =
        [Self::Abort, Self::CallerRuns, Self::Discard, Self::DiscardOldest, Self::Block];
}

/// Which parked worker gets the next task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WakeOrder {
    /// The most recently parked, so that the pool shrinks when tasks arrive at a low rate.
    #[default]
    Lifo,
    /// The least recently parked, as in Java.
    Fifo,
}

/// The settings that can change while a pool runs.
///
/// ```
/// use bobbin::{Config, Rejection, ThreadPool};
///
/// let pool = ThreadPool::with_config(Config {
///     core_threads: Some(2),
///     max_threads: Some(8),
///     queue_capacity: Some(100),
///     rejection: Rejection::Block,
///     ..Config::default()
/// })?;
/// pool.reconfigure(Config { max_threads: Some(16), ..pool.config()? })?;
/// assert_eq!(pool.stats()?.max_threads, 16);
/// # Ok::<(), bobbin::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Threads kept while idle. `None` follows `max_threads`; both `None` is the usable CPUs.
    pub core_threads: Option<usize>,
    /// The maximum number of threads. `None` follows `core_threads`, and is at least 1.
    pub max_threads: Option<usize>,
    /// Idle time, from a worker's last task, after which a surplus worker exits.
    pub keep_alive: Duration,
    /// Whether core threads exit after the keep-alive too.
    pub allow_core_timeout: bool,
    /// `None` is unbounded, and 0 is direct hand-off. A bounded pool stays bounded.
    pub queue_capacity: Option<usize>,
    /// Whether to queue or to start a thread first.
    pub growth: Growth,
    /// What to do when full. Anything but `Abort` needs a bounded queue.
    pub rejection: Rejection,
    /// Which parked worker to wake.
    pub wake_order: WakeOrder,
    /// How long to spin before blocking. `None` spins briefly, and only while recent spins succeed.
    pub spin: Option<Duration>,
    /// Whether to measure each task's queue wait and run time.
    pub measure_latency: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            core_threads: None,
            max_threads: None,
            keep_alive: Duration::from_secs(60),
            allow_core_timeout: false,
            queue_capacity: None,
            growth: Growth::Auto,
            rejection: Rejection::Abort,
            wake_order: WakeOrder::Lifo,
            spin: None,
            measure_latency: false,
        }
    }
}

/// When a worker that waits without a timeout runs the awaited task itself, if that task is queued
/// in the worker's own pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InlinePolicy {
    /// At once, which is fastest. The task shares the waiter's thread-locals and locks.
    #[default]
    Eager,
    /// Only when every worker is waiting and no other can be started.
    LastResort,
}

/// A validated [`Config`], with its automatic values resolved.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub config: Config,
    pub core_threads: usize,
    pub max_threads: usize,
    pub threads_first: bool,
    pub spin: Spin,
}

impl Limits {
    /// `default_size` is the number of CPUs that the workers can use. `can_spin` says whether
    /// another CPU could end a spin.
    pub fn resolve(
        config: Config,
        default_size: impl FnOnce() -> usize,
        can_spin: bool,
    ) -> Result<Self> {
        let (core_threads, max_threads) = match (config.core_threads, config.max_threads) {
            (Some(core), Some(max)) => (core, max),
            (Some(core), None) => (core, core.max(1)),
            (None, Some(max)) => (max, max),
            (None, None) => {
                let size = default_size().min(MAX_THREADS);
                (size, size)
            }
        };
        ensure!(
            config.core_threads.is_none() || core_threads <= MAX_THREADS,
            "core_threads ({}) exceeds the limit of 32,767",
            core_threads
        );
        ensure!(
            max_threads <= MAX_THREADS,
            "max_threads ({}) exceeds the limit of 32,767",
            max_threads
        );
        ensure!(max_threads >= 1, "max_threads ({}) must be at least 1", max_threads);
        ensure!(
            core_threads <= max_threads,
            "core_threads ({}) exceeds max_threads ({})",
            core_threads,
            max_threads
        );
        ensure!(
            config.queue_capacity.is_some() || config.rejection == Rejection::Abort,
            "rejection ({}) never applies to an unbounded queue; set queue_capacity",
            config.rejection as i32
        );
        let threads_first = match config.growth {
            Growth::Auto => config.queue_capacity.is_none(),
            Growth::QueueFirst => false,
            Growth::ThreadsFirst => true,
        };
        let spin = match config.spin {
            Some(limit) => Spin(clock::to_nanos(limit)),
            None if can_spin => Spin::ADAPTIVE,
            None => Spin::YIELD_ONLY,
        };
        Ok(Self { config, core_threads, max_threads, threads_first, spin })
    }

    /// Returns how many tasks are queued before the pool grows past its core size; `None` if it
    /// never does.
    pub fn queue_capacity_before_growth(&self) -> Option<usize> {
        if self.threads_first { Some(0) } else { self.config.queue_capacity }
    }
}
