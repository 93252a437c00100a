//! Released capacity is passed to blocked submitters.

use bobbin::{Config, ErrorKind, Rejection};

use crate::{
    FOREVER, Latch, RacyCounter, check_large_model, check_model, check_with_preemptions,
    create_fixed_config, set_up, spawn,
};

fn create_hand_off_config(rejection: Rejection) -> Config {
    Config { queue_capacity: Some(0), rejection, ..create_fixed_config(1) }
}

#[test]
fn blocked_submitter_acquires_capacity_of_finished_task() {
    check_model(create_hand_off_config(Rejection::Block), |pool| {
        let counter = RacyCounter::new();
        pool.execute(counter.create_step(1)).unwrap();
        pool.execute(counter.create_step(2)).unwrap();
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(counter.get(), 2);
    });
}

#[test]
fn two_blocked_submitters_are_both_admitted() {
    // Three blocking threads produce enough interleavings without preemption.
    check_with_preemptions(0, create_hand_off_config(Rejection::Block), |pool| {
        pool.execute(|| {}).unwrap();
        let executor = pool.executor();
        let producer = spawn(move || executor.execute(|| {}).unwrap());
        pool.execute(|| {}).unwrap();
        producer.join().unwrap();
    });
}

#[test]
fn shutdown_wakes_blocked_submitter() {
    check_model(create_hand_off_config(Rejection::Block), |pool| {
        let (executor, latch) = (pool.executor(), Latch::new(2));
        pool.execute(latch.create_barrier_task()).unwrap();
        let producer = spawn(move || executor.execute(|| {}).unwrap_err().kind());
        pool.shutdown().unwrap();
        assert_eq!(producer.join().unwrap(), ErrorKind::Shutdown);
        latch.count_down();
    });
}

#[test]
fn capacity_is_released_before_future_completes() {
    check_large_model(create_hand_off_config(Rejection::Abort), |pool| {
        pool.submit(|| {}).unwrap().get().unwrap();
        pool.submit(|| {}).unwrap().get().unwrap();
    });
}

#[test]
fn admitted_submitter_wakes_next_if_its_task_has_finished() {
    check_large_model(create_hand_off_config(Rejection::Block), |pool| {
        let latch = Latch::new(2);
        let producers = set_up(|| {
            pool.execute(latch.create_barrier_task()).unwrap();
            [pool.executor(), pool.executor()]
                .map(|executor| spawn(move || executor.execute(|| {})))
        });
        latch.count_down();
        producers.into_iter().for_each(|producer| producer.join().unwrap().unwrap());
    });
}

#[test]
fn acquiring_capacity_synchronizes_with_finished_task() {
    check_large_model(create_hand_off_config(Rejection::Abort), |pool| {
        let (executor, counter) = (pool.executor(), RacyCounter::new());
        pool.execute(counter.create_step(1)).unwrap();
        let producer = spawn(move || executor.execute(|| {}).is_ok().then(|| counter.get()));
        assert_ne!(producer.join().unwrap(), Some(0));
    });
}
