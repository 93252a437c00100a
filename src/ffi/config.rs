//! `bobbin_config`, and its translation.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr, slice,
};

use super::{
    boundary::{AUTO, Versioned, catch_ffi_panic_or, parse_bool, parse_enum, to_c_enum},
    status::bobbin_status,
};
use crate::{
    config::{Config, Growth, InlinePolicy, Rejection, WakeOrder},
    error::{Error, Result, ensure, error},
    pool::Pool,
    sys::{clock, scheduling::MAX_CPU_COUNT},
    thread_settings::{DEFAULT_NAME, DEFAULT_STACK_SIZE, SignalPolicy, ThreadConfig},
};

/// A task function. It receives its input and returns its results through `arg`.
pub type bobbin_task_fn = Option<unsafe extern "C-unwind" fn(arg: *mut c_void)>;

/// Queue-first if the queue is bounded. Threads-first if not, since that queue never fills.
pub const BOBBIN_GROW_AUTO: i32 = 0;
/// Java's order: beyond `core_threads`, start a thread only when the queue is full.
pub const BOBBIN_GROW_QUEUE_FIRST: i32 = 1;
/// Use an idle worker, or else start one, or else queue the task.
pub const BOBBIN_GROW_THREADS_FIRST: i32 = 2;
const GROWTHS: [Growth; 3] = [Growth::Auto, Growth::QueueFirst, Growth::ThreadsFirst];

/// A full pool rejects the task with `BOBBIN_ERR_FULL`.
pub const BOBBIN_REJECT_ABORT: i32 = 0;
/// The submitting thread runs the task, with the same hooks and statistics.
pub const BOBBIN_REJECT_CALLER_RUNS: i32 = 1;
/// The task is accepted, and finishes with `BOBBIN_ERR_DISCARDED`.
pub const BOBBIN_REJECT_DISCARD: i32 = 2;
/// The oldest queued task of the lowest priority is discarded to release capacity. If no task of
/// the new task's priority or lower is queued, the new task is discarded.
pub const BOBBIN_REJECT_DISCARD_OLDEST: i32 = 3;
/// The submit waits for capacity. On one of the pool's workers it runs the task inline instead, and
/// on one of its timer threads it queues the task beyond `queue_capacity`.
pub const BOBBIN_REJECT_BLOCK: i32 = 4;
/// Only for `bobbin_task_options`: as `BOBBIN_REJECT_ABORT`, but not counted as a rejection. It is
/// for a caller that waits for capacity with a series of short timeouts.
pub const BOBBIN_REJECT_RETRY: i32 = 16;
/// Only for `bobbin_task_options`: queues the task even past the capacity of its pool or strand,
/// without waiting. It is for continuations of work that was already admitted.
pub const BOBBIN_REJECT_OVERFLOW: i32 = 17;

/// Wake the most recently parked worker, so that the pool shrinks at a low task rate.
pub const BOBBIN_WAKE_LIFO: i32 = 0;
/// Wake the least recently parked worker, as Java does.
pub const BOBBIN_WAKE_FIFO: i32 = 1;
const WAKE_ORDERS: [WakeOrder; 2] = [WakeOrder::Lifo, WakeOrder::Fifo];

/// A worker that waits without a timeout for a task queued in its own pool runs that task at once.
pub const BOBBIN_INLINE_EAGER: i32 = 0;
/// It does so only when every worker is waiting and no other can be started.
pub const BOBBIN_INLINE_LAST_RESORT: i32 = 1;
const INLINE_POLICIES: [InlinePolicy; 2] = [InlinePolicy::Eager, InlinePolicy::LastResort];

