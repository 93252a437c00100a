//! What the pool's mutex protects, and the guard that publishes changes and delivers wake-ups.

use std::ops::{Deref, DerefMut};

use super::{Pool, activity::Worker};
use crate::{
    collections::segmented_queue::Reservation,
    config::{Limits, Rejection, WakeOrder},
    error::{Error, Result},
    heap::Arc,
    scheduler::{
        blocked::BlockedWorkers,
        capacity::{Admission, CapacityWaiters, Load},
        counters::Counters,
        forks::Forks,
        idle::ParkedWorkers,
        latency_window::LatencyWindow,
        lifecycle::{Lifecycle, RunState},
        registry::Registry,
        trace::Trace,
    },
    sync::{self, MutexGuard, Ordering::*, Parker, Spin, fence},
    sys::clock::Deadline,
    task::{Priority, TaskRef},
};

/// A new worker's first task, which is accepted only once the worker's thread is known to exist.
pub enum FirstTask {
    None,
    Inline,
    WithHeader(TaskRef),
}

/// See `timer.rs`.
#[derive(Clone, Copy, PartialEq)]
pub enum TimerKind {
    Main,
    Expiry,
}

pub struct State {
    pub lifecycle: Lifecycle,
    pub limits: Limits,
    pub registry: Registry<Worker, FirstTask>,
    pub parked: ParkedWorkers,
    pub blocked: BlockedWorkers,
    pub capacity_waiters: CapacityWaiters,
    /// The submitters that wait for something other than the pool, which a shutdown must wake.
    pub blocked_submitters: BlockedWorkers,
    pub forks: Forks,
    /// Indexed by [`TimerKind`]. A timer thread starts on first use, and stays until termination.
    pub has_timer_thread: [bool; 2],
    /// Tasks in `current::sleep`, which block on their own state words.
    pub sleeping_tasks: Vec<TaskRef>,
    /// Threads that are discarding the queue, because no worker is left to run it.
    pub discarding_count: usize,
    /// Keeps the pool alive until it terminates, so that a task's claimant can always reach it.
    pub self_reference: Option<Arc<Pool>>,
    pub latency_window: LatencyWindow,
    /// A trace that is in progress, or that has stopped and could not be written.
    pub trace: Option<Box<Trace>>,
    /// Counts reconfigurations, so that a spinning worker notices one.
    revision: u16,
}

impl State {
    pub fn new(limits: Limits) -> Self {
        Self {
            lifecycle: Lifecycle::NEW,
            limits,
            registry: Registry::NEW,
            parked: ParkedWorkers::default(),
            blocked: BlockedWorkers::default(),
            capacity_waiters: CapacityWaiters::default(),
            blocked_submitters: BlockedWorkers::default(),
            forks: Forks::default(),
            has_timer_thread: [false; 2],
            sleeping_tasks: Vec::new(),
            discarding_count: 0,
            self_reference: None,
            latency_window: LatencyWindow::default(),
            trace: None,
            revision: 0,
        }
    }

    pub fn set_limits(&mut self, limits: Limits) {
        (self.limits, self.revision) = (limits, self.revision.wrapping_add(1));
    }

