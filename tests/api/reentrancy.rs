//! Callbacks that cancel other tasks, at a scale where one stack frame per task would overflow.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
    mpsc,
};

use bobbin::{Config, Ending, Future, Group, ThreadPool};

use crate::support::*;

const TASK_COUNT: usize = 50_000;

/// Queues `TASK_COUNT` members of `group`, whose `done` callbacks call `on_cancel` with their
/// index. Then calls `on_cancel(0)`, and asserts that every callback runs once.
fn check_cancel_cascade(
    pool: &ThreadPool,
    group: &Group,
    futures: &OnceLock<Vec<Future<()>>>,
    on_cancel: impl Fn(usize) + Clone + Send + 'static,
) {
    let callback_count = Arc::new(AtomicUsize::new(0));
    let submit = |index| {
        let (on_cancel, callback_count) = (on_cancel.clone(), callback_count.clone());
        let done = move |ending| {
            callback_count.fetch_add(usize::from(ending == Ending::Cancelled), Relaxed);
            on_cancel(index);
        };
        pool.task().group(group).done(done).submit(|| {}).unwrap()
    };
    pool.pause().unwrap();
    futures.get_or_init(|| (1..=TASK_COUNT).map(submit).collect());
    on_cancel(0);
    assert_eq!(callback_count.load(Relaxed), TASK_COUNT);
    assert_eq!(group.wait(), Ok(Ending::Cancelled));
    assert_eq!(pool.stats().unwrap().cancelled, TASK_COUNT as u64);
}

#[test]
fn shutdown_now_from_every_callback_finishes_each_task_once() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(1).unwrap();
    let executor = pool.executor();
    let shut_down = move |_| _ = executor.shutdown_now();
    check_cancel_cascade(&pool, &Group::new(), &OnceLock::new(), shut_down);
}

#[test]
fn group_cancel_from_every_callback_finishes_each_task_once() {
    let _watchdog = start_watchdog();
    let (pool, group) = (ThreadPool::new(1).unwrap(), Group::new());
    let group_clone = group.clone();
    check_cancel_cascade(&pool, &group, &OnceLock::new(), move |_| _ = group_clone.cancel(false));
}

#[test]
fn chain_of_cancelling_callbacks_finishes_each_task_once() {
    let _watchdog = start_watchdog();
    let futures = Arc::new(OnceLock::<Vec<Future<()>>>::new());
    let futures_clone = futures.clone();
    let cancel_next = move |index: usize| {
        if let Some(next) = futures_clone.get().unwrap().get(index) {
            next.cancel(false).unwrap();
        }
    };
    check_cancel_cascade(&ThreadPool::new(1).unwrap(), &Group::new(), &futures, cancel_next);
}

#[test]
fn callback_can_wait_for_task_that_it_cancelled() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(1).unwrap();
    pool.pause().unwrap();
    let (sender, receiver) = mpsc::channel();
    let inner = pool.submit(|| {}).unwrap();
    let done = move |_| sender.send((inner.cancel(false), inner.wait())).unwrap();
    pool.task().done(done).submit(|| {}).unwrap().cancel(false).unwrap();
    assert_eq!(receiver.try_recv(), Ok((Ok(()), Ok(Ending::Cancelled))));
}

#[test]
fn blocked_callback_of_expired_task_does_not_delay_timers() {
    let _watchdog = start_watchdog();
    let pool =
        ThreadPool::with_config(Config { max_threads: Some(2), ..Config::default() }).unwrap();
    let worker_latches = [block_worker(&pool), block_worker(&pool)];
    let (blocking_callback, callback_latch) = create_blocking_task();
    pool.task().deadline(ONE_MILLISECOND).done(|_| blocking_callback()).execute(|| {}).unwrap();
    callback_latch.wait_until_started();
    drop(worker_latches);
    assert_eq!(pool.task().delay(ONE_MILLISECOND).submit(|| 1).unwrap().get(), Ok(1));
}