/// A pool's settings. Initialize it with `bobbin_config_init`, then override individual fields.
/// `bobbin_pool_reconfigure` can change the fields up to `measure_latency`. Each hook is optional.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct bobbin_config {
    /// Set by `bobbin_config_init`.
    pub size: usize,
    /// The number of workers kept while idle. Default `BOBBIN_AUTO`: the same as `max_threads`. If
    /// both are auto, the number of CPUs that the workers' affinity and the cgroup quota allow.
    pub core_threads: i32,
    /// The maximum number of workers, from 1 to 32,767. Default `BOBBIN_AUTO`: `core_threads`, and
    /// at least 1.
    pub max_threads: i32,
    /// Idle time, from a worker's last task, after which a surplus worker exits. Default 60 s.
    pub keep_alive_ns: i64,
    /// The maximum number of tasks that wait for a worker; 0 is direct hand-off. Default
    /// `BOBBIN_UNBOUNDED`. It can change only from one bound to another, and lowering it discards
    /// no task.
    pub queue_capacity: usize,
    /// How long an idle worker or a waiter may spin before it blocks; 0 never spins. Default
    /// `BOBBIN_AUTO`: briefly, and only while recent spins succeed.
    pub spin_ns: i64,
    /// 1 applies `keep_alive_ns` to core workers too, so the pool can shrink to zero. Default 0.
    pub allow_core_timeout: i32,
    /// A `BOBBIN_GROW_` value. Default `BOBBIN_GROW_AUTO`.
    pub growth: i32,
    /// A `BOBBIN_REJECT_` value. Any but the default, `BOBBIN_REJECT_ABORT`, needs a bounded queue.
    pub rejection: i32,
    /// A `BOBBIN_WAKE_` value. Default `BOBBIN_WAKE_LIFO`.
    pub wake_order: i32,
    /// 1 measures each task's queue wait and run time. Default 0.
    pub measure_latency: i32,
    /// The workers' nice value, from -20 to 19, as far as privileges allow. Default `BOBBIN_AUTO`:
    /// that of the thread that creates the pool.
    pub nice: i32,
    /// The name of the threads and the metrics; copied. A long thread name is truncated before the
    /// worker's index. Default "bobbin".
    pub name: *const c_char,
    /// Each thread's stack size in bytes, rounded up to at least 128 KiB. Default, or 0: 8 MiB.
    pub stack_size: usize,
    /// The CPUs that workers may run on; copied. A list that the kernel rejects is an error.
    /// Default NULL: the affinity of the creating thread.
    pub cpus: *const i32,
    /// The length of `cpus`.
    pub cpu_count: usize,
    /// 1 gives the threads the creating thread's signal mask at all times. By default a worker has
    /// that mask plus SIGPIPE while it runs tasks, and blocks all but fault and profiling signals
    /// while it is parked.
    pub inherit_signals: i32,
    /// Must be 0.
    pub reserved: i32,
    /// The first argument of each hook.
    pub context: *mut c_void,
    /// Starts a thread that calls `run(worker)` once and returns 0, or returns nonzero to decline.
    /// The host configures and joins such a thread; the pool's thread settings do not apply to it.
    pub thread_factory: Option<
        unsafe extern "C-unwind" fn(
            context: *mut c_void,
            run: bobbin_task_fn,
            worker: *mut c_void,
        ) -> i32,
    >,
    /// Called on each new worker, with the lowest free index. Its result is `bobbin_worker_local`.
    pub on_thread_start:
        Option<unsafe extern "C-unwind" fn(context: *mut c_void, index: i32) -> *mut c_void>,
    /// Called on each worker as it exits. The index stays in use until this returns, so a worker
    /// that starts meanwhile can get an index of `max_threads` or more.
    pub on_thread_stop:
        Option<unsafe extern "C-unwind" fn(context: *mut c_void, index: i32, local: *mut c_void)>,
    /// Called before each run of a task, on its thread.
    pub before_task: Option<
        unsafe extern "C-unwind" fn(context: *mut c_void, r#fn: bobbin_task_fn, arg: *mut c_void),
    >,
    /// Called after each run of a task, on its thread.
    pub after_task: Option<
        unsafe extern "C-unwind" fn(
            context: *mut c_void,
            r#fn: bobbin_task_fn,
            arg: *mut c_void,
            ending: bobbin_status,
        ),
    >,
    /// Called for an accepted task that will never run, or never again. This is how
    /// `bobbin_pool_shutdown_now` returns the queued tasks to the application.
    pub on_unrun: Option<
        unsafe extern "C-unwind" fn(
            context: *mut c_void,
            r#fn: bobbin_task_fn,
            arg: *mut c_void,
            ending: bobbin_status,
        ),
    >,
    /// Called instead of applying `rejection` when the pool is full. Returns the `BOBBIN_REJECT_`
    /// value to apply to this submit.
    pub on_reject: Option<
        unsafe extern "C-unwind" fn(
            context: *mut c_void,
            r#fn: bobbin_task_fn,
            arg: *mut c_void,
        ) -> i32,
    >,
    /// Called once, before `bobbin_pool_await_termination` returns. No hook runs after it, except
    /// `on_reject` or `thread_factory` inside a submit that has not returned.
    pub on_terminated: Option<unsafe extern "C-unwind" fn(context: *mut c_void)>,
    /// For an interpreter with a global lock: the task function that needs the lock. A worker holds
    /// the lock across consecutive such tasks, and releases it before any other task and before it
    /// becomes idle.
    pub host_lock_task: bobbin_task_fn,
    /// Acquires that lock, as `PyGILState_Ensure` does.
    pub host_lock_acquire: Option<unsafe extern "C-unwind" fn() -> i32>,
    /// Releases that lock; `state` is the result of `host_lock_acquire`. Not called on a thread
    /// that a task has terminated.
    pub host_lock_release: Option<unsafe extern "C-unwind" fn(state: i32)>,
    /// 1 makes the workers block all but fault and profiling signals even while they run tasks.
    /// Default 0. Not together with `inherit_signals`.
    pub block_signals: i32,
    /// A `BOBBIN_INLINE_` value. Default `BOBBIN_INLINE_EAGER`.
    pub inline_policy: i32,
}

