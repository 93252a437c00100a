//! The performance counter.

use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};

use super::NANOS_PER_SECOND;

/// The frequency on most machines, for which the conversion needs no division.
const COMMON_FREQUENCY: i64 = 10_000_000;

#[inline]
pub fn read_monotonic_ns() -> i64 {
    let (mut ticks, mut frequency) = (0, 0);
    // SAFETY: both outputs are writable, and neither call can fail.
    unsafe {
        QueryPerformanceFrequency(&mut frequency);
        QueryPerformanceCounter(&mut ticks);
    }
    if frequency == COMMON_FREQUENCY {
        return ticks * (NANOS_PER_SECOND / COMMON_FREQUENCY);
    }
    ticks / frequency * NANOS_PER_SECOND + ticks % frequency * NANOS_PER_SECOND / frequency
}
