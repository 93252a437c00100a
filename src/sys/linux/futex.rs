//! Blocking on a 32-bit word. Neither call is a cancellation point.

use std::{ffi::c_long, ptr, sync::atomic::AtomicU32};

use crate::sys::clock::{Deadline, NANOS_PER_SECOND};

/// Blocks if `word` holds `expected`. May return spuriously.
pub fn wait(word: &AtomicU32, expected: u32, deadline: Deadline) {
    // The kernel's `timespec`, which on a 32-bit target may differ from libc's.
    let time = [deadline.0 / NANOS_PER_SECOND, deadline.0 % NANOS_PER_SECOND]
        .map(|field| c_long::try_from(field).unwrap_or(c_long::MAX));
    let timeout = if deadline == Deadline::NEVER { ptr::null() } else { &raw const time };
    // SAFETY: the kernel only reads `word` and `time`, which outlive the call.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            libc::FUTEX_WAIT_BITSET | libc::FUTEX_PRIVATE_FLAG,
            expected,
            timeout,
            ptr::null::<u32>(),
            libc::FUTEX_BITSET_MATCH_ANY,
        );
    }
}

/// Wakes up to `count` threads. The word may have been freed, which at worst wakes one spuriously.
pub fn wake(word: *const AtomicU32, count: i32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel uses only the address.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, count) };
}
