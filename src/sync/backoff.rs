//! Waiting for another thread to complete a step, and backing off from a contended word.

use super::{
    primitives::{Futex, yield_now},
    spin::spin_for,
};
use crate::sys::clock::{self, Deadline};

/// Waits for a thread that needs only a few more instructions, but may have been preempted.
#[derive(Default)]
pub struct Backoff {
    spinner: crossbeam_utils::Backoff,
    attempt_count: u32,
}

impl Backoff {
    const SPIN_LIMIT: u32 = if cfg!(loom) { 0 } else { 6 };
    const YIELD_LIMIT: u32 = if cfg!(loom) { u32::MAX } else { 16 };
    const SLEEP_NS: i64 = 50_000;

    pub fn snooze(&mut self) {
        self.attempt_count = self.attempt_count.saturating_add(1);
        if self.attempt_count <= Self::SPIN_LIMIT {
            self.spinner.spin();
        } else if self.attempt_count <= Self::YIELD_LIMIT {
            yield_now();
        } else {
            // A yield never reaches a thread of lower real-time priority.
            Self::sleep();
        }
    }

    /// Blocks for about as long as another thread takes to wake up.
    pub fn sleep() {
        Futex::default().wait(0, Deadline::after(Self::SLEEP_NS));
    }
}

/// Randomized exponential backoff after a lost compare-and-swap.
///
/// While the loser stays away, the winner keeps the cache line and runs at single-threaded speed.
/// The window doubles with each loss that closely follows the previous delay, and resets otherwise.
#[derive(Clone, Copy)]
pub struct ContentionBackoff {
    window_ns: i64,
    last_delay_end: i64,
}

impl ContentionBackoff {
    pub const NEW: Self = Self { window_ns: 0, last_delay_end: 0 };

    const MIN_WINDOW_NS: i64 = 64;
    /// A loss within this time of the previous delay shows that the contention persists.
    const PERSISTENCE_NS: i64 = 4_000;

    /// Spins for a random time in the upper half of the window, which is at most `max_window_ns`.
    #[cold]
    pub fn delay(&mut self, max_window_ns: i64) {
        let now = clock::now();
        let persists = now - self.last_delay_end < Self::PERSISTENCE_NS;
        let window_ns = if persists { 2 * self.window_ns } else { self.window_ns / 4 };
        self.window_ns = window_ns.max(Self::MIN_WINDOW_NS).min(max_window_ns);
        // The clock's low bits differ between threads, and Fibonacci hashing spreads them.
        let random = ((now as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as i64;
        spin_for(self.window_ns - ((self.window_ns * random) >> 17));
        self.last_delay_end = clock::now();
    }
}
