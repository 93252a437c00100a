//! Fork-join on a whole pool: the handshake between a push and parking workers, and joining.

use std::{sync::Mutex, time::Duration};

use bobbin::{Config, Executor};

use crate::{
    Latch, RacyCounter, check_large_model, check_model, check_with_preemptions,
    create_fixed_config, set_up,
};

/// Runs a join that returns only if both sides run concurrently.
fn join_at_barrier(pool: &Executor) {
    let latch = Latch::new(2);
    pool.join(latch.create_barrier_task(), latch.create_barrier_task()).unwrap();
}

#[test]
fn each_side_runs_once_and_synchronizes_with_caller() {
    check_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        let (left, right) = (RacyCounter::new(), RacyCounter::new());
        pool.join(left.create_step(1), right.create_step(1)).unwrap();
        assert_eq!((left.get(), right.get()), (1, 1));
    });
}

#[test]
fn fork_starts_worker_while_left_side_blocks() {
    check_model(create_fixed_config(1), |pool| join_at_barrier(pool));
}

#[test]
fn fork_wakes_parking_worker_while_left_side_blocks() {
    check_model(create_fixed_config(1), |pool| {
        pool.prestart().unwrap();
        join_at_barrier(pool);
    });
}

#[test]
fn later_fork_of_same_deque_wakes_parking_worker() {
    check_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        pool.scope(|_| {
            pool.join(|| {}, || {}).unwrap();
            join_at_barrier(pool);
        })
        .unwrap();
    });
}

#[test]
fn fork_is_not_lost_by_spinning_worker() {
    let config = Config { spin: Some(Duration::from_nanos(1)), ..create_fixed_config(1) };
    check_model(config, |pool| {
        pool.execute(|| {}).unwrap();
        join_at_barrier(pool);
    });
}

#[test]
fn fork_is_not_lost_by_exiting_worker() {
    let config =
        Config { core_threads: Some(0), keep_alive: Duration::ZERO, ..create_fixed_config(1) };
    check_model(config, |pool| {
        pool.execute(|| {}).unwrap();
        join_at_barrier(pool);
    });
}

#[test]
fn worker_that_takes_task_wakes_another_for_pending_fork() {
    check_large_model(create_fixed_config(2), |pool| {
        set_up(|| pool.prestart().unwrap());
        let latch = Latch::new(2);
        pool.execute(latch.create_barrier_task()).unwrap();
        join_at_barrier(pool);
        latch.count_down();
    });
}

#[test]
fn waiting_worker_runs_fork_of_its_thief() {
    check_large_model(create_fixed_config(2), |pool| {
        let (executor, latch) = (pool.executor(), Latch::new(3));
        let (left_side, barrier_task) = (latch.create_barrier_task(), latch.create_barrier_task());
        let task = move || {
            let right_side = || {
                barrier_task();
                join_at_barrier(&executor);
            };
            executor.join(left_side, right_side).unwrap();
        };
        let future = set_up(|| pool.submit(task));
        latch.count_down();
        future.unwrap().get().unwrap();
    });
}

#[test]
fn nested_forks_wake_two_workers() {
    check_with_preemptions(1, create_fixed_config(2), |pool| {
        set_up(|| pool.prestart().unwrap());
        let latch = Latch::new(3);
        let [first, second, third] = [(); 3].map(|()| latch.create_barrier_task());
        pool.join(|| pool.join(first, second).unwrap(), third).unwrap();
    });
}

#[test]
fn bodies_with_same_slot_are_ordered() {
    check_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        // Loom does not model this mutex, so it adds no ordering.
        let counters = Mutex::new([RacyCounter::new(), RacyCounter::new()]);
        let count_chunk = |slot: usize, _| _ = counters.lock().unwrap()[slot].add(1);
        pool.parallel_for_slots(0..3, 1, 2, count_chunk).unwrap();
        assert_eq!(counters.lock().unwrap().iter().map(RacyCounter::get).sum::<usize>(), 3);
    });
}
