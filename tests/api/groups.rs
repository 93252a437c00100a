//! Groups and completion queues.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bobbin::{
    Completion, Completions, Ending, ErrorKind, Executor, Group, PANIC_CODE, ThreadPool, current,
};

use crate::support::*;

fn submit_tree(pool: &Executor, group: &Group, leaf_count: &Arc<AtomicUsize>, depth: u32) {
    let (executor, task_group, leaf_count) = (pool.clone(), group.clone(), leaf_count.clone());
    let task = move || match depth {
        0 => _ = leaf_count.fetch_add(1, Relaxed),
        _ => (0..2).for_each(|_| submit_tree(&executor, &task_group, &leaf_count, depth - 1)),
    };
    pool.task().group(group).execute(task).unwrap();
}

#[test]
fn group_waits_for_members_added_through_clones_in_any_pool() {
    let _watchdog = start_watchdog();
    let (group, leaf_count) = (Group::new(), Arc::default());
    let pools = [1, 3].map(|threads| ThreadPool::new(threads).unwrap());
    pools.iter().for_each(|pool| submit_tree(pool, &group, &leaf_count, 8));
    assert_eq!(group.wait(), Ok(Ending::Completed));
    assert_eq!((leaf_count.load(Relaxed), Arc::strong_count(&leaf_count)), (2 << 8, 1));
}

#[test]
fn group_waits_for_remaining_members_after_panic_and_resets() {
    let _watchdog = start_watchdog();
    let (pool, group) = (create_single_worker_builder().build().unwrap(), Group::new());
    let (last_task, latch) = create_blocking_task();
    pool.task().group(&group).execute(raise_panic).unwrap();
    pool.task().group(&group).execute(last_task).unwrap();
    latch.wait_until_started();
    assert_eq!(get_error_kind(group.wait_timeout(ONE_MILLISECOND)), Some(ErrorKind::Timeout));
    drop(latch);
    assert_eq!(group.wait(), Ok(Ending::Failed));
    assert_eq!(group.wait_timeout(Duration::ZERO), Ok(Ending::Completed));
}

#[test]
fn cancelled_group_cancels_new_members_until_next_wait() {
    let _watchdog = start_watchdog();
    let (pool, group) = (create_single_worker_builder().build().unwrap(), Group::new());
    let submit_member = || pool.task().group(&group).submit(|| 1).unwrap();
    let latch = block_worker(&pool);
    let queued_member = submit_member();
    group.cancel(false).unwrap();
    drop(latch);
    assert_eq!(
        [queued_member.wait(), submit_member().wait(), group.wait()],
        [Ok(Ending::Cancelled); 3]
    );
    assert_eq!(submit_member().get(), Ok(1));
}

#[test]
fn task_runs_after_group_and_completion_queue_are_dropped() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let latch = block_worker(&pool);
    let future = pool.task().group(&Group::new()).completions(&Completions::new(), 0).submit(|| 9);
    drop(latch);
    assert_eq!(future.unwrap().get(), Ok(9));
}

#[test]
fn completion_reports_token_status_and_code() {
    let _watchdog = start_watchdog();
    let (pool, completions) = (create_single_worker_builder().build().unwrap(), Completions::new());
    pool.task().completions(&completions, 0).execute(|| {}).unwrap();
    pool.task().completions(&completions, 1).execute(|| current::fail(4)).unwrap();
    pool.task().completions(&completions, 2).done(|_| {}).execute(raise_panic).unwrap();
    pool.task().completions(&completions, usize::MAX).delay(ONE_DAY).execute(|| {}).unwrap();
    drop(pool);
    for (token, ending, code) in [
        (0, Ending::Completed, 0),
        (1, Ending::Failed, 4),
        (2, Ending::Failed, PANIC_CODE),
        (usize::MAX, Ending::Cancelled, 0),
    ] {
        assert_eq!(completions.next(Duration::ZERO), Ok(Completion { token, ending, code }));
    }
    assert_eq!(get_error_kind(completions.next(ONE_MILLISECOND)), Some(ErrorKind::Timeout));
}

#[test]
fn completion_fd_is_readable_while_queue_is_nonempty() {
    let _watchdog = start_watchdog();
    let (pool, completions) = (create_single_worker_builder().build().unwrap(), Completions::new());
    let mut poll_fd =
        libc::pollfd { fd: completions.fd().unwrap(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    let mut poll = |timeout_ms| unsafe { libc::poll(&mut poll_fd, 1, timeout_ms) };
    assert_eq!(poll(0), 0);
    pool.task().completions(&completions, 8).execute(|| {}).unwrap();
    assert_eq!(poll(-1), 1);
    assert_eq!(completions.next(Duration::ZERO).unwrap().token, 8);
    assert_eq!(poll(0), 0);
}

#[test]
fn group_reports_failure_in_preference_to_cancellations() {
    let _watchdog = start_watchdog();
    let (pool, group) = (ThreadPool::new(1).unwrap(), Group::new());
    pool.pause().unwrap();
    for _ in 0..10 {
        let group_clone = group.clone();
        let cancel_and_panic = move || {
            group_clone.cancel(false).unwrap();
            raise_panic();
        };
        pool.task().group(&group).execute(cancel_and_panic).unwrap();
    }
    pool.resume().unwrap();
    assert_eq!(group.wait(), Ok(Ending::Failed));
    assert_eq!(pool.stats().unwrap().cancelled, 9);
}
