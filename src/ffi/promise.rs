//! Promises.

use std::ptr;

use super::{
    boundary::{Out, catch_ffi_panic, catch_ffi_panic_or, null_error},
    future::{bobbin_future, borrow_all},
    status::bobbin_status,
};
use crate::{
    error::{Ending, Result, error},
    promise,
    task::{Phase, TaskHeader, TaskRef},
};

/// The handle that completes a future which has no task.
pub struct bobbin_promise {
    _opaque: [u8; 0],
}

/// Creates a pending promise and its future. Each must be freed, in either order. The future's
/// `arg` is NULL, and `bobbin_future_cancel` finishes it if it is still pending.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_promise_new(
    promise: *mut *mut bobbin_promise,
    future: *mut *mut bobbin_future,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { export_promise(promise, future, || promise::create(&[])) })
}

/// As `bobbin_promise_new`, for a promise that the caller completes once some or all of the `count`
/// `futures` have finished. They do not complete it, but a worker that waits for it, or for a task
/// that depends on it, can run them as a last resort. The array is read only during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_promise_new_with_inputs(
    futures: *const *mut bobbin_future,
    count: usize,
    promise: *mut *mut bobbin_promise,
    future: *mut *mut bobbin_future,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        export_promise(promise, future, || {
            promise::create(borrow_all(futures, count)?)
                .inspect(|created| created.state.mark_needs_any_input())
        })
    })
}

/// Stores both handles of the promise that `create` returns, or null after an error.
///
/// # Safety
/// `promise` and `future` must each be null or writable.
unsafe fn export_promise(
    promise: *mut *mut bobbin_promise,
    future: *mut *mut bobbin_future,
    create: impl FnOnce() -> Result<TaskRef>,
) -> Result<()> {
    // SAFETY: guaranteed by the caller.
    unsafe {
        Out::optional(promise).set(ptr::null_mut());
        Out::optional(future).set(ptr::null_mut());
        let promise = Out::required(promise, null_error!("promise"))?;
        let future = Out::required(future, null_error!("future"))?;
        let header = create()?;
        future.set(header.clone().into_raw().cast());
        promise.set(header.into_raw().cast());
    }
    Ok(())
}

/// Finishes the future with `ending`, which must be a final status, and with `code` as the result of
/// `bobbin_future_code`. Its callbacks run on this thread; when completions nest through callbacks,
/// they may run after the calling callback has returned. Returns `BOBBIN_ERR_STARTED` if the future
/// has already been completed or cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_promise_complete(
    promise: *mut bobbin_promise,
    ending: bobbin_status,
    code: i32,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`; a promise is a reference from `TaskRef::into_raw`.
    catch_ffi_panic(|| unsafe {
        let promise = promise.cast::<TaskHeader>().as_ref().ok_or(null_error!("promise"))?;
        let invalid = error!(Invalid, "ending ({}) is not a task's final status", ending);
        promise::complete(promise, Ending::from_status(ending).ok_or(invalid)?, code, || {})
    })
}

/// Frees the handle. If the future is still pending, it finishes with `BOBBIN_ERR_CANCELLED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_promise_free(promise: *mut bobbin_promise) {
    // SAFETY: as in `bobbin_promise_complete`.
    catch_ffi_panic_or((), || unsafe {
        let header = promise.cast::<TaskHeader>();
        if header.as_ref().is_some_and(|header| !header.generation.has_forked()) {
            let promise = TaskRef::from_raw(header);
            if promise.state.phase() == Phase::Waiting {
                let _ = promise::cancel(&promise);
            }
        }
        Ok(())
    })
}
