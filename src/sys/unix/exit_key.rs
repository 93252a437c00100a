//! The pthread key whose destructor detects that a task called `pthread_exit`.
//!
//! All pools share one key, which exists only while a pool does, so that a plugin that links the
//! library statically leaves nothing behind when it is unloaded.

use std::{
    ffi::{c_int, c_void},
    ptr,
    sync::atomic::{AtomicU64, Ordering::*},
};

/// The reference count in the high half and the key in the low half. A lock could be left held by
/// a fork.
static SHARED_KEY: AtomicU64 = AtomicU64::new(0);
const ONE_REFERENCE: u64 = 1 << 32;

/// The first field of whatever is registered with the key. It is called with its own address.
pub type ExitHandler = unsafe extern "C-unwind" fn(*mut c_void);

unsafe extern "C" {
    // The libc crate's binding does not let the destructor unwind.
    fn pthread_key_create(key: *mut libc::pthread_key_t, destructor: ExitHandler) -> c_int;
}

/// The handler may exit the thread again, as CPython does during finalization. POSIX leaves that
/// undefined; glibc has already cleared this key, and continues with the others.
unsafe extern "C-unwind" fn on_thread_exit(handler: *mut c_void) {
    // SAFETY: the contract of `ExitKey::replace`.
    unsafe { (*handler.cast::<ExitHandler>())(handler) }
}

/// A counted reference to the key.
pub struct ExitKey(libc::pthread_key_t);

impl ExitKey {
    /// Returns `None` if the process has no pthread key left.
    pub fn acquire() -> Option<Self> {
        loop {
            let add_reference = |word| (word >= ONE_REFERENCE).then_some(word + ONE_REFERENCE);
            let unreferenced = match SHARED_KEY.try_update(AcqRel, Acquire, add_reference) {
                Ok(word) => return Some(Self(word as libc::pthread_key_t)),
                Err(word) => word,
            };
            let mut key = 0;
            // SAFETY: `key` is writable, and only `replace` gives the key a value.
            if unsafe { pthread_key_create(&mut key, on_thread_exit) } != 0 {
                return None;
            }
            let referenced = ONE_REFERENCE | key as u64;
            if SHARED_KEY.compare_exchange(unreferenced, referenced, AcqRel, Acquire).is_ok() {
                return Some(Self(key));
            }
            // SAFETY: no other thread has seen this key.
            unsafe { libc::pthread_key_delete(key) };
        }
    }

    /// Registers `handler` for this thread, and returns the previous one.
    ///
    /// # Safety
    /// `handler` must be null, or valid to call until it is replaced.
    pub(in crate::sys) unsafe fn replace(&self, handler: *mut ExitHandler) -> *mut ExitHandler {
        if cfg!(loom) {
            // All of loom's threads share one pthread.
            return ptr::null_mut();
        }
        // Past the first 32 keys glibc allocates here. If that fails, an exit goes undetected.
        // SAFETY: this reference keeps the key alive.
        unsafe {
            let previous = libc::pthread_getspecific(self.0);
            libc::pthread_setspecific(self.0, handler.cast());
            previous.cast()
        }
    }
}

impl Drop for ExitKey {
    fn drop(&mut self) {
        if SHARED_KEY.fetch_sub(ONE_REFERENCE, AcqRel) < 2 * ONE_REFERENCE {
            // SAFETY: that was the last reference, and the next `acquire` creates a new key.
            unsafe { libc::pthread_key_delete(self.0) };
        }
    }
}
