//! Synchronization primitives. Every atomic and lock comes through here, so that loom can replace it.

mod backoff;
mod event_count;
mod parker;
mod raw_mutex;
mod spin;
#[cfg(not(loom))]
mod spin_mutex;
mod yielder;

#[cfg_attr(loom, path = "primitives_loom.rs")]
mod primitives;

pub use std::sync::atomic::Ordering;

pub use backoff::{Backoff, ContentionBackoff};
pub use crossbeam_utils::CachePadded;
pub use event_count::{EventCount, Key};
pub use parker::Parker;
pub use primitives::*;
pub use raw_mutex::RawMutex;
pub use spin::{AdaptiveSpinner, Spin, spin_for};
#[cfg(not(loom))]
pub use spin_mutex::{SpinMutex, SpinMutexGuard};
#[cfg(loom)]
pub type SpinMutex<T> = Mutex<T>;
#[cfg(loom)]
pub type SpinMutexGuard<'a, T> = MutexGuard<'a, T>;

/// parking_lot's mutex and guard, on a raw lock that survives `fork` and `dlclose`.
#[cfg(not(loom))]
pub type Mutex<T> = parking_lot::lock_api::Mutex<RawMutex, T>;
#[cfg(not(loom))]
pub type MutexGuard<'a, T> = parking_lot::lock_api::MutexGuard<'a, RawMutex, T>;

/// Returns whether another thread is blocked on the mutex that `guard` holds.
pub fn is_contended<T>(guard: &MutexGuard<T>) -> bool {
    cfg_select! {
        loom => { let _ = guard; false }
        // SAFETY: the raw lock is only inspected.
        _ => unsafe { MutexGuard::mutex(guard).raw() }.is_contended(),
    }
}

/// Adds to a counter that has one writer at a time, which needs no atomic read-modify-write.
#[inline]
pub fn add_exclusive(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Release);
}

/// Marks a point where another thread's step would matter. The soak's build delays there at random.
#[inline]
pub fn inject_delay() {
    #[cfg(bobbin_chaos)]
    match (crate::sys::clock::now() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 52 {
        0 => spin_for(20_000),
        1..4 => yield_now(),
        4..64 => spin_for(500),
        _ => {}
    }
}
