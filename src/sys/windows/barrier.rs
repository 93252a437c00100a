//! The process-wide memory barrier.

use windows_sys::Win32::System::{
    LibraryLoader::{GetModuleHandleA, GetProcAddress},
    Threading::FlushProcessWriteBuffers,
};

pub fn is_registration_cheap() -> bool {
    true
}

/// Returns false under wine, where `FlushProcessWriteBuffers` may be a stub that fences nothing.
pub fn register() -> bool {
    // SAFETY: both names end in a NUL, and every process has ntdll.
    unsafe {
        let ntdll = GetModuleHandleA(c"ntdll.dll".as_ptr().cast());
        GetProcAddress(ntdll, c"wine_get_version".as_ptr().cast()).is_none()
    }
}

pub fn fence_all_threads() -> bool {
    // SAFETY: takes no argument.
    unsafe { FlushProcessWriteBuffers() };
    true
}
