//! Detecting a thread's exit through the destructor of an `ExitKey`.

use crate::sys::exit_key::{ExitHandler, ExitKey};

/// Runs `work`, and calls `handler` if `work` exits the thread.
///
/// # Safety
/// `key` must be valid, and `handler` valid to call, until `work` returns.
#[inline]
pub unsafe fn run_with_exit_handler(
    key: *const ExitKey,
    handler: *mut ExitHandler,
    work: impl FnOnce(),
) {
    // SAFETY: guaranteed by the caller.
    unsafe {
        let outer_handler = (*key).replace(handler);
        work();
        (*key).replace(outer_handler);
    }
}
