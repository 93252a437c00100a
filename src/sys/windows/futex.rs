//! Blocking on a 32-bit word.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use windows_sys::Win32::System::Threading::{
    INFINITE, WaitOnAddress, WakeByAddressAll, WakeByAddressSingle,
};

use crate::sys::clock::{self, Deadline};

/// Returns the whole milliseconds until `deadline`, as the timeout of a wait function.
pub fn to_timeout_ms(deadline: Deadline) -> u32 {
    if deadline == Deadline::NEVER {
        return INFINITE;
    }
    ((deadline.0 - clock::now()) / 1_000_000).clamp(0, i64::from(INFINITE - 1)) as u32
}

/// Blocks if `word` holds `expected`. May return spuriously.
///
/// A timeout expires on a tick of the system's timer, by default every 15.6 ms. A wait shorter than
/// a millisecond therefore sleeps on a high-resolution timer, and sees a wake only afterwards.
pub fn wait(word: &AtomicU32, expected: u32, deadline: Deadline) {
    let timeout_ms = to_timeout_ms(deadline);
    if timeout_ms > 0 {
        let (address, expected) = (word.as_ptr().cast(), (&raw const expected).cast());
        // SAFETY: the system only reads the two words, which outlive the call.
        unsafe { WaitOnAddress(address, expected, size_of::<u32>(), timeout_ms) };
    } else if word.load(Relaxed) == expected
        && let remaining_ns @ 1.. = deadline.0 - clock::now()
    {
        std::thread::sleep(clock::to_duration(remaining_ns));
    }
}

/// Wakes one thread if `count` is 1, and otherwise all. The word may have been freed, which at worst
/// wakes one spuriously.
pub fn wake(word: *const AtomicU32, count: i32) {
    // SAFETY: the system uses only the address.
    unsafe {
        if count == 1 { WakeByAddressSingle(word.cast()) } else { WakeByAddressAll(word.cast()) }
    }
}
