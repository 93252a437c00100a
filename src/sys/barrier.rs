//! An asymmetric fence: a [`light`] one on a hot path pairs with a [`heavy`] one on a rare path, as
//! two `SeqCst` fences would. The heavy one makes the kernel fence every running thread.

use std::sync::atomic::{AtomicU8, Ordering::*};

use super::os;

const UNREGISTERED: u8 = 0;
const AVAILABLE: u8 = 1;
const UNAVAILABLE: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(UNREGISTERED);

/// Returns whether [`light`] may be relied on.
#[inline]
pub fn is_available() -> bool {
    cfg!(loom) || STATE.load(Acquire) == AVAILABLE
}

/// Asks the kernel for the heavy fence, once per process. That can take several milliseconds.
#[cold]
pub fn register() {
    if STATE.compare_exchange(UNREGISTERED, UNAVAILABLE, Relaxed, Relaxed).is_ok()
        && os::barrier::register()
    {
        STATE.store(AVAILABLE, Release);
    }
}

/// Calls [`register`] if that is known to return at once.
pub fn register_if_cheap() {
    if !cfg!(loom) && os::barrier::is_registration_cheap() {
        register();
    }
}

#[inline]
pub fn light() {
    cfg_select! {
        loom => loom::sync::atomic::fence(SeqCst),
        _ => std::sync::atomic::compiler_fence(SeqCst),
    }
}

/// Returns false if the kernel refuses, as a sandbox that was installed after [`register`] may.
pub fn heavy() -> bool {
    cfg_select! {
        loom => { light(); true }
        _ => os::barrier::fence_all_threads() || {
            STATE.store(UNAVAILABLE, Relaxed);
            false
        }
    }
}
