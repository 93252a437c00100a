//! The monotonic clock.

use super::NANOS_PER_SECOND;

/// On macOS this is the clock of `mach_absolute_time`, which the futex's timeouts use. Like Linux's
/// monotonic clock, it stops while the machine sleeps.
const MONOTONIC_CLOCK: libc::clockid_t = cfg_select! {
    target_os = "macos" => libc::CLOCK_UPTIME_RAW,
    _ => libc::CLOCK_MONOTONIC,
};

#[inline]
#[allow(clippy::useless_conversion, reason = "the fields have 32 bits on 32-bit targets")]
pub fn read_monotonic_ns() -> i64 {
    // SAFETY: all zeros is a valid `timespec`, which is writable.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(MONOTONIC_CLOCK, &mut time);
        time
    };
    i64::from(time.tv_sec) * NANOS_PER_SECOND + i64::from(time.tv_nsec)
}
