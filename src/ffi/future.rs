//! One task's future.

use std::{ffi::c_void, ptr, slice};

use super::{
    boundary::{Out, catch_ffi_panic, catch_ffi_panic_or, null_error, parse_bool},
    status::bobbin_status,
};
use crate::{
    error::{Ending, Result, ensure, error},
    future,
    sys::clock::Deadline,
    task::{TaskHeader, TaskRef},
};

/// A handle to one task. It may be freed before the task finishes, and may outlive its pool.
pub struct bobbin_future {
    _opaque: [u8; 0],
}

/// # Safety
/// `future` must be null, or come from `TaskRef::into_raw` and stay alive for `'a`.
#[inline]
unsafe fn borrow<'a>(future: *mut bobbin_future) -> Result<&'a TaskHeader> {
    // SAFETY: guaranteed by the caller.
    let task = unsafe { future.cast::<TaskHeader>().as_ref() }.ok_or(null_error!("future"))?;
    task.generation.check().map(|()| task)
}

/// Returns the task's final status once its function and callbacks have returned, or
/// `BOBBIN_ERR_TIMEOUT`. A worker of the same pool that waits with `BOBBIN_FOREVER` runs the task
/// itself if it is still queued, subject to `inline_policy`. Such waits nest up to 1,024 deep, or
/// until a quarter of the stack is left; beyond that limit, the wait blocks while another worker
/// can make progress. If none can, or for the caller's own future, it returns `BOBBIN_ERR_DEADLOCK`
/// and the task has not finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_wait(
    future: *mut bobbin_future,
    timeout_ns: i64,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        future::wait(borrow(future)?, Deadline::after(timeout_ns))?.into_result()
    })
}

/// Waits until any of `count` futures, of any pools, has finished. Stores its index in `index` and
/// returns its final status; after any other result, `index` is `count`. A worker runs one of the
/// tasks itself only if no other worker ever could.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_wait_any(
    futures: *const *mut bobbin_future,
    count: usize,
    timeout_ns: i64,
    index: *mut usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let index = Out::required(index, null_error!("index"))?;
        index.set(count);
        let tasks = borrow_all(futures, count)?;
        let (finished_index, ending) = future::wait_any(tasks, Deadline::after(timeout_ns))?;
        index.set(finished_index);
        ending.into_result()
    })
}

/// Has `callback(arg, ending)` called once, when the future's final status and result are readable:
/// on the thread that finishes the task, or before this returns if it has finished. Waiters do not
/// wait for it, and the handle may be freed meanwhile. `callback` must return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_add_callback(
    future: *mut bobbin_future,
    callback: Option<unsafe extern "C" fn(arg: *mut c_void, ending: bobbin_status)>,
    arg: *mut c_void,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        future::add_callback(borrow(future)?, bind_callback(callback, arg)?).map(drop)
    })
}

/// As `bobbin_future_add_callback`, for the first of `count` futures to finish. The others then keep
/// nothing of this call. After an error, `callback` is never called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_add_any_callback(
    futures: *const *mut bobbin_future,
    count: usize,
    callback: Option<unsafe extern "C" fn(arg: *mut c_void, ending: bobbin_status)>,
    arg: *mut c_void,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let tasks = borrow_all(futures, count)?;
        let callback = bind_callback(callback, arg)?;
        ensure!(count > 0, "count ({}) must be at least 1", count);
        future::add_first_callback(tasks, |_| true, move |_, ending| callback(ending))
    })
}

/// Returns a closure that passes `arg` and a final status to `callback`.
///
/// # Safety
/// That call must be sound on whichever thread calls the closure.
unsafe fn bind_callback(
    callback: Option<unsafe extern "C" fn(*mut c_void, bobbin_status)>,
    arg: *mut c_void,
) -> Result<impl Fn(Ending) + Send + Sync> {
    let (callback, address) = (callback.ok_or(null_error!("callback"))?, arg.expose_provenance());
    // SAFETY: guaranteed by the caller.
    Ok(move |ending: Ending| unsafe {
        callback(ptr::with_exposed_provenance_mut(address), ending.to_status());
    })
}

/// # Safety
/// `futures` must be null or have `count` elements, each as for [`borrow`].
pub(super) unsafe fn borrow_all<'a>(
    futures: *const *mut bobbin_future,
    count: usize,
) -> Result<&'a [&'a TaskHeader]> {
    ensure!(!futures.is_null(), "futures is NULL");
    ensure!(
        count <= isize::MAX as usize / size_of::<usize>(),
        "count ({}) exceeds any array",
        count
    );
    // SAFETY: guaranteed by the caller.
    unsafe { borrow_futures(futures, count) }
        .map_err(|index| error!(Invalid, "futures has NULL at an index ({})", index))
}

/// Returns the tasks of `futures`, or the index of the first that is NULL.
///
/// # Safety
/// `futures` must have `count` elements, each as for [`borrow`].
#[inline]
pub(super) unsafe fn borrow_futures<'a>(
    futures: *const *mut bobbin_future,
    count: usize,
) -> std::result::Result<&'a [&'a TaskHeader], usize> {
    // SAFETY: guaranteed by the caller; a future that is not null is a reference to a header.
    unsafe {
        let null_index =
            slice::from_raw_parts(futures, count).iter().position(|future| future.is_null());
        null_index.map_or_else(|| Ok(slice::from_raw_parts(futures.cast(), count)), Err)
    }
}

/// Finishes a task that has not started with `BOBBIN_ERR_CANCELLED`, on this thread, and releases
/// its capacity. Otherwise returns `BOBBIN_ERR_STARTED`: a running task is interrupted if
/// `interrupt` is 1, and a periodic one does not run again. When cancels nest through callbacks,
/// the task's own callbacks may run after the calling callback has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_cancel(
    future: *mut bobbin_future,
    interrupt: i32,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        future::cancel(borrow(future)?, parse_bool!(interrupt, "interrupt")?)
    })
}

/// Returns the code that the task passed to `bobbin_task_fail`, once it has finished; otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_code(future: *mut bobbin_future) -> i32 {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or(0, || unsafe { borrow(future).map(TaskHeader::failure_code) })
}

/// Returns the task's `arg`. If that is a copy, it is valid until the future is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_arg(future: *mut bobbin_future) -> *mut c_void {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or(ptr::null_mut(), || unsafe { borrow(future).map(TaskHeader::arg) })
}

/// Frees the handle. It neither waits for the task nor cancels it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_future_free(future: *mut bobbin_future) {
    // SAFETY: the contract in `bobbin.h`; a future is a reference from `TaskRef::into_raw`.
    catch_ffi_panic_or((), || unsafe {
        if borrow(future).is_ok() {
            drop(TaskRef::from_raw(future.cast()));
        }
        Ok(())
    })
}
