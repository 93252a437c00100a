//! The raw lock under every mutex: one futex word.
//!
//! parking_lot's own raw lock parks threads in a process-wide table, which a `fork` can leave locked,
//! and registers a thread-local destructor, which keeps a plugin from being unloaded.

use std::sync::atomic::Ordering::*;

use super::primitives::{Futex, spin_loop};
use crate::sys::clock::Deadline;

const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;
/// Locked, and a thread may be blocked on the word.
const CONTENDED: u32 = 2;

const SPIN_LIMIT: u32 = if cfg!(loom) { 0 } else { 100 };

#[derive(Default)]
pub struct RawMutex(Futex);

impl RawMutex {
    #[inline]
    pub fn try_acquire(&self) -> bool {
        self.0.compare_exchange(UNLOCKED, LOCKED, Acquire, Relaxed).is_ok()
    }

    #[inline]
    pub fn acquire(&self) {
        if !self.try_acquire() {
            self.acquire_contended();
        }
    }

    #[cold]
    fn acquire_contended(&self) {
        #[allow(clippy::reversed_empty_ranges, reason = "loom's models do not spin")]
        for _ in 0..SPIN_LIMIT {
            spin_loop();
            if self.0.load(Relaxed) == UNLOCKED && self.try_acquire() {
                return;
            }
        }
        while self.0.swap(CONTENDED, Acquire) != UNLOCKED {
            self.0.wait(CONTENDED, Deadline::NEVER);
        }
    }

    #[inline]
    pub fn release(&self) {
        if self.0.swap(UNLOCKED, Release) == CONTENDED {
            self.0.wake_one();
        }
    }

    pub fn is_contended(&self) -> bool {
        self.0.load(Relaxed) == CONTENDED
    }
}

// SAFETY: only one thread at a time can change the word from `UNLOCKED`.
#[cfg(not(loom))]
unsafe impl parking_lot::lock_api::RawMutex for RawMutex {
    const INIT: Self = Self(Futex::new());

    type Guard = parking_lot::lock_api::GuardNoSend;

    #[inline]
    fn lock(&self) -> Self::Guard {
        self.acquire();
        Self::Guard::default()
    }

    #[inline]
    fn try_lock(&self) -> Option<Self::Guard> {
        self.try_acquire().then(Self::Guard::default)
    }

    #[inline]
    unsafe fn unlock(&self, _guard: Self::Guard) {
        self.release();
    }

    fn is_locked(&self) -> bool {
        self.0.load(Relaxed) != UNLOCKED
    }
}
