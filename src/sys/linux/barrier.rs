//! The process-wide memory barrier.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

// A weak reference, which stable Rust has no syntax for. It is null in musl, and before glibc 2.32.
std::arch::global_asm!(
    ".weak __libc_single_threaded",
    ".pushsection .data.rel.ro.bobbin_single_threaded, \"aw\"",
    ".balign 8",
    ".weak bobbin_single_threaded",
    ".hidden bobbin_single_threaded",
    "bobbin_single_threaded:",
    ".dc.a __libc_single_threaded",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "bobbin_single_threaded"]
    safe static IS_SINGLE_THREADED: Option<&'static AtomicU8>;
}

/// Once a process has a second thread, [`register`] waits for an RCU grace period.
pub fn is_registration_cheap() -> bool {
    IS_SINGLE_THREADED.is_some_and(|flag| flag.load(Relaxed) != 0)
}

/// Returns whether [`fence_all_threads`] is available.
pub fn register() -> bool {
    call_membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
}

/// Returns whether every running thread of the process has executed a fence.
pub fn fence_all_threads() -> bool {
    call_membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
}

fn call_membarrier(command: libc::c_int) -> bool {
    // SAFETY: takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}