// SAFETY: it starts with its size, its 32-bit fields come in pairs, and any bits are valid.
unsafe impl Versioned for bobbin_config {
    fn size_error(size: usize) -> Error {
        error!(
            Invalid,
            "the config's size ({}) is invalid; pass sizeof(bobbin_config) to bobbin_config_init",
            size
        )
    }
}

// SAFETY: its pointers are the host's, and are only passed back to it from other threads.
unsafe impl Send for bobbin_config {}
// SAFETY: as above.
unsafe impl Sync for bobbin_config {}

impl bobbin_config {
    pub(super) fn defaults() -> Self {
        // SAFETY: any bits are valid.
        let empty: Self = unsafe { std::mem::zeroed() };
        let (name, stack_size) = (DEFAULT_NAME.as_ptr(), DEFAULT_STACK_SIZE);
        Self { size: size_of::<Self>(), nice: AUTO, name, stack_size, ..empty }
            .with_reconfigurable(&Config::default())
    }

    /// Returns the config that the pool was created from. Its `name` and `cpus` are no longer valid.
    pub(super) fn source_of(pool: &Pool) -> Option<&Self> {
        pool.hooks.source.as_ref()?.downcast_ref()
    }

    pub(super) fn of(pool: &Pool) -> Result<Self> {
        let (name, cpus) = (pool.thread_settings.name(), pool.thread_settings.cpus());
        let cpus = if cpus.is_empty() { ptr::null() } else { cpus.as_ptr() };
        let source = *Self::source_of(pool).expect("a C handle's pool was made from a config");
        Ok(Self { size: size_of::<Self>(), name: name.as_ptr(), cpus, ..source }
            .with_reconfigurable(&pool.config()?))
    }

    fn with_reconfigurable(self, live: &Config) -> Self {
        let count = |count: Option<usize>| count.map_or(AUTO, |count| count as i32);
        Self {
            core_threads: count(live.core_threads),
            max_threads: count(live.max_threads),
            keep_alive_ns: clock::to_nanos(live.keep_alive),
            queue_capacity: live.queue_capacity.unwrap_or(usize::MAX),
            spin_ns: live.spin.map_or(AUTO.into(), clock::to_nanos),
            allow_core_timeout: live.allow_core_timeout.into(),
            growth: to_c_enum(live.growth, &GROWTHS),
            rejection: to_c_enum(live.rejection, &Rejection::ALL),
            wake_order: to_c_enum(live.wake_order, &WAKE_ORDERS),
            measure_latency: live.measure_latency.into(),
            ..self
        }
    }

