//! A worker that waits for its child in a paused pool is woken when the wait can proceed.

use std::sync::{Arc, mpsc};

use bobbin::{Ending, Future, ThreadPool};

use crate::{Latch, check_large_model, check_model, create_fixed_config, set_up};

/// Applies `operation` to the child concurrently with its parent's wait, and returns the result of
/// that wait.
fn race_with_wait(pool: &ThreadPool, operation: impl FnOnce(&Future<()>)) -> Ending {
    let (executor, submitted, (sender, children)) =
        (pool.executor(), Latch::new(1), mpsc::channel());
    let submitted_clone = submitted.clone();
    let parent = pool.submit(move || {
        executor.pause().unwrap();
        let child = Arc::new(executor.submit(|| {}).unwrap());
        sender.send(child.clone()).unwrap();
        submitted_clone.count_down();
        child.wait().unwrap()
    });
    submitted.wait();
    operation(&children.try_recv().unwrap());
    parent.unwrap().get().unwrap()
}

#[test]
fn resume_lets_waiter_run_child() {
    check_model(create_fixed_config(1), |pool| {
        assert_eq!(race_with_wait(pool, |_| pool.resume().unwrap()), Ending::Completed);
    });
}

#[test]
fn cancelling_child_wakes_waiter() {
    check_model(create_fixed_config(1), |pool| {
        assert_eq!(race_with_wait(pool, |child| child.cancel(false).unwrap()), Ending::Cancelled);
    });
}

#[test]
fn child_started_by_other_worker_before_pause_wakes_waiter() {
    check_large_model(create_fixed_config(2), |pool| {
        let (executor, latch) = (pool.executor(), Latch::new(3));
        let barrier_task = latch.create_barrier_task();
        set_up(|| pool.execute(latch.create_barrier_task()).unwrap());
        let parent = set_up(|| {
            pool.submit(move || {
                // Loom does not model this channel, so the parent may still observe its child as
                // queued.
                let (start_sender, started) = mpsc::channel();
                let child = executor.submit(move || start_sender.send(()).unwrap()).unwrap();
                barrier_task();
                if started.try_recv().is_ok() {
                    executor.pause().unwrap();
                }
                child.wait().unwrap()
            })
        });
        latch.count_down();
        assert_eq!(parent.unwrap().get().unwrap(), Ending::Completed);
    });
}
