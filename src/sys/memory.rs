//! Memory mappings, `malloc` and prefetching.

use std::ptr::NonNull;

use super::os;
pub use super::os::memory::{allocate, free};

/// A private anonymous mapping: zeroed, page-aligned, and returned to the system when dropped.
pub struct Mapping {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference gives access only to the address.
unsafe impl Sync for Mapping {}

#[cfg(loom)]
thread_local! {
    /// Receives a mapping's address and `true` after it is mapped, and `false` before it is unmapped.
    pub static MAPPING_OBSERVER: std::cell::Cell<fn(usize, bool)> = std::cell::Cell::new(|_, _| {});
}

impl Mapping {
    /// Maps `size` bytes. `prefault` saves one page fault per page if they will all be written.
    pub fn new(size: usize, prefault: bool) -> Option<Self> {
        let start = os::memory::map(size, prefault)?;
        #[cfg(loom)]
        MAPPING_OBSERVER.get()(start.addr().get(), true);
        Some(Self { start, size })
    }

    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        #[cfg(loom)]
        MAPPING_OBSERVER.get()(self.start.addr().get(), false);
        // SAFETY: the range is this mapping, which is not used once its owner is gone.
        unsafe { os::memory::unmap(self.start, self.size) };
    }
}

/// Starts to fetch the cache line at `address` for writing. Any address is allowed.
#[inline]
pub fn prefetch_for_write<T>(address: *const T) {
    cfg_select! {
        target_arch = "x86_64" => {
            // SAFETY: a prefetch never faults, and has no visible effect.
            unsafe {
                std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
            }
        }
        _ => { let _ = address; }
    }
}
