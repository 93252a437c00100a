//! Waits on a worker for tasks of the same pool.

use std::{sync::mpsc, thread};

use bobbin::{Completions, Config, ErrorKind, Executor, InlinePolicy, Result, ThreadPool, current};

use crate::support::*;

/// The maximum number of tasks nested on one thread.
const NESTING_LIMIT: usize = 1024;

fn create_pool(thread_count: usize, policy: InlinePolicy) -> ThreadPool {
    let config = Config { max_threads: Some(thread_count), ..Config::default() };
    // The stack is large enough that only `NESTING_LIMIT` applies, even in a debug build.
    ThreadPool::builder(config).inline_policy(policy).stack_size(64 << 20).build().unwrap()
}

/// Runs a chain of `length` tasks, each of which waits for the next, and returns its length.
fn run_chain(executor: &Executor, length: usize) -> Result<usize> {
    if length == 0 {
        return Ok(0);
    }
    let executor_clone = executor.clone();
    Ok(executor.submit(move || run_chain(&executor_clone, length - 1))?.get()?? + 1)
}

#[test]
fn chain_beyond_nesting_limit_continues_on_other_worker() {
    /// Keeps the other worker blocked until this one has reached its nesting limit.
    fn descend(executor: &Executor, depth: usize, latch: TaskLatch) -> Result<usize> {
        if depth == NESTING_LIMIT {
            drop(latch);
            return run_chain(executor, 500);
        }
        let executor_clone = executor.clone();
        Ok(executor.submit(move || descend(&executor_clone, depth + 1, latch))?.get()?? + 1)
    }

    let _watchdog = start_watchdog();
    let pool = create_pool(2, InlinePolicy::Eager);
    assert_eq!(descend(&pool, 0, block_worker(&pool)), Ok(NESTING_LIMIT + 500));
}

#[test]
fn chain_beyond_nesting_limit_of_only_worker_reports_deadlock() {
    let _watchdog = start_watchdog();
    let pool = create_pool(1, InlinePolicy::Eager);
    assert_eq!(get_error_kind(run_chain(&pool, NESTING_LIMIT + 10)), Some(ErrorKind::Deadlock));
}

#[test]
fn only_worker_runs_awaited_child_under_each_policy() {
    let _watchdog = start_watchdog();
    for policy in [InlinePolicy::Eager, InlinePolicy::LastResort] {
        assert_eq!(run_chain(&create_pool(1, policy), 20), Ok(20), "{policy:?}");
    }
}

#[test]
fn last_resort_policy_leaves_child_to_idle_worker() {
    let _watchdog = start_watchdog();
    let pool = create_pool(2, InlinePolicy::LastResort);
    pool.prestart().unwrap();
    for _ in 0..100 {
        let executor = pool.executor();
        let parent = pool.submit(move || {
            let child_thread = executor.submit(|| thread::current().id()).unwrap().get().unwrap();
            assert_ne!(child_thread, thread::current().id());
        });
        assert_eq!(parent.unwrap().get(), Ok(()));
    }
}

#[test]
fn completion_wait_on_only_worker_runs_only_its_own_tasks() {
    let _watchdog = start_watchdog();
    let pool = create_pool(1, InlinePolicy::Eager);
    let executor = pool.executor();
    let parent = pool.submit(move || {
        let (completions, (sender, receiver)) = (Completions::new(), mpsc::channel());
        executor.execute(move || _ = sender.send(())).unwrap();
        executor.task().completions(&completions, 7).execute(|| current::fail(3)).unwrap();
        let completion = completions.next(FOREVER).unwrap();
        (completion.token, completion.code, receiver.try_recv())
    });
    assert_eq!(parent.unwrap().get(), Ok((7, 3, Err(mpsc::TryRecvError::Empty))));
}
