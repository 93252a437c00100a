//! Detecting that the queue has stopped moving although a worker is searching, because the
//! operating system has not scheduled that worker.
//!
//! Producers sample their pushes, and compare the head with the previous sample's. Only latency
//! depends on this, so races between producers are harmless.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};

/// A little longer than an undelayed wake-up takes.
const STALL_NS: i64 = 10_000;
/// The most pushes between two samples.
pub const MAX_STRIDE: u64 = 512;

/// The previous sample.
#[derive(Default)]
pub struct StallDetector {
    time: AtomicI64,
    pushed_count: AtomicU64,
    popped_count: AtomicU64,
    had_task: AtomicBool,
    /// When the first task was first seen at the head, or last reported as stalled.
    blocked_since: AtomicI64,
}

pub struct Sample {
    /// The same task has been first in the queue for [`STALL_NS`].
    pub is_stalled: bool,
    /// The pushes to skip before the next sample, so that a fast producer seldom reads the clock.
    pub stride: u64,
}

impl StallDetector {
    pub fn sample(&self, now: i64, popped_count: u64, pushed_count: u64) -> Sample {
        let elapsed_ns = (now - self.time.load(Relaxed)).max(1);
        let push_count = pushed_count.saturating_sub(self.pushed_count.load(Relaxed));
        let pop_count = popped_count.saturating_sub(self.popped_count.load(Relaxed));
        let is_blocked = pop_count == 0 && self.had_task.load(Relaxed);
        let is_stalled = is_blocked && now - self.blocked_since.load(Relaxed) >= STALL_NS;
        if !is_blocked || is_stalled {
            self.blocked_since.store(now, Relaxed);
        }
        self.time.store(now, Relaxed);
        self.pushed_count.store(pushed_count, Relaxed);
        self.popped_count.store(popped_count, Relaxed);
        self.had_task.store(pushed_count > popped_count, Relaxed);
        // The pushes that take `STALL_NS` at the recent rate. That rate may drop at any time, so
        // only progress at the head justifies skipping them.
        let expected_count = push_count.saturating_mul(STALL_NS as u64) / elapsed_ns as u64;
        Sample { is_stalled, stride: expected_count.min(pop_count).min(MAX_STRIDE) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn task_that_stays_at_the_head_is_reported_once_per_interval() {
        let detector = StallDetector::default();
        let times = [0, STALL_NS - 1, STALL_NS, 2 * STALL_NS - 1, 2 * STALL_NS];
        let stalls = times.map(|now| detector.sample(now, 0, 1).is_stalled);
        assert_eq!(stalls, [false, false, true, false, true]);
    }

    #[test]
    fn burst_is_skipped_only_while_the_head_advances() {
        let detector = StallDetector::default();
        assert_eq!(detector.sample(1_000, 0, 100).stride, 0);
        assert_eq!(detector.sample(2_000, 90, 200).stride, 90);
    }
}
