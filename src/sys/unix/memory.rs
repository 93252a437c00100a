//! `mmap` and `malloc`.

use std::ptr::{self, NonNull};

/// The `mmap` flag that faults in every page, which only Linux has.
const MAP_PREFAULT: libc::c_int = cfg_select! {
    target_os = "linux" => libc::MAP_POPULATE,
    _ => 0,
};

/// Returns `size` zeroed bytes, aligned to a page.
pub fn map(size: usize, prefault: bool) -> Option<NonNull<u8>> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | if prefault { MAP_PREFAULT } else { 0 };
    // SAFETY: the kernel picks an unused address.
    let start = unsafe { libc::mmap(ptr::null_mut(), size, access, flags, -1, 0) };
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)
}

/// # Safety
/// `start` and `size` must be those of one call of [`map`], whose memory must not be used again.
pub unsafe fn unmap(start: NonNull<u8>, size: usize) {
    // SAFETY: guaranteed by the caller.
    unsafe { libc::munmap(start.as_ptr().cast(), size) };
}

/// Returns `size` bytes, aligned to 16. Unlike Rust's allocator, it needs no size to free them.
pub fn allocate(size: usize) -> Option<NonNull<u8>> {
    let mut block = ptr::null_mut();
    // SAFETY: any size is allowed, and `block` is writable.
    unsafe {
        if cfg!(target_pointer_width = "64") {
            block = libc::malloc(size);
        } else if libc::posix_memalign(&mut block, 16, size) != 0 {
            return None;
        }
    }
    NonNull::new(block.cast())
}

/// # Safety
/// `block` must come from [`allocate`], and must not be used again.
pub unsafe fn free(block: NonNull<u8>) {
    // SAFETY: guaranteed by the caller.
    unsafe { libc::free(block.as_ptr().cast()) }
}
