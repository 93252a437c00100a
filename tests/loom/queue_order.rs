//! Each task is dequeued once and in order, under any interleaving of pushes and pops.

use bobbin::{Priority, ThreadPool};

use crate::{FOREVER, Latch, RacyCounter, check_model, create_fixed_config, set_up};

fn assert_high_priority_runs_first(pool: &ThreadPool, second_priority: Priority) {
    let counter = RacyCounter::new();
    pool.execute(|| {}).unwrap();
    pool.task().priority(Priority::High).execute(counter.create_step(1)).unwrap();
    pool.task().priority(second_priority).execute(counter.create_step(2)).unwrap();
    pool.wait_idle(FOREVER).unwrap();
    assert_eq!(counter.get(), 2);
}

#[test]
fn low_priority_task_never_overtakes_earlier_high_priority_task() {
    check_model(create_fixed_config(1), |pool| {
        assert_high_priority_runs_first(pool, Priority::Low)
    });
}

#[test]
fn normal_priority_task_never_overtakes_earlier_high_priority_task() {
    check_model(create_fixed_config(1), |pool| {
        assert_high_priority_runs_first(pool, Priority::Normal)
    });
}

#[test]
fn worker_dequeues_task_during_compaction() {
    check_model(create_fixed_config(1), |pool| {
        let (latch, counter) = (Latch::new(2), RacyCounter::new());
        let submit_empty_task = |priority| pool.task().priority(priority).submit(|| {}).unwrap();
        let last = set_up(|| {
            pool.execute(latch.create_barrier_task()).unwrap();
            pool.execute(counter.create_step(1)).unwrap();
            // The first compaction advances the head into the segment, so the worker reads it
            // without a lock.
            (0..2).for_each(|_| submit_empty_task(Priority::Low).cancel(false).unwrap());
            submit_empty_task(Priority::Normal).cancel(false).unwrap();
            submit_empty_task(Priority::Low)
        });
        latch.count_down();
        _ = last.cancel(false);
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(counter.get(), 1);
    });
}
