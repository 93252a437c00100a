//! The pool: it owns the mutex, composes the parts in `scheduler`, and calls the hooks.
//!
//! | Java's `ThreadPoolExecutor` | here |
//! |---|---|
//! | `execute`, `reject` | `submit.rs` |
//! | `addWorker` | `spawn.rs` |
//! | `runWorker`, `getTask`, `processWorkerExit` | `worker.rs` |
//! | `shutdown`, `shutdownNow`, `tryTerminate` | `shutdown.rs` |
//!
//! `wake.rs` decides when a parked worker is woken, and `complete.rs` runs and finishes tasks.

mod activity;
mod ancestors;
mod complete;
pub mod current;
mod deferred;
pub mod dependencies;
pub mod followers;
pub mod fork_scope;
pub mod hooks;
pub mod monitor;
mod shutdown;
mod spawn;
mod state;
pub mod strand;
mod submit;
mod timer;
mod timing;
pub mod wait;
mod waiting;
mod wake;
mod worker;

use std::{
    ptr::{self, NonNull},
    sync::atomic,
};

pub use activity::WorkerInfo;
pub use complete::cancel_task;
use hooks::Hooks;
use state::{State, StateFlags};

use crate::{
    config::{Config, InlinePolicy, Limits},
    error::{Result, ensure, error},
    heap::{Arc, ArcInner},
    scheduler::{
        counters::SharedCounters, global_queue::GlobalQueue, idle::Searchers, stall::StallDetector,
        timers::Timers, trace::Recorder, waiting_tasks::WaitingTasks,
    },
    slab::SlabAllocator,
    sync::{AtomicI64, AtomicU64, CachePadded, EventCount, Mutex, Ordering::*, Spin},
    sys::{barrier, exit_key::ExitKey, fork::ForkGeneration, sanitizer},
    task::{Origin, PoolId, closure::catch_panic},
    thread_settings::{ThreadConfig, ThreadSettings},
};

pub struct Pool {
    queue: GlobalQueue,
    allocator: SlabAllocator,

    // Read for each task, and seldom written.
    /// The parts of `state` that are needed without its mutex; see [`StateFlags`].
    flags: AtomicU64,
    spin_ns: AtomicI64,
    /// See [`get_max_poll_delay_ns`].
    max_poll_delay_ns: AtomicI64,
    is_bounded: bool,
    /// A hook or a sanitizer must hear of each task.
    is_instrumented: bool,
    inline_policy: InlinePolicy,
    pub generation: ForkGeneration,
    pub hooks: Hooks,
    pub thread_settings: ThreadSettings,
    /// Unlike the pool's address, never reused.
    pub serial_number: u64,
    exit_key: ExitKey,
    /// The allocation that holds this pool.
    this: atomic::AtomicPtr<ArcInner<Pool>>,

    /// Never held while user code runs. It is taken before a timer queue's mutex, and that before
    /// any other.
    state: CachePadded<Mutex<State>>,
    searchers: CachePadded<Searchers>,
    stall_detector: CachePadded<StallDetector>,
    counters: SharedCounters,
    /// When scheduled tasks enter the queue.
    delays: CachePadded<Timers>,
    /// When queued tasks expire. A running task checks its own deadline.
    deadlines: CachePadded<Timers>,
    waiting: CachePadded<WaitingTasks>,
    events: CachePadded<Events>,
    recorder: CachePadded<Recorder>,
    /// When `State::latency_window` needs its next snapshot. It is written under the mutex.
    latency_interval_end: atomic::AtomicI64,
}

#[derive(Default)]
struct Events {
    /// A blocked submitter may find capacity.
    capacity: EventCount,
    /// A submitter that is blocked on one of the strands may find capacity.
    strand_capacity: EventCount,
    /// The pool became idle or terminated, or a thread start succeeded or failed.
    progress: EventCount,
    /// There is an earlier timer, or the timer threads may exit.
    timer: EventCount,
    /// `shutdown_now` was called.
    stop: EventCount,
}

/// Returns how long one side of a busy queue may leave the other undisturbed: briefly, and for no
/// longer than the queue takes to fill or drain.
fn get_max_poll_delay_ns(config: &Config) -> i64 {
    const MAX_DELAY_NS: usize = 5_000;
    const MIN_NS_PER_TASK: usize = 4;
    let fill_ns = config.queue_capacity.unwrap_or(usize::MAX).saturating_mul(MIN_NS_PER_TASK);
    fill_ns.min(MAX_DELAY_NS) as i64
}

fn resolve_limits(config: Config, threads: &ThreadSettings) -> Result<Limits> {
    Limits::resolve(config, || threads.count_usable_cpus(), threads.cpu_count > 1)
}

