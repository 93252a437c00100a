//! The latencies of the last minute. The histograms only grow, so a window is the difference between
//! their current totals and a snapshot of them, and workers need no histograms per interval.

use super::counters::Latencies;

const INTERVAL_NS: i64 = 10_000_000_000;
/// Six whole intervals, and the current one.
const INTERVAL_COUNT: usize = 7;

/// For each recent interval in which a task finished, its number and the totals before that task.
#[derive(Default)]
pub struct LatencyWindow([Option<(i64, Latencies)>; INTERVAL_COUNT]);

impl LatencyWindow {
    /// Starts the interval that contains `now`, and returns its end.
    pub fn start_interval(&mut self, now: i64, totals: Latencies) -> i64 {
        let interval = now / INTERVAL_NS;
        self.0[interval as usize % INTERVAL_COUNT] = Some((interval, totals));
        (interval + 1) * INTERVAL_NS
    }

    /// Removes from `totals` the tasks that finished before the window that ends at `now`.
    pub fn remove_expired(&self, now: i64, totals: &Latencies) {
        let first_interval = now / INTERVAL_NS - (INTERVAL_COUNT as i64 - 1);
        let recent = self.0.iter().flatten().filter(|(interval, _)| *interval >= first_interval);
        let oldest = recent.min_by_key(|(interval, _)| interval);
        let expired = oldest.map_or(totals, |(_, snapshot)| snapshot);
        totals.wait.subtract(&expired.wait);
        totals.run.subtract(&expired.run);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const SECOND_NS: i64 = 1_000_000_000;

    fn create_totals(fast_count: usize, slow_count: usize) -> Latencies {
        let totals = Latencies::new().unwrap();
        (0..fast_count).for_each(|_| totals.run.record(3_000));
        (0..slow_count).for_each(|_| totals.run.record(20_000_000));
        totals
    }

    #[test]
    fn tasks_leave_the_window_after_60_to_70_seconds() {
        let mut window = LatencyWindow::default();
        assert_eq!(window.start_interval(105 * SECOND_NS, create_totals(0, 0)), 110 * SECOND_NS);
        window.start_interval(130 * SECOND_NS, create_totals(20_000, 0));
        let get_count_and_p99_ms = |second| {
            let totals = create_totals(20_000, 100);
            window.remove_expired(second * SECOND_NS, &totals);
            (totals.run.count(), (totals.run.quantile(0.99) as f64 / 1e6).round() as u64)
        };
        let expected = [(20_100, 0), (100, 20), (100, 20), (0, 0)];
        assert_eq!([169, 170, 199, 200].map(get_count_and_p99_ms), expected);
    }
}
