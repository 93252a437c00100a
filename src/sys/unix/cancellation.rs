//! Deferring `pthread_cancel`, whose forced unwind would skip the pool's accounting.

use std::ffi::c_int;

/// The libc crate has no binding for this on Linux.
const PTHREAD_CANCEL_DISABLE: c_int = cfg_select! {
    target_os = "linux" => 1,
    _ => libc::PTHREAD_CANCEL_DISABLE,
};

unsafe extern "C" {
    // The libc crate has no binding for this on Linux.
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Runs `work` with thread cancellation disabled. Wraps each cancellation point in the library, and
/// any user code that a library call runs inline.
#[inline]
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    let mut previous = 0;
    // SAFETY: changes only this thread's own state, through a valid pointer.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous) };
    let result = work();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(previous, &mut previous) };
    result
}
