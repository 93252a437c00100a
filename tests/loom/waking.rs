//! No task stays queued because a worker parks or exits.

use std::time::Duration;

use bobbin::{Config, Priority, ThreadPool, WakeOrder};

use crate::{
    FOREVER, Latch, RacyCounter, check_large_model, check_model, check_with_preemptions,
    create_fixed_config, set_up, spawn,
};

fn assert_three_tasks_run_in_order(pool: &ThreadPool) {
    let counter = RacyCounter::new();
    for position in 1..=3 {
        pool.execute(counter.create_step(position)).unwrap();
    }
    pool.wait_idle(FOREVER).unwrap();
    assert_eq!(counter.get(), 3);
}

fn assert_two_tasks_run_concurrently(pool: &ThreadPool, second_priority: Priority) {
    pool.prestart().unwrap();
    let latch = Latch::new(2);
    pool.execute(latch.create_barrier_task()).unwrap();
    pool.task().priority(second_priority).execute(latch.create_barrier_task()).unwrap();
    latch.wait();
}

#[test]
fn each_push_wakes_parking_worker() {
    check_model(create_fixed_config(1), assert_three_tasks_run_in_order);
}

#[test]
fn two_blocking_tasks_wake_two_workers() {
    check_large_model(create_fixed_config(2), |pool| {
        assert_two_tasks_run_concurrently(pool, Priority::Normal)
    });
}

#[test]
fn spinning_worker_wakes_successor() {
    let config = Config { spin: Some(Duration::from_nanos(1)), ..create_fixed_config(2) };
    check_large_model(config, |pool| assert_two_tasks_run_concurrently(pool, Priority::Normal));
}

#[test]
fn task_of_other_priority_wakes_worker() {
    check_large_model(create_fixed_config(2), |pool| {
        assert_two_tasks_run_concurrently(pool, Priority::High)
    });
}

#[test]
fn tasks_of_two_producers_all_run() {
    check_large_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        let (executor, first_counter, second_counter) =
            (pool.executor(), RacyCounter::new(), RacyCounter::new());
        let task = second_counter.create_step(1);
        let producer = spawn(move || executor.execute(task).unwrap());
        pool.execute(first_counter.create_step(1)).unwrap();
        pool.execute(first_counter.create_step(2)).unwrap();
        producer.join().unwrap();
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!((first_counter.get(), second_counter.get()), (2, 1));
    });
}

#[test]
fn last_worker_does_not_exit_with_queued_task() {
    let config = Config {
        core_threads: Some(0),
        keep_alive: Duration::ZERO,
        queue_capacity: Some(4),
        ..create_fixed_config(1)
    };
    check_model(config, assert_three_tasks_run_in_order);
}

#[test]
fn concurrent_keep_alive_timeouts_stop_at_core_size() {
    check_model(
        Config { core_threads: Some(1), keep_alive: Duration::ZERO, ..create_fixed_config(2) },
        |pool| {
            let latch = Latch::new(2);
            pool.execute(latch.create_barrier_task()).unwrap();
            pool.execute(latch.create_barrier_task()).unwrap();
            pool.wait_idle(FOREVER).unwrap();
            assert!(pool.stats().unwrap().threads >= 1);
        },
    );
}

#[test]
fn exiting_excess_worker_wakes_successor() {
    check_large_model(create_fixed_config(2), |pool| {
        pool.prestart().unwrap();
        let latch = Latch::new(1);
        pool.execute(latch.create_barrier_task()).unwrap();
        pool.reconfigure(create_fixed_config(1)).unwrap();
        latch.wait();
    });
}

#[test]
fn paused_pool_runs_task_only_after_resume() {
    check_model(create_fixed_config(1), |pool| {
        pool.prestart().unwrap();
        pool.pause().unwrap();
        let (counter, latch) = (RacyCounter::new(), Latch::new(1));
        let (step, barrier_task) = (counter.create_step(1), latch.create_barrier_task());
        pool.execute(|| {
            step();
            barrier_task();
        })
        .unwrap();
        assert_eq!(counter.get(), 0);
        pool.resume().unwrap();
        latch.wait();
    });
}

#[test]
fn notified_worker_that_becomes_excess_wakes_successor() {
    check_large_model(Config { wake_order: WakeOrder::Fifo, ..create_fixed_config(2) }, |pool| {
        set_up(|| pool.prestart().unwrap());
        let latch = Latch::new(1);
        pool.execute(latch.create_barrier_task()).unwrap();
        pool.reconfigure(create_fixed_config(1)).unwrap();
        latch.wait();
    });
}

#[test]
fn worker_woken_by_reconfigure_receives_task_notification() {
    check_large_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        pool.reconfigure(create_fixed_config(1)).unwrap();
        pool.submit(|| {}).unwrap().get().unwrap();
    });
}

#[test]
fn parking_worker_observes_task_of_other_priority() {
    check_large_model(create_fixed_config(2), |pool| {
        set_up(|| pool.prestart().unwrap());
        assert_two_tasks_run_concurrently(pool, Priority::High);
    });
}

#[test]
fn batch_with_several_notifications_in_flight_wakes_every_worker() {
    check_with_preemptions(1, create_fixed_config(2), |pool| {
        set_up(|| pool.prestart().unwrap());
        // A first task opens the lock-free path, so that the batch is one push.
        set_up(|| pool.submit(|| {}).unwrap().get().unwrap());
        let latch = Latch::new(2);
        let tasks = Vec::from([(); 2].map(|()| latch.create_barrier_task()));
        assert_eq!(pool.execute_batch(tasks), (2, Ok(())));
        latch.wait();
    });
}

#[test]
fn backlog_wakes_three_workers() {
    check_with_preemptions(0, create_fixed_config(3), |pool| {
        set_up(|| pool.prestart().unwrap());
        let latch = Latch::new(3);
        (0..3).for_each(|_| pool.execute(latch.create_barrier_task()).unwrap());
        latch.wait();
    });
}

#[test]
fn notified_worker_that_finds_no_task_can_be_notified_again() {
    check_with_preemptions(0, create_fixed_config(2), |pool| {
        set_up(|| pool.prestart().unwrap());
        assert_eq!(pool.execute_batch(vec![|| {}; 2]), (2, Ok(())));
        pool.wait_idle(FOREVER).unwrap();
        assert_two_tasks_run_concurrently(pool, Priority::Normal);
    });
}