    pub fn load(&self) -> Load<'_> {
        Load {
            limits: &self.limits,
            worker_count: self.registry.worker_count(),
            has_live_worker: self.registry.live_count() > 0,
            is_paused: self.lifecycle.is_paused(),
        }
    }

    pub fn has_surplus_workers(&self) -> bool {
        self.registry.worker_count() > self.limits.max_threads
    }

    pub fn are_all_workers_blocked(&self) -> bool {
        self.blocked.count() >= self.registry.worker_count()
    }

    #[inline]
    pub fn is_tracing(&self) -> bool {
        self.trace.as_ref().is_some_and(|trace| trace.stop_time.is_none())
    }

    fn compute_flags(&self) -> u64 {
        let flag = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
        let (lifecycle, config) = (&self.lifecycle, &self.limits.config);
        flag(lifecycle.run_state() >= RunState::Stop, StateFlags::STOP)
            | flag(lifecycle.is_paused(), StateFlags::PAUSED)
            | flag(self.has_surplus_workers(), StateFlags::SURPLUS)
            | flag(!lifecycle.is_running(), StateFlags::SHUTDOWN)
            | flag(lifecycle.is_closing(), StateFlags::CLOSING)
            | flag(lifecycle.needs_idle_check(), StateFlags::NEEDS_IDLE_CHECK)
            | flag(self.capacity_waiters.requests_report(), StateFlags::HAS_CAPACITY_WAITERS)
            | flag(self.parked.count() > 0, StateFlags::HAS_PARKED_WORKERS)
            | flag(self.forks.has_pending(), StateFlags::HAS_PENDING_FORKS)
            | flag(self.registry.retry_deadline() != Deadline::NEVER, StateFlags::NEEDS_WORKER)
            | flag(
                config.measure_latency,
                StateFlags::MEASURES_LATENCY | StateFlags::HAS_HISTOGRAMS,
            )
            | flag(self.is_tracing(), StateFlags::MEASURES_LATENCY | StateFlags::IS_TRACING)
            | flag(config.wake_order == WakeOrder::Fifo, StateFlags::WAKES_FIFO)
            | flag(self.has_timer_thread[TimerKind::Main as usize], StateFlags::HAS_TIMER_THREAD)
            | (config.rejection as u64) << StateFlags::REJECTION_SHIFT
            | u64::from(self.revision) << StateFlags::REVISION_SHIFT
    }
}

/// A summary of [`State`], which is published each time the mutex is released.
#[derive(Clone, Copy, PartialEq)]
pub struct StateFlags(pub u64);

impl StateFlags {
    pub const STOP: u64 = 1;
    pub const PAUSED: u64 = 1 << 1;
    /// There are more workers than `max_threads`.
    pub const SURPLUS: u64 = 1 << 2;
    pub const SHUTDOWN: u64 = 1 << 3;
    pub const CLOSING: u64 = 1 << 4;
    pub const NEEDS_IDLE_CHECK: u64 = 1 << 5;
    pub const HAS_CAPACITY_WAITERS: u64 = 1 << 6;
    pub const HAS_PARKED_WORKERS: u64 = 1 << 7;
    pub const HAS_PENDING_FORKS: u64 = 1 << 8;
    /// A thread start has failed, and the backlog still needs that worker.
    pub const NEEDS_WORKER: u64 = 1 << 9;
    /// Tasks are timed, because of `HAS_HISTOGRAMS` or `IS_TRACING`.
    pub const MEASURES_LATENCY: u64 = 1 << 10;
    pub const WAKES_FIFO: u64 = 1 << 11;
    pub const HAS_TIMER_THREAD: u64 = 1 << 12;
    pub const HAS_HISTOGRAMS: u64 = 1 << 13;
    pub const IS_TRACING: u64 = 1 << 14;
    const REJECTION_SHIFT: u32 = 16;
    const REVISION_SHIFT: u32 = 32;

    pub const FORBIDS_POP: u64 = Self::STOP | Self::PAUSED | Self::SURPLUS;

    #[inline]
    pub fn any(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    pub fn rejection(self) -> Rejection {
        Rejection::ALL[usize::from((self.0 >> Self::REJECTION_SHIFT) as u8)]
    }

    #[inline]
    pub fn revision(self) -> u16 {
        (self.0 >> Self::REVISION_SHIFT) as u16
    }
}

/// Holds the pool's mutex. Its fields drop in order, so the wake-ups follow the unlock.
pub struct StateGuard<'a> {
    pub pool: &'a Pool,
    state: MutexGuard<'a, State>,
    /// The state has been borrowed mutably, so the published flags may be out of date.
    is_dirty: bool,
    pub wakeups: Wakeups<'a>,
}

