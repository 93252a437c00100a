//! A variable in the image's TLS section, of which the loader gives each thread a copy.
//!
//! With MSVC, `thread_local!` is this already. With MinGW it allocates each value, aborts if it
//! cannot, and takes a TLS index for each variable, which unloading a plugin does not free.

use std::{arch::asm, cell::Cell, ptr};

/// The initial value, which is never accessed through `self`.
pub struct ImageLocal<T>(T);

// SAFETY: each thread accesses only its own copy.
unsafe impl<T> Sync for ImageLocal<T> {}

impl<T> ImageLocal<T> {
    /// # Safety
    /// The result must initialize a static in the section `.tls$`.
    pub const unsafe fn new(value: T) -> Self {
        // The loader allocates the copies from the heap.
        const { assert!(align_of::<T>() <= 16) };
        Self(value)
    }

    #[inline]
    pub fn with<R>(&'static self, access: impl FnOnce(&T) -> R) -> R {
        let mut address = (&raw const self.0).addr();
        // SAFETY: the linker's `_tls_used` starts with the section's address, and the thread's array
        // at `gs:[0x58]` holds that of its copy at `_tls_index`. The copy lives as long as the thread.
        unsafe {
            asm!(
                "mov {index:e}, [rip + _tls_index]",
                "mov {copies}, gs:[0x58]",
                "sub {address}, [rip + _tls_used]",
                "add {address}, [{copies} + 8 * {index}]",
                address = inout(reg) address,
                index = out(reg) _,
                copies = out(reg) _,
                options(pure, nomem, nostack),
            );
            access(&*ptr::with_exposed_provenance(address))
        }
    }
}

impl<T: Copy> ImageLocal<Cell<T>> {
    #[inline]
    pub fn get(&'static self) -> T {
        self.with(Cell::get)
    }

    #[inline]
    pub fn set(&'static self, value: T) {
        self.with(|cell| cell.set(value));
    }
}
