//! A mutex for short critical sections that every task passes through. A waiter polls, and sleeps if
//! that takes long. So unlocking is a plain store, and a critical section costs one atomic
//! read-modify-write instead of two.

use std::sync::atomic::Ordering::*;

use parking_lot::lock_api::{GuardNoSend, Mutex, MutexGuard, RawMutex};

use super::{backoff::Backoff, primitives::AtomicBool};

pub type SpinMutex<T> = Mutex<RawSpinMutex, T>;
pub type SpinMutexGuard<'a, T> = MutexGuard<'a, RawSpinMutex, T>;

pub struct RawSpinMutex(AtomicBool);

// SAFETY: only one thread at a time can change the flag from false.
unsafe impl RawMutex for RawSpinMutex {
    const INIT: Self = Self(AtomicBool::new(false));

    type Guard = GuardNoSend;

    #[inline]
    fn lock(&self) -> Self::Guard {
        let mut backoff = Backoff::default();
        while self.0.swap(true, Acquire) {
            backoff.snooze();
        }
        Self::Guard::default()
    }

    #[inline]
    fn try_lock(&self) -> Option<Self::Guard> {
        (!self.0.swap(true, Acquire)).then(Self::Guard::default)
    }

    #[inline]
    unsafe fn unlock(&self, _guard: Self::Guard) {
        self.0.store(false, Release);
    }

    fn is_locked(&self) -> bool {
        self.0.load(Relaxed)
    }
}
