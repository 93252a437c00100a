//! The fiber-local storage index whose callback detects that a task called `ExitThread`. Unlike a
//! TLS callback, it runs without the loader lock, so the task's own callbacks can run in it.
//!
//! The module holds a reference until it is unloaded. Otherwise the last pool could free the index
//! from within the callback, for which `FlsFree` waits.

use std::{
    ffi::c_void,
    ptr,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::*},
};

use windows_sys::Win32::System::{
    SystemServices::{DLL_PROCESS_ATTACH, DLL_PROCESS_DETACH},
    Threading::{FLS_OUT_OF_INDEXES, FlsAlloc, FlsFree, FlsGetValue, FlsSetValue},
};

use super::loader;

static INDEX: AtomicU32 = AtomicU32::new(FLS_OUT_OF_INDEXES);
static REFERENCE_COUNT: AtomicUsize = AtomicUsize::new(1);

/// The first field of whatever is registered with the key. It is called with its own address.
pub type ExitHandler = unsafe extern "C-unwind" fn(*mut c_void);

/// A TLS callback, which unlike `DllMain` also works in the static library.
#[used]
#[unsafe(link_section = ".CRT$XLY")]
static MODULE_CALLBACK: extern "system" fn(*mut c_void, u32, *mut c_void) = on_module_event;

extern "system" fn on_module_event(_module: *mut c_void, reason: u32, _reserved: *mut c_void) {
    match reason {
        DLL_PROCESS_ATTACH => loader::pin_shared_library(),
        DLL_PROCESS_DETACH => drop(ExitKey(())),
        _ => {}
    }
}

unsafe extern "system" fn on_thread_exit(handler: *const c_void) {
    // SAFETY: the contract of `ExitKey::replace`. The value is cleared first, so that the handler
    // is not called again if it exits the thread too.
    unsafe {
        FlsSetValue(INDEX.load(Relaxed), ptr::null());
        (*handler.cast::<ExitHandler>())(handler.cast_mut());
    }
}

/// A counted reference to the index.
pub struct ExitKey(());

impl ExitKey {
    /// Returns `None` if the process has no index left.
    pub fn acquire() -> Option<Self> {
        // Makes the linker keep the callback.
        std::hint::black_box(&MODULE_CALLBACK);
        if INDEX.load(Acquire) == FLS_OUT_OF_INDEXES {
            // SAFETY: only `replace` gives the index a value.
            let index = unsafe { FlsAlloc(Some(on_thread_exit)) };
            if index == FLS_OUT_OF_INDEXES {
                return None;
            }
            if INDEX.compare_exchange(FLS_OUT_OF_INDEXES, index, AcqRel, Acquire).is_err() {
                // SAFETY: no other thread has seen this index.
                unsafe { FlsFree(index) };
            }
        }
        REFERENCE_COUNT.fetch_add(1, Relaxed);
        Some(Self(()))
    }

    /// Registers `handler` for this thread, and returns the previous one.
    ///
    /// # Safety
    /// `handler` must be null, or valid to call until it is replaced.
    pub(in crate::sys) unsafe fn replace(&self, handler: *mut ExitHandler) -> *mut ExitHandler {
        let index = INDEX.load(Relaxed);
        // A thread's first value may be allocated. If that fails, an exit goes undetected.
        // SAFETY: this reference keeps the index allocated.
        unsafe {
            let previous = FlsGetValue(index);
            FlsSetValue(index, handler.cast());
            previous.cast()
        }
    }
}

impl Drop for ExitKey {
    fn drop(&mut self) {
        if REFERENCE_COUNT.fetch_sub(1, AcqRel) == 1 && !loader::is_process_exiting() {
            // SAFETY: that was the last reference, so no thread has a value. An index that was
            // never allocated is rejected.
            unsafe { FlsFree(INDEX.swap(FLS_OUT_OF_INDEXES, AcqRel)) };
        }
    }
}
