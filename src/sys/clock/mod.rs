//! The monotonic clock, in nanoseconds.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::time::Duration;

#[cfg(unix)]
use unix::read_monotonic_ns;
#[cfg(windows)]
use windows::read_monotonic_ns;

/// An infinite timeout.
pub const FOREVER: i64 = i64::MAX;

pub(super) const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// Returns the current time. It is constant under loom, whose executions must be deterministic.
#[inline]
pub fn now() -> i64 {
    if cfg!(loom) { 1 } else { read_monotonic_ns() }
}

/// Converts to nanoseconds, saturating at [`FOREVER`].
pub fn to_nanos(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(FOREVER)
}

/// The inverse of [`to_nanos`]; negative times become zero.
pub fn to_duration(nanos: i64) -> Duration {
    Duration::from_nanos(nanos.max(0).unsigned_abs())
}

/// The instant at which a wait times out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(pub i64);

impl Deadline {
    pub const NEVER: Self = Self(FOREVER);
    pub const PASSED: Self = Self(0);

    /// Returns the deadline of a timeout that starts now. Only a finite, positive one reads the clock.
    #[inline]
    pub fn after(timeout_ns: i64) -> Self {
        match timeout_ns {
            ..=0 => Self::PASSED,
            FOREVER => Self::NEVER,
            _ => Self(now()).plus(timeout_ns),
        }
    }

    /// As [`Self::after`]. `Duration::MAX` is no timeout.
    pub fn after_duration(timeout: Duration) -> Self {
        Self::after(to_nanos(timeout))
    }

    pub fn plus(self, nanos: i64) -> Self {
        Self(self.0.saturating_add(nanos))
    }

    #[inline]
    pub fn has_passed(self) -> bool {
        self != Self::NEVER && (self == Self::PASSED || self.0 <= now())
    }
}
