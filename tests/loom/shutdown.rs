//! A submit that races with a shutdown has exactly one outcome.

use bobbin::{ErrorKind, ThreadPool};

use crate::{FOREVER, RacyCounter, check_model, create_fixed_config, create_pool, explore, spawn};

/// Asserts that each accepted task either runs or is cancelled. `shut_down` returns the number of
/// tasks that it cancelled.
fn race_submit_with_shutdown(pool: &ThreadPool, shut_down: fn(&ThreadPool) -> usize) {
    let (executor, counter) = (pool.executor(), RacyCounter::new());
    let tasks = [counter.clone(), counter.clone()].map(|counter| move || _ = counter.add(1));
    let producer = spawn(move || {
        let errors = tasks.map(|task| executor.execute(task).err().map(|error| error.kind()));
        assert!(errors.iter().flatten().all(|&kind| kind == ErrorKind::Shutdown));
        errors.iter().filter(|error| error.is_none()).count()
    });
    let cancelled_count = shut_down(pool);
    pool.await_termination(FOREVER).unwrap();
    let run_count = counter.get();
    assert_eq!(producer.join().unwrap(), run_count + cancelled_count);
}

#[test]
fn shutdown_runs_every_accepted_task() {
    check_model(create_fixed_config(1), |pool| {
        pool.prestart().unwrap();
        race_submit_with_shutdown(pool, |pool| pool.shutdown().map(|()| 0).unwrap());
    });
}

#[test]
fn shutdown_waits_for_starting_worker() {
    check_model(create_fixed_config(1), |pool| {
        race_submit_with_shutdown(pool, |pool| pool.shutdown().map(|()| 0).unwrap())
    });
}

#[test]
fn shutdown_now_runs_or_cancels_every_accepted_task() {
    check_model(create_fixed_config(1), |pool| {
        pool.prestart().unwrap();
        race_submit_with_shutdown(pool, |pool| pool.shutdown_now().unwrap());
    });
}

#[test]
fn detached_pool_terminates_after_last_task() {
    explore(2, || {
        let pool = create_pool(create_fixed_config(1));
        let (executor, counter) = (pool.executor(), RacyCounter::new());
        pool.execute(counter.create_step(1)).unwrap();
        pool.detach();
        executor.await_termination(FOREVER).unwrap();
        assert_eq!(counter.get(), 1);
    });
}
