//! The state of the system's loader.

use std::{arch::asm, ptr};

use windows_sys::{
    Win32::System::{
        LibraryLoader::{GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW},
        Threading::GetCurrentThreadId,
    },
    w,
};

// windows-sys has no binding for this.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// Returns whether `ExitProcess` has terminated the other threads. The library cannot record that
/// itself, since the DLLs that import it are notified first.
#[inline]
pub fn is_process_exiting() -> bool {
    RtlDllShutdownInProgress() != 0
}

/// Returns whether this thread holds the loader lock, as in `DllMain`. No thread can then start or exit.
pub fn is_locked_by_this_thread() -> bool {
    let owner_id: usize;
    // SAFETY: reads `TEB.ProcessEnvironmentBlock.LoaderLock.OwningThread`, which always exists.
    unsafe {
        asm!(
            "mov {0}, gs:[0x60]",
            "mov {0}, [{0} + 0x110]",
            "mov {0}, [{0} + 0x10]",
            out(reg) owner_id,
            options(nostack, readonly, preserves_flags),
        );
        owner_id == GetCurrentThreadId() as usize
    }
}

/// Keeps `bobbin.dll` loaded, since a detached pool's threads may still be in it when its last user
/// unloads it. A module that links the static library has another name, and stays unloadable.
pub fn pin_shared_library() {
    let mut module = ptr::null_mut();
    // SAFETY: the name ends in a NUL, and `module` is writable.
    unsafe { GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, w!("bobbin.dll"), &mut module) };
}
