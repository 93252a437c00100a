//! `VirtualAlloc` and the process heap.

use std::ptr::{self, NonNull};

use windows_sys::Win32::System::Memory::{
    GetProcessHeap, HeapAlloc, HeapFree, MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE,
    VirtualAlloc, VirtualFree,
};

/// Returns `size` zeroed bytes, aligned to a page. Windows cannot fault them in ahead of use.
pub fn map(size: usize, _prefault: bool) -> Option<NonNull<u8>> {
    // SAFETY: the system picks an unused address.
    let start =
        unsafe { VirtualAlloc(ptr::null(), size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) };
    NonNull::new(start.cast())
}

/// # Safety
/// `start` must come from [`map`], and its memory must not be used again.
pub unsafe fn unmap(start: NonNull<u8>, _size: usize) {
    // SAFETY: guaranteed by the caller.
    unsafe { VirtualFree(start.as_ptr().cast(), 0, MEM_RELEASE) };
}

/// Returns `size` bytes, aligned to 16.
pub fn allocate(size: usize) -> Option<NonNull<u8>> {
    // SAFETY: any size is allowed.
    NonNull::new(unsafe { HeapAlloc(GetProcessHeap(), 0, size) }.cast())
}

/// # Safety
/// `block` must come from [`allocate`], and must not be used again.
pub unsafe fn free(block: NonNull<u8>) {
    // SAFETY: guaranteed by the caller.
    unsafe { HeapFree(GetProcessHeap(), 0, block.as_ptr().cast()) };
}