impl Pool {
    /// Creates a pool, which keeps itself alive until it terminates.
    pub fn new(
        config: Config,
        threads: ThreadConfig,
        inline_policy: InlinePolicy,
        hooks: Hooks,
    ) -> Result<Arc<Self>> {
        static NEXT_SERIAL_NUMBER: atomic::AtomicU64 = atomic::AtomicU64::new(1);
        barrier::register_if_cheap();
        let thread_settings = ThreadSettings::capture(threads)?;
        let limits = resolve_limits(config, &thread_settings)?;
        let no_key = error!(Thread, "the process has no pthread key left");
        let pool = Arc::try_new(Self {
            queue: GlobalQueue::default(),
            allocator: SlabAllocator::default(),
            flags: AtomicU64::new(0),
            spin_ns: AtomicI64::new(limits.spin.0),
            max_poll_delay_ns: AtomicI64::new(get_max_poll_delay_ns(&config)),
            is_bounded: config.queue_capacity.is_some(),
            is_instrumented: hooks.surround_tasks() || sanitizer::checks_threads(),
            inline_policy,
            generation: ForkGeneration::current(),
            hooks,
            thread_settings,
            serial_number: NEXT_SERIAL_NUMBER.fetch_add(1, Relaxed),
            exit_key: ExitKey::acquire().ok_or(no_key)?,
            this: atomic::AtomicPtr::default(),
            state: Mutex::new(State::new(limits)).into(),
            searchers: CachePadded::default(),
            stall_detector: CachePadded::default(),
            counters: SharedCounters::default(),
            delays: Timers::new().into(),
            deadlines: Timers::new().into(),
            waiting: CachePadded::default(),
            events: CachePadded::default(),
            recorder: CachePadded::default(),
            latency_interval_end: atomic::AtomicI64::new(0),
        });
        let pool = pool.ok_or(error!(NoMemory, "out of memory for a pool"))?;
        pool.this.store(Arc::as_raw(&pool).as_ptr(), Relaxed);
        pool.lock().self_reference = Some(pool.clone());
        Ok(pool)
    }

    /// Returns a counted reference, for a call that continues after a step that could let another
    /// thread free the pool.
    #[inline]
    pub fn to_arc(&self) -> Arc<Self> {
        // SAFETY: `new` stored the allocation's address, and `self` keeps it alive.
        Arc::clone(&*unsafe { Arc::borrow_raw(NonNull::new_unchecked(self.this.load(Relaxed))) })
    }

    #[inline]
    pub fn id(&self) -> PoolId {
        PoolId(ptr::from_ref(self).cast())
    }

    #[inline]
    fn flags(&self) -> StateFlags {
        StateFlags(self.flags.load(Acquire))
    }

    /// Returns whether tasks are timed, for `measure_latency` or for a trace.
    #[inline]
    pub fn measures_latency(&self) -> bool {
        self.flags().any(StateFlags::MEASURES_LATENCY)
    }

    pub fn is_shut_down(&self) -> bool {
        self.flags().any(StateFlags::SHUTDOWN)
    }

    pub fn is_stopping(&self) -> bool {
        self.flags().any(StateFlags::STOP)
    }

    #[inline]
    fn spin(&self) -> Spin {
        Spin(self.spin_ns.load(Relaxed))
    }

    #[inline]
    pub fn task_origin(&self) -> Origin<'_> {
        Origin {
            pool: self.id(),
            allocator: Some(&self.allocator),
            generation: self.generation,
            spin: self.spin(),
            measures_latency: self.measures_latency(),
        }
    }

    pub fn config(&self) -> Result<Config> {
        Ok(self.lock_unless_forked()?.limits.config)
    }

    pub fn reconfigure(&self, config: Config) -> Result<()> {
        self.generation.check()?;
        ensure!(
            config.queue_capacity.is_some() == self.is_bounded,
            "queue_capacity ({}) cannot change between bounded and unbounded",
            config.queue_capacity.unwrap_or(usize::MAX)
        );
        let limits = resolve_limits(config, &self.thread_settings)?;
        let mut state = self.lock();
        self.queue.close();
        self.spin_ns.store(limits.spin.0, Relaxed);
        self.max_poll_delay_ns.store(get_max_poll_delay_ns(&config), Relaxed);
        state.set_limits(limits);
        state.notify_all_workers();
        state.notify_capacity_waiter();
        state.blocked.wake_all();
        drop(state);
        self.grow_for_backlog();
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // This may run as a worker exits, where a panic could not be reported.
        catch_panic(|| drop(std::mem::take(&mut self.hooks)));
    }
}
