//! Monitoring: statistics, the worker listing, latency, metrics and traces.

use std::{
    ffi::{CStr, c_char},
    mem, ptr,
};

use super::{
    boundary::{Out, TextBuffer, Versioned, borrow, catch_ffi_panic, null_error, share},
    config::bobbin_task_fn,
    pool::bobbin_pool,
    status::bobbin_status,
};
use crate::{
    error::{Error, Result, ensure, error},
    pool::{
        WorkerInfo,
        monitor::{self, Stats},
    },
    prometheus,
    scheduler::lifecycle::RunState,
    sys::clock,
    trace_file,
};

/// Accepts tasks.
pub const BOBBIN_STATE_RUNNING: i32 = 0;
/// Rejects new tasks, and runs those that are queued.
pub const BOBBIN_STATE_SHUTDOWN: i32 = 1;
/// Rejects new tasks, cancels those that are queued, and interrupts those that are running.
pub const BOBBIN_STATE_STOP: i32 = 2;
/// Has no task or thread left, and is in `on_terminated`.
pub const BOBBIN_STATE_TIDYING: i32 = 3;
/// Has terminated.
pub const BOBBIN_STATE_TERMINATED: i32 = 4;

/// A pool's statistics. They are exact while the pool is quiescent, and then `submitted` is the sum
/// of the six final status counts, `queued`, `scheduled` and `active`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct bobbin_stats {
    /// The size that was passed to `bobbin_pool_stats`.
    pub size: usize,
    /// A `BOBBIN_STATE_` value. States only advance.
    pub state: i32,
    /// The effective core size, never `BOBBIN_AUTO`.
    pub core_threads: i32,
    /// The effective maximum size, never `BOBBIN_AUTO`.
    pub max_threads: i32,
    /// The current number of workers. Timer threads are not counted.
    pub threads: i32,
    /// Tasks in progress, including caller-run and nested ones.
    pub active: i32,
    /// The peak number of workers.
    pub largest: i32,
    /// Tasks waiting for a worker.
    pub queued: usize,
    /// Tasks that are not yet due, or that wait for dependencies or in a strand.
    pub scheduled: usize,
    /// The total number of workers started.
    pub threads_started: u64,
    /// Tasks accepted.
    pub submitted: u64,
    /// Submits rejected with `BOBBIN_ERR_FULL`, `BOBBIN_ERR_SHUTDOWN` or `BOBBIN_ERR_THREAD`.
    pub rejected: u64,
    /// Tasks that finished with `BOBBIN_OK`.
    pub completed: u64,
    /// Tasks that finished with `BOBBIN_ERR_FAILED`.
    pub failed: u64,
    /// Tasks that finished with `BOBBIN_ERR_INTERRUPTED`.
    pub interrupted: u64,
    /// Tasks that finished with `BOBBIN_ERR_CANCELLED`.
    pub cancelled: u64,
    /// Tasks that finished with `BOBBIN_ERR_DISCARDED`.
    pub discarded: u64,
    /// Tasks that finished with `BOBBIN_ERR_EXPIRED`.
    pub expired: u64,
}

// SAFETY: it starts with its size, its 32-bit fields come in pairs, and any bits are valid.
unsafe impl Versioned for bobbin_stats {
    fn size_error(size: usize) -> Error {
        error!(Invalid, "size ({}) is invalid; pass sizeof(bobbin_stats)", size)
    }
}

impl From<Stats> for bobbin_stats {
    fn from(stats: Stats) -> Self {
        let count = |count| i32::try_from(count).unwrap_or(i32::MAX);
        Self {
            size: size_of::<Self>(),
            state: match stats.state {
                RunState::Running => BOBBIN_STATE_RUNNING,
                RunState::Shutdown => BOBBIN_STATE_SHUTDOWN,
                RunState::Stop => BOBBIN_STATE_STOP,
                RunState::Tidying => BOBBIN_STATE_TIDYING,
                RunState::Terminated => BOBBIN_STATE_TERMINATED,
            },
            core_threads: count(stats.core_threads),
            max_threads: count(stats.max_threads),
            threads: count(stats.threads),
            active: count(stats.active),
            largest: count(stats.largest),
            queued: stats.queued,
            scheduled: stats.scheduled,
            threads_started: stats.threads_started,
            submitted: stats.submitted,
            rejected: stats.rejected,
            completed: stats.completed,
            failed: stats.failed,
            interrupted: stats.interrupted,
            cancelled: stats.cancelled,
            discarded: stats.discarded,
            expired: stats.expired,
        }
    }
}

/// A snapshot of one worker.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct bobbin_worker_info {
    /// The size that was passed to `bobbin_pool_workers`.
    pub size: usize,
    /// What `bobbin_worker_index` returns on this worker.
    pub index: i32,
    /// The kernel's identifier for the thread, as top and gdb show it; 0 until it has run.
    pub thread_id: i32,
    /// The number of tasks that it has run to a final status.
    pub completed: u64,
    /// Its task, the outermost if they nest; NULL while it has none.
    pub r#fn: bobbin_task_fn,
    /// That task's label, or NULL.
    pub label: *const c_char,
    /// How long that task has run; -1 without a task or without `measure_latency`.
    pub age_ns: i64,
}

