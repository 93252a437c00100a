//! Calls from inside a task.

use std::{ffi::c_void, ptr};

use super::{
    boundary::{catch_ffi_panic, catch_ffi_panic_or},
    config::bobbin_config,
    status::bobbin_status,
};
use crate::{current, pool, sys::clock, task::context};

/// Returns 1 if this task was cancelled with an interrupt, is past its deadline, or belongs to a
/// pool on which `bobbin_pool_shutdown_now` was called; otherwise 0. A task that has observed 1
/// finishes with `BOBBIN_ERR_INTERRUPTED`, unless it fails. An interrupt aborts no system call, and
/// no wait other than `bobbin_sleep`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_interrupted() -> i32 {
    catch_ffi_panic_or(0, || Ok(current::interrupted().into()))
}

/// Sleeps for `duration_ns`. Returns `BOBBIN_ERR_INTERRUPTED` as soon as `bobbin_interrupted` would
/// return 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_sleep(duration_ns: i64) -> bobbin_status {
    catch_ffi_panic(|| current::sleep(clock::to_duration(duration_ns)))
}

/// Makes this task finish with `BOBBIN_ERR_FAILED` when it returns, and stores `code` for its
/// future. Does nothing outside a task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_task_fail(code: i32) {
    catch_ffi_panic_or((), || {
        current::fail(code);
        Ok(())
    })
}

/// Returns this worker's index, or -1 unless this thread is a worker of this task's pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_worker_index() -> i32 {
    catch_ffi_panic_or(-1, || Ok(current::worker_index().map_or(-1, |index| index as i32)))
}

/// Returns the result of `on_thread_start` on this worker, or NULL if `bobbin_worker_index` is -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_worker_local() -> *mut c_void {
    catch_ffi_panic_or(ptr::null_mut(), || {
        Ok(context::with_current(|context| {
            pool::current::get_worker(context)
                .map_or(ptr::null_mut(), |worker| worker.user_data().0)
        }))
    })
}

/// Returns the `context` of the pool whose task, hook or callback is running; otherwise NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_task_context() -> *mut c_void {
    catch_ffi_panic_or(ptr::null_mut(), || {
        Ok(context::with_current(|context| {
            pool::current::get_pool(context)
                .and_then(bobbin_config::source_of)
                .map_or(ptr::null_mut(), |config| config.context)
        }))
    })
}
