//! Blocking on a 32-bit word.

use std::sync::atomic::AtomicU32;

use crate::sys::clock::{self, Deadline};

const WORD_SIZE: usize = size_of::<AtomicU32>();
/// Keeps the kernel's conversion to its own time unit far from overflow.
const MAX_TIMEOUT_NS: i64 = 86_400 * clock::NANOS_PER_SECOND;

/// Blocks if `word` holds `expected`. May return spuriously.
pub fn wait(word: &AtomicU32, expected: u32, deadline: Deadline) {
    let (address, expected) = (word.as_ptr().cast(), u64::from(expected));
    let flags = libc::OS_SYNC_WAIT_ON_ADDRESS_NONE;
    if deadline == Deadline::NEVER {
        // SAFETY: the kernel only reads `word`, which outlives the call.
        unsafe { libc::os_sync_wait_on_address(address, expected, WORD_SIZE, flags) };
    } else if let timeout_ns @ 1.. = (deadline.0 - clock::now()).min(MAX_TIMEOUT_NS) {
        // SAFETY: as above. A timeout of 0 would be invalid.
        unsafe {
            libc::os_sync_wait_on_address_with_timeout(
                address,
                expected,
                WORD_SIZE,
                flags,
                libc::OS_CLOCK_MACH_ABSOLUTE_TIME,
                timeout_ns.unsigned_abs(),
            )
        };
    }
}

/// Wakes one thread if `count` is 1, and otherwise all. The word may have been freed, which at worst
/// wakes one spuriously.
pub fn wake(word: *const AtomicU32, count: i32) {
    let wake = match count {
        1 => libc::os_sync_wake_by_address_any,
        _ => libc::os_sync_wake_by_address_all,
    };
    // SAFETY: the kernel uses only the address.
    unsafe { wake(word.cast_mut().cast(), WORD_SIZE, libc::OS_SYNC_WAKE_BY_ADDRESS_NONE) };
}
