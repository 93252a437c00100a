//! Starting a pthread.

use std::{
    ffi::{c_int, c_void},
    mem::MaybeUninit,
    ptr,
};

use super::run_raw;

unsafe extern "C" {
    // The libc crate's binding does not let the start routine unwind.
    fn pthread_create(
        thread: *mut libc::pthread_t,
        attributes: *const libc::pthread_attr_t,
        start: unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> c_int;
}

/// Starts a joinable thread that passes `runnable` to [`run_raw`]. Returns false if the system refuses.
///
/// # Safety
/// As for [`run_raw`].
pub unsafe fn spawn(runnable: *mut c_void, stack_size: usize) -> bool {
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let attributes = attributes.as_mut_ptr();
    // SAFETY: the attributes are initialized before use and destroyed after.
    unsafe {
        libc::pthread_attr_init(attributes);
        let is_started = libc::pthread_attr_setstacksize(attributes, stack_size) == 0
            && pthread_create(thread.as_mut_ptr(), attributes, start_routine, runnable) == 0;
        libc::pthread_attr_destroy(attributes);
        is_started
    }
}

unsafe extern "C-unwind" fn start_routine(runnable: *mut c_void) -> *mut c_void {
    // SAFETY: `spawn` passes its runnable, once.
    unsafe { run_raw(runnable) };
    ptr::null_mut()
}
