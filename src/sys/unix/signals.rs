//! Signal masks.

use std::{cell::Cell, mem, ptr};

pub const HAS_MASKS: bool = true;

/// Faults and profiling, which target one specific thread and so are never blocked.
const THREAD_DIRECTED: [i32; 8] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGABRT,
    libc::SIGPROF,
];

thread_local! {
    /// On the library's own threads, the mask of the thread that created the pool.
    static CREATOR_MASK: Cell<Option<SignalMask>> = const { Cell::new(None) };
}

/// A set of blocked signals.
#[derive(Clone, Copy)]
pub struct SignalMask(libc::sigset_t);

impl SignalMask {
    pub fn all() -> Self {
        // SAFETY: all zeros is a valid `sigset_t`, and the call writes only to it.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigfillset(&mut set);
            Self(set)
        }
    }

    pub fn all_but_thread_directed() -> Self {
        let mut mask = Self::all();
        for signal in THREAD_DIRECTED {
            // SAFETY: the set is initialized.
            unsafe { libc::sigdelset(&mut mask.0, signal) };
        }
        mask
    }

    /// Returns the mask that the application chose for this thread. On one of the library's
    /// threads, that is the mask of its pool's creator.
    pub fn of_application() -> Self {
        CREATOR_MASK.get().unwrap_or_else(|| change_mask(libc::SIG_SETMASK, None))
    }

    pub fn with_sigpipe(mut self) -> Self {
        // SAFETY: the set is initialized.
        unsafe { libc::sigaddset(&mut self.0, libc::SIGPIPE) };
        self
    }

    /// Makes this the calling thread's mask.
    pub fn apply(&self) {
        change_mask(libc::SIG_SETMASK, Some(self));
    }

    /// Runs `work` with these signals blocked in addition to the thread's own.
    pub fn block_during<R>(&self, work: impl FnOnce() -> R) -> R {
        let previous = change_mask(libc::SIG_BLOCK, Some(self));
        let result = work();
        previous.apply();
        result
    }

    /// Records this as the mask that a child forked from the calling thread gets.
    pub fn set_as_creator_mask(self) {
        CREATOR_MASK.set(Some(self));
    }
}

/// In a child forked from one of the library's threads, unblocks what the library blocked.
pub(super) fn restore_creator_mask() {
    if let Some(mask) = CREATOR_MASK.take() {
        mask.apply();
    }
}

/// Returns the previous mask.
fn change_mask(how: i32, mask: Option<&SignalMask>) -> SignalMask {
    // SAFETY: all zeros is a valid `sigset_t`, and each pointer is valid or null.
    unsafe {
        let mut previous = mem::zeroed();
        libc::pthread_sigmask(how, mask.map_or(ptr::null(), |mask| &mask.0), &mut previous);
        SignalMask(previous)
    }
}
