//! An orderly shutdown lets accepted tasks finish, and terminates.

use std::sync::{
    atomic::{AtomicUsize, Ordering::Relaxed},
    mpsc::{self, Sender},
};

use bobbin::{Executor, RunState, ThreadPool};

use crate::support::*;

#[test]
fn accepted_task_can_run_loop_after_shutdown() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    let (executor, (wait_for_latch, latch)) = (pool.executor(), create_blocking_task());
    let future = pool.submit(move || {
        wait_for_latch();
        let visit_count = AtomicUsize::new(0);
        let result = executor.parallel_for(0..1000, 1, |_| _ = visit_count.fetch_add(1, Relaxed));
        (result, visit_count.into_inner())
    });
    pool.shutdown().unwrap();
    drop(latch);
    assert_eq!(future.unwrap().get(), Ok((Ok(()), 1000)));
}

/// Submits a delayed task that runs for longer than its delay and then resubmits itself.
fn submit_polling_task(executor: &Executor, sender: Sender<()>) {
    let executor_clone = executor.clone();
    _ = executor.task().delay(ONE_MILLISECOND).execute(move || {
        _ = sender.send(());
        std::thread::sleep(2 * ONE_MILLISECOND);
        submit_polling_task(&executor_clone, sender);
    });
}

#[test]
fn drop_returns_while_tasks_resubmit_with_delay() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    let (executor, (sender, receiver)) = (pool.executor(), mpsc::channel());
    (0..16).for_each(|_| submit_polling_task(&pool, sender.clone()));
    assert_eq!(receiver.iter().take(32).count(), 32);
    drop(pool);
    assert_eq!(executor.stats().unwrap().state, RunState::Terminated);
}
