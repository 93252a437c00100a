//! A log-linear histogram of durations, in constant memory.

use crate::{
    heap::try_collect,
    sync::{AtomicU64, Ordering::Relaxed, add_exclusive},
};

/// Each power of two has 16 buckets, so a bucket's midpoint is within 3.2% of every value in it.
const PRECISION_BITS: u32 = 4;
const BUCKET_COUNT: usize = ((64 - PRECISION_BITS) << PRECISION_BITS) as usize;

/// The inclusive upper bounds of the exported buckets: 1, 2.5 and 5 times each power of ten, from
/// 1 µs to 50 s. They fall inside the log-linear buckets, and so are counted separately.
pub const DECIMAL_BOUNDS_NS: [u64; 24] = {
    let (mut bounds, mut index) = ([0; 24], 0);
    while index < bounds.len() {
        bounds[index] = [1_000, 2_500, 5_000][index % 3] * 10_u64.pow(index as u32 / 3);
        index += 1;
    }
    bounds
};

/// Has one writer at a time.
pub struct Histogram {
    /// The log-linear buckets, and then one for each decimal bound and one for greater values.
    buckets: Vec<AtomicU64>,
    total_ns: AtomicU64,
}

fn get_bucket_index(nanos: u64) -> usize {
    let shift = (nanos | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((u64::from(shift) << PRECISION_BITS) + (nanos >> shift)) as usize
}

fn get_midpoint(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    let lowest = ((bucket - (shift << PRECISION_BITS)) as u64) << shift;
    lowest + (1 << shift) / 2
}

impl Histogram {
    /// Returns `None` if memory is exhausted.
    pub fn new() -> Option<Self> {
        let count = BUCKET_COUNT + DECIMAL_BOUNDS_NS.len() + 1;
        let buckets = try_collect((0..count).map(|_| AtomicU64::default()))?;
        Some(Self { buckets, total_ns: AtomicU64::default() })
    }

    pub fn record(&self, nanos: i64) {
        let nanos = nanos.max(0).unsigned_abs();
        add_exclusive(&self.buckets[get_bucket_index(nanos)], 1);
        let decimal_index = DECIMAL_BOUNDS_NS.partition_point(|&bound| bound < nanos);
        add_exclusive(&self.buckets[BUCKET_COUNT + decimal_index], 1);
        add_exclusive(&self.total_ns, nanos);
    }

    pub fn merge(&self, other: &Self) {
        for (own, other) in self.buckets.iter().zip(&other.buckets) {
            add_exclusive(own, other.load(Relaxed));
        }
        add_exclusive(&self.total_ns, other.total_ns());
    }

    /// Removes the values of `earlier`, a previous copy of this histogram.
    pub fn subtract(&self, earlier: &Self) {
        let pairs = self.buckets.iter().zip(&earlier.buckets);
        for (own, earlier) in pairs.chain([(&self.total_ns, &earlier.total_ns)]) {
            own.store(own.load(Relaxed).saturating_sub(earlier.load(Relaxed)), Relaxed);
        }
    }

    pub fn count(&self) -> u64 {
        self.buckets[..BUCKET_COUNT].iter().map(|bucket| bucket.load(Relaxed)).sum()
    }

    /// Returns the number of values up to each of [`DECIMAL_BOUNDS_NS`], and then of all values.
    pub fn get_cumulative_counts(&self) -> [u64; DECIMAL_BOUNDS_NS.len() + 1] {
        let mut count = 0;
        std::array::from_fn(|index| {
            count += self.buckets[BUCKET_COUNT + index].load(Relaxed);
            count
        })
    }

    pub fn total_ns(&self) -> u64 {
        self.total_ns.load(Relaxed)
    }

    /// Returns the nearest-rank quantile, or 0 if the histogram is empty.
    pub fn quantile(&self, fraction: f64) -> u64 {
        let rank = ((fraction * self.count() as f64).ceil() as u64).max(1);
        let mut cumulative_count = 0;
        let reaches_rank = |bucket: &AtomicU64| {
            cumulative_count += bucket.load(Relaxed);
            cumulative_count >= rank
        };
        self.buckets[..BUCKET_COUNT].iter().position(reaches_rank).map_or(0, get_midpoint)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn every_duration_is_reported_within_five_percent() {
        let around_powers =
            (0..63).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + (1 << bit) / 17]);
        for nanos in (0..5000).chain(around_powers).chain([i64::MAX as u64]) {
            assert!(get_bucket_index(nanos) < BUCKET_COUNT);
            assert!(get_midpoint(get_bucket_index(nanos)).abs_diff(nanos) <= nanos / 20, "{nanos}");
        }
    }

    #[test]
    fn decimal_bounds_are_inclusive_and_exact() {
        let histogram = Histogram::new().unwrap();
        for bound in DECIMAL_BOUNDS_NS {
            histogram.record(bound as i64);
            histogram.record(bound as i64 + 1);
        }
        let expected = std::array::from_fn(|index| (2 * index as u64 + 1).min(48));
        assert_eq!(histogram.get_cumulative_counts(), expected);
    }

    #[test]
    fn quantiles_use_the_nearest_rank() {
        let histogram = Histogram::new().unwrap();
        assert_eq!(histogram.quantile(0.5), 0);
        (1..=10).for_each(|nanos| histogram.record(nanos));
        assert_eq!(
            [0.0, 0.5, 0.51, 1.0].map(|fraction| histogram.quantile(fraction)),
            [1, 5, 6, 10]
        );
        assert_eq!((histogram.count(), histogram.total_ns()), (10, 55));
    }
}
