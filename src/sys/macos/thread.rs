//! The calling thread's name, identifier, stack and exit.

use std::ffi::{c_long, c_void};

use super::exit_key::{ExitHandler, ExitKey};

/// `MAXTHREADNAMESIZE`, less the NUL.
pub const MAX_NAME_LEN: usize = 63;

/// `name` is padded with NULs.
pub fn set_name(name: &[u8; MAX_NAME_LEN + 1]) {
    // SAFETY: the name ends in a NUL.
    unsafe { libc::pthread_setname_np(name.as_ptr().cast()) };
}

/// Returns the kernel's identifier for this thread, as `lldb` shows it.
pub fn current_id() -> u64 {
    let mut id = 0;
    // SAFETY: `id` is writable.
    unsafe { libc::pthread_threadid_np(libc::pthread_self(), &mut id) };
    id
}

/// Returns the range of addresses of this thread's stack.
pub fn get_stack_bounds() -> (usize, usize) {
    // SAFETY: the calling thread is valid.
    unsafe {
        let end = libc::pthread_get_stackaddr_np(libc::pthread_self()).addr();
        (end - libc::pthread_get_stacksize_np(libc::pthread_self()), end)
    }
}

/// The public prefix of a `pthread_t`, which the `pthread_cleanup_push` macro uses.
#[repr(C)]
struct ThreadHeader {
    signature: c_long,
    cleanup_stack: *mut CleanupRecord,
}

/// `struct __darwin_pthread_handler_rec`.
#[repr(C)]
struct CleanupRecord {
    routine: ExitHandler,
    argument: *mut c_void,
    next: *mut CleanupRecord,
}

fn get_thread_header() -> *mut ThreadHeader {
    // SAFETY: always succeeds.
    std::ptr::with_exposed_provenance_mut(unsafe { libc::pthread_self() })
}

/// Runs `work`, and calls `handler` if `work` exits the thread.
///
/// It is a cleanup handler, because a key's destructor could run after the one that frees the
/// thread-local variables, which the handler reads.
///
/// # Safety
/// `handler` must be valid to call until `work` returns.
pub unsafe fn run_with_exit_handler(
    _key: *const ExitKey,
    handler: *mut ExitHandler,
    work: impl FnOnce(),
) {
    let thread = get_thread_header();
    // SAFETY: only this thread uses its cleanup stack. `pthread_exit` does not unwind, so the record
    // is still in this frame when it is read.
    unsafe {
        let next = (*thread).cleanup_stack;
        let mut record = CleanupRecord { routine: on_thread_exit, argument: handler.cast(), next };
        (*thread).cleanup_stack = &raw mut record;
        work();
        (*thread).cleanup_stack = next;
    }
}

/// Pops its own record first, so that it is not called again if the handler exits the thread too.
unsafe extern "C-unwind" fn on_thread_exit(handler: *mut c_void) {
    let thread = get_thread_header();
    // SAFETY: `pthread_exit` calls the record on top, whose handler is still valid.
    unsafe {
        (*thread).cleanup_stack = (*(*thread).cleanup_stack).next;
        (*handler.cast::<ExitHandler>())(handler);
    }
}
