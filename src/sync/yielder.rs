//! Yielding before blocking, for a thread that shares its CPU with the one that it waits for.
//!
//! Such a thread preempts its waker, handles one item, and blocks again, so each item costs two
//! context switches. If it yields instead, the other thread runs on and the items accumulate. But a
//! yield may also give a whole time slice to an unrelated thread, so it is tried only after a series
//! of very short waits, and that series must be longer after each yield that was too slow.

use super::primitives::yield_now;
use crate::sys::clock;

/// A wait of at most this long consisted mostly of context switches.
const SHORT_WAIT_NS: i64 = 50_000;
/// Any yield may take this long, and `ITEM_NS` more for each item that it lets accumulate.
const YIELD_NS: i64 = 200_000;
/// Less than the context switches that an item would otherwise cost.
const ITEM_NS: i64 = 2_000;
const MIN_SERIES_LEN: u16 = 8;
const SERIES_GROWTH: u16 = 16;

/// One thread's history of whether yielding has paid.
#[derive(Clone, Copy)]
pub struct AdaptiveYielder {
    /// The consecutive blocking waits that were short.
    series_len: u16,
    required_series_len: u16,
}

impl AdaptiveYielder {
    pub const NEW: Self = Self { series_len: 0, required_series_len: MIN_SERIES_LEN };

    pub fn record_blocking_wait(&mut self, duration_ns: i64) {
        let is_short = duration_ns <= SHORT_WAIT_NS;
        self.series_len = if is_short { self.series_len.saturating_add(1) } else { 0 };
    }

    fn will_yield(&self) -> bool {
        self.series_len >= self.required_series_len
    }

    /// Yields if the history calls for it. Returns whether `count_ready` then finds any item.
    #[inline]
    pub fn try_yield(&mut self, count_ready: impl FnOnce() -> u64) -> bool {
        if !self.will_yield() || cfg!(loom) {
            return false;
        }
        let start = clock::now();
        yield_now();
        let ready_count = count_ready();
        self.record_yield(clock::now() - start, ready_count);
        ready_count > 0
    }

    fn record_yield(&mut self, duration_ns: i64, ready_count: u64) {
        let was_slow = (duration_ns - YIELD_NS) / ITEM_NS > ready_count.cast_signed();
        self.required_series_len = match was_slow {
            true => self.required_series_len.saturating_mul(SERIES_GROWTH),
            false => (self.required_series_len - 1).max(MIN_SERIES_LEN),
        };
        if was_slow {
            self.series_len = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many short waits it takes until `yielder` yields.
    fn count_waits_until_yield(yielder: &mut AdaptiveYielder) -> u16 {
        let mut wait_count = 0;
        while !yielder.will_yield() {
            yielder.record_blocking_wait(SHORT_WAIT_NS);
            wait_count += 1;
        }
        wait_count
    }

    #[test]
    fn long_wait_ends_the_series() {
        let mut yielder = AdaptiveYielder::NEW;
        assert_eq!(count_waits_until_yield(&mut yielder), MIN_SERIES_LEN);
        yielder.record_blocking_wait(SHORT_WAIT_NS + 1);
        assert_eq!(count_waits_until_yield(&mut yielder), MIN_SERIES_LEN);
    }

    #[test]
    fn time_slice_is_slow_only_if_few_items_accumulate() {
        const SLICE_NS: i64 = 3_000_000;
        let mut yielder = AdaptiveYielder::NEW;
        count_waits_until_yield(&mut yielder);
        yielder.record_yield(SLICE_NS, 10_000);
        assert_eq!(count_waits_until_yield(&mut yielder), 0);
        for expected in [128, 2_048, 32_768, u16::MAX, u16::MAX] {
            yielder.record_yield(SLICE_NS, 100);
            assert_eq!(count_waits_until_yield(&mut yielder), expected);
        }
    }
}