// SAFETY: it starts with its size, its 32-bit fields come in pairs, and any bits are valid.
unsafe impl Versioned for bobbin_worker_info {
    fn size_error(size: usize) -> Error {
        error!(Invalid, "size ({}) is invalid; pass sizeof(bobbin_worker_info)", size)
    }
}

impl From<&WorkerInfo> for bobbin_worker_info {
    fn from(worker: &WorkerInfo) -> Self {
        let function = ptr::with_exposed_provenance(worker.function.unwrap_or(0));
        Self {
            size: size_of::<Self>(),
            index: worker.index as i32,
            thread_id: worker.thread_id as i32,
            completed: worker.completed,
            // SAFETY: it is null, or the address of a task's function.
            r#fn: unsafe { mem::transmute::<*const (), bobbin_task_fn>(function) },
            label: worker.label.as_ptr(),
            age_ns: worker.age.map_or(-1, clock::to_nanos),
        }
    }
}

/// Stores the pool's statistics. `size` is `sizeof *out`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_stats(
    pool: *mut bobbin_pool,
    out: *mut bobbin_stats,
    size: usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        bobbin_stats::from(monitor::get_stats(&*borrow(pool)?)?).fill(out, size)
    })
}

/// Lists up to `capacity` workers in order of index, and stores the total number, which may be
/// greater, in `count`. `size` is `sizeof *out`. With a capacity of 0, `out` is optional. It waits
/// for no task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_workers(
    pool: *mut bobbin_pool,
    out: *mut bobbin_worker_info,
    size: usize,
    capacity: usize,
    count: *mut usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let count = Out::required(count, null_error!("count"))?;
        count.set(0);
        let workers = monitor::list_workers(&*borrow(pool)?)?;
        bobbin_worker_info::check_size(size)?;
        ensure!(capacity == 0 || !out.is_null(), "out is NULL");
        count.set(workers.len());
        let mut listed = workers.iter().take(capacity).enumerate();
        listed.try_for_each(|(index, worker)| {
            bobbin_worker_info::from(worker).fill(out.byte_add(index * size), size)
        })
    })
}

/// Stores a quantile of the queue wait and of the run time of all measured tasks, to within 5%; 0.5
/// is the median. Both are 0 until a task has been measured. Requires `measure_latency`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_latency(
    pool: *mut bobbin_pool,
    quantile: f64,
    wait_ns: *mut i64,
    run_ns: *mut i64,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let pool = borrow(pool)?;
        let (wait_ns, run_ns) = (
            Out::required(wait_ns, null_error!("wait_ns"))?,
            Out::required(run_ns, null_error!("run_ns"))?,
        );
        let (wait, run) = monitor::get_latency_quantile(&pool, quantile)?;
        wait_ns.set(clock::to_nanos(wait));
        run_ns.set(clock::to_nanos(run));
        Ok(())
    })
}

/// Writes the pool's statistics in the Prometheus text format, and stores in `needed` the size of
/// that text with its NUL. If `size` is less, returns `BOBBIN_ERR_FULL` and writes an empty string;
/// the text can grow between calls. With a size of 0, `buffer` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_metrics(
    pool: *mut bobbin_pool,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { write_metrics(&raw const pool, 1, buffer, size, needed) })
}

/// As `bobbin_pool_metrics`, for `count` pools in one exposition. Pools that have the same name are
/// distinguished by a `pool_id` label. With a count of 0, `pools` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_format_metrics(
    pools: *const *mut bobbin_pool,
    count: usize,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { write_metrics(pools, count, buffer, size, needed) })
}

/// # Safety
/// As for `bobbin_format_metrics`.
unsafe fn write_metrics(
    pools: *const *mut bobbin_pool,
    count: usize,
    buffer: *mut c_char,
    size: usize,
    needed: *mut usize,
) -> Result<()> {
    // SAFETY: guaranteed by the caller.
    unsafe {
        let needed = Out::required(needed, null_error!("needed"))?;
        needed.set(0);
        ensure!(count == 0 || !pools.is_null(), "pools is NULL");
        ensure!(size == 0 || !buffer.is_null(), "buffer is NULL");
        let mut text = TextBuffer::new(buffer, size);
        prometheus::write_metrics((0..count).map(|index| share(*pools.add(index))), &mut text)?;
        let needed_size = text.text_len() + 1;
        needed.set(needed_size);
        text.terminate_at(if needed_size <= size { text.text_len() } else { 0 });
        (needed_size <= size)
            .ok_or(error!(Full, "size ({}) is less than needed ({})", size, needed_size))
    }
}

/// Starts to record a timeline of the pool's tasks. Each task run and each dependency is one event.
/// Those after the first `max_event_count` are dropped, and counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_start_trace(
    pool: *mut bobbin_pool,
    max_event_count: usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { borrow(pool)?.start_trace(max_event_count) })
}

/// Stops the trace, and writes it to `path` as Chrome Trace Event JSON, which Perfetto opens. If the
/// file cannot be written, returns `BOBBIN_ERR_INVALID` and keeps the events for another call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_pool_write_trace(
    pool: *mut bobbin_pool,
    path: *const c_char,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let pool = share(pool)?;
        ensure!(!path.is_null(), "path is NULL");
        trace_file::write_trace(&pool, CStr::from_ptr(path))
    })
}