/// The threads to wake after the unlock.
pub struct Wakeups<'a> {
    pool: &'a Pool,
    pub worker: Option<Arc<Parker>>,
    pub capacity: bool,
    pub progress: bool,
}

impl Pool {
    #[inline]
    pub(super) fn lock(&self) -> StateGuard<'_> {
        let wakeups = Wakeups { pool: self, worker: None, capacity: false, progress: false };
        StateGuard { pool: self, state: self.state.lock(), is_dirty: false, wakeups }
    }

    /// In a forked child, a thread that no longer exists may hold the mutex.
    pub(super) fn lock_unless_forked(&self) -> Result<StateGuard<'_>> {
        self.generation.check().map(|()| self.lock())
    }
}

impl<'a> StateGuard<'a> {
    #[inline(never)]
    fn publish_flags(&self) {
        let flags = self.compute_flags();
        if self.pool.flags.load(Relaxed) != flags {
            self.pool.flags.store(flags, Release);
        }
    }

    /// Publishes a request before its condition is read. The other side of each such handshake
    /// changes the condition, fences and reads the flags, so one of the two sees the other.
    pub fn publish_flags_and_fence(&self) {
        self.publish_flags();
        fence(SeqCst);
    }

    pub fn is_contended(&self) -> bool {
        sync::is_contended(&self.state)
    }

    /// Returns the counters of each worker, and the shared ones.
    pub fn all_counters(&self) -> impl Iterator<Item = &Counters> {
        self.registry.workers().map(Worker::counters).chain([&self.pool.counters.tasks])
    }

    /// Returns the number of tasks that have ever taken capacity.
    pub fn admitted_count(&self) -> u64 {
        self.pool.queue.pushed_count().strict_add_signed(self.pool.counters.first_tasks.get())
    }

    /// Returns the capacity in use. It is never too low while the queue is closed.
    pub fn used_capacity(&self) -> u64 {
        let released_count: u64 = self.all_counters().map(Counters::released_count).sum();
        self.admitted_count() - released_count + self.forks.thief_count() as u64
    }

    pub fn decide_admission(&self, may_start: bool) -> Admission {
        self.load().decide_admission(may_start, || {
            self.pool.queue.close();
            if self.lifecycle.is_paused() {
                self.pool.queue.task_count()
            } else {
                self.used_capacity()
            }
        })
    }

    /// Reserves a queue slot, and grants `credits`. Returns `None` if memory is exhausted.
    pub fn reserve_slot(&self, priority: Priority, credits: u64) -> Option<Reservation<'a>> {
        // SAFETY: this guard holds the pool's mutex.
        unsafe { self.pool.queue.reserve_exclusive(priority, credits) }
    }

    /// Wakes one blocked submitter, which wakes the next as it leaves.
    pub fn notify_capacity_waiter(&mut self) {
        self.wakeups.capacity |= self.capacity_waiters.report_capacity();
    }

    /// Releases the mutex until the next `Events::progress`, and takes it again.
    pub fn wait_for_progress(self, deadline: Deadline, spin: Spin) -> Result<StateGuard<'a>> {
        let pool = self.pool;
        let key = pool.events.progress.prepare_wait();
        drop(self);
        match pool.events.progress.wait(key, deadline, spin) {
            true => Ok(pool.lock()),
            false => Err(Error::TIMEOUT),
        }
    }
}

impl Drop for StateGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_dirty {
            if self.is_tracing() {
                self.sample_counters();
            }
            self.publish_flags();
        }
    }
}

impl Drop for Wakeups<'_> {
    fn drop(&mut self) {
        if let Some(parker) = &self.worker {
            parker.unpark();
        }
        if self.capacity {
            self.pool.events.capacity.notify_one();
        }
        if self.progress {
            self.pool.events.progress.notify_all();
        }
    }
}

impl Deref for StateGuard<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for StateGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        self.is_dirty = true;
        &mut self.state
    }
}