    pub(super) fn parse_reconfigurable(&self) -> Result<Config> {
        macro_rules! parse_auto {
            ($field:ident) => {{
                let value = Some(i64::from(self.$field)).filter(|&value| value != AUTO.into());
                let is_valid = value.is_none_or(|value| value >= 0);
                ensure!(is_valid, concat!(stringify!($field), " ({}) is negative"), self.$field);
                value
            }};
        }
        ensure!(self.keep_alive_ns >= 0, "keep_alive_ns ({}) is negative", self.keep_alive_ns);
        Ok(Config {
            core_threads: parse_auto!(core_threads).map(|count| count as usize),
            max_threads: parse_auto!(max_threads).map(|count| count as usize),
            keep_alive: clock::to_duration(self.keep_alive_ns),
            allow_core_timeout: parse_bool!(self.allow_core_timeout, "allow_core_timeout")?,
            queue_capacity: Some(self.queue_capacity).filter(|&capacity| capacity != usize::MAX),
            growth: parse_enum!(self.growth, GROWTHS, "growth", "BOBBIN_GROW_")?,
            rejection: parse_enum!(self.rejection, Rejection::ALL, "rejection", "BOBBIN_REJECT_")?,
            wake_order: parse_enum!(self.wake_order, WAKE_ORDERS, "wake_order", "BOBBIN_WAKE_")?,
            spin: parse_auto!(spin_ns).map(clock::to_duration),
            measure_latency: parse_bool!(self.measure_latency, "measure_latency")?,
        })
    }

    pub(super) fn parse_inline_policy(&self) -> Result<InlinePolicy> {
        parse_enum!(self.inline_policy, INLINE_POLICIES, "inline_policy", "BOBBIN_INLINE_")
    }

    /// # Safety
    /// `name` and `cpus` must be null or valid.
    pub(super) unsafe fn parse_thread_config(&self) -> Result<ThreadConfig<'_>> {
        let &Self { name, cpus, cpu_count, reserved, .. } = self;
        ensure!(reserved == 0, "reserved ({}) must be 0", reserved);
        ensure!(
            cpu_count == 0 || !cpus.is_null(),
            "cpus is NULL, and cpu_count ({}) is not 0",
            cpu_count
        );
        ensure!(cpu_count <= MAX_CPU_COUNT, "cpu_count ({}) exceeds the limit of 8,192", cpu_count);
        Ok(ThreadConfig {
            // SAFETY: guaranteed by the caller.
            name: if name.is_null() { DEFAULT_NAME } else { unsafe { CStr::from_ptr(name) } },
            stack_size: self.stack_size,
            cpus: if cpu_count == 0 {
                &[]
            } else {
                // SAFETY: guaranteed by the caller.
                unsafe { slice::from_raw_parts(cpus, cpu_count) }
            },
            nice: Some(self.nice).filter(|&nice| nice != AUTO),
            signals: SignalPolicy::from_flags(
                parse_bool!(self.block_signals, "block_signals")?,
                parse_bool!(self.inherit_signals, "inherit_signals")?,
            )?,
        })
    }

    /// Rejects a change to a field that is not reconfigurable.
    ///
    /// # Safety
    /// As for [`Self::parse_thread_config`].
    pub(super) unsafe fn check_fixed_fields(&self, old: &Self) -> Result<()> {
        macro_rules! ensure_unchanged {
            ($new:expr, $old:expr, $key:expr; $($field:ident)*) => {$(
                ensure!(
                    $key(&$new.$field) == $key(&$old.$field),
                    concat!(stringify!($field), " cannot be changed once the pool exists")
                );
            )*};
        }
        use std::convert::identity;
        ensure_unchanged!(self, old, identity; stack_size nice inherit_signals block_signals inline_policy);
        // SAFETY: guaranteed by the caller.
        let (threads, old_threads) =
            unsafe { (self.parse_thread_config()?, old.parse_thread_config()?) };
        ensure_unchanged!(threads, old_threads, identity; name cpus);
        ensure_unchanged!(self, old, get_address; context thread_factory on_thread_start on_thread_stop
            before_task after_task on_unrun on_reject on_terminated host_lock_task host_lock_acquire
            host_lock_release);
        Ok(())
    }
}

/// Returns the address that a pointer field holds, whatever it points to.
fn get_address<P>(field: &P) -> usize {
    const { assert!(size_of::<P>() == size_of::<usize>()) };
    // SAFETY: the sizes match, and a pointer has no undefined bytes.
    unsafe { std::mem::transmute_copy(field) }
}

/// Fills `config` with the defaults. `size` is `sizeof *config`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_config_init(config: *mut bobbin_config, size: usize) {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or((), || unsafe { bobbin_config::defaults().initialize(config, size) })
}
