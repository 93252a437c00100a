//! Exactly one thread finishes a task, and its waiters observe all of its writes.

use std::{sync::Arc, time::Duration};

use bobbin::{Completions, Ending, Group};

use crate::{
    FOREVER, RacyCounter, check_large_model, check_model, create_fixed_config, set_up, spawn,
};

#[test]
fn task_is_either_cancelled_or_run() {
    check_model(create_fixed_config(1), |pool| {
        pool.prestart().unwrap();
        let (run_count, done_count, next_run_count) =
            (RacyCounter::new(), RacyCounter::new(), RacyCounter::new());
        let increment_done_count = done_count.create_step(1);
        let future =
            pool.task().done(|_| increment_done_count()).submit(run_count.create_step(1)).unwrap();
        pool.execute(next_run_count.create_step(1)).unwrap();
        let cancelled = future.cancel(false).is_ok();
        let ending = future.wait().unwrap();
        assert_eq!(ending == Ending::Cancelled, cancelled);
        assert_eq!(
            (run_count.get(), done_count.get()),
            (usize::from(ending == Ending::Completed), 1)
        );
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(next_run_count.get(), 1);
    });
}

#[test]
fn compaction_preserves_live_task_behind_tombstone() {
    check_large_model(create_fixed_config(1), |pool| {
        pool.prestart().unwrap();
        let counter = RacyCounter::new();
        pool.execute(counter.create_step(1)).unwrap();
        let cancelled_futures = [(); 2].map(|()| pool.submit(|| {}).unwrap());
        cancelled_futures.iter().for_each(|future| _ = future.cancel(false));
        pool.execute(counter.create_step(2)).unwrap();
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(counter.get(), 2);
    });
}

#[test]
fn two_waiters_observe_final_status() {
    check_large_model(create_fixed_config(1), |pool| {
        let counter = RacyCounter::new();
        let future = std::sync::Arc::new(pool.submit(counter.create_step(1)).unwrap());
        let shared_handle = future.clone();
        let waiter = spawn(move || shared_handle.wait().unwrap());
        assert_eq!((future.wait().unwrap(), counter.get()), (Ending::Completed, 1));
        assert_eq!(waiter.join().unwrap(), Ending::Completed);
    });
}

#[test]
fn child_runs_once_on_waiter_or_other_worker() {
    check_large_model(create_fixed_config(2), |pool| {
        let (executor, counter) = (pool.executor(), RacyCounter::new());
        let child = counter.create_step(1);
        pool.prestart().unwrap();
        let parent = pool.submit(move || executor.submit(child).unwrap().wait().unwrap()).unwrap();
        assert_eq!((parent.get().unwrap(), counter.get()), (Ending::Completed, 1));
    });
}

#[test]
fn group_waits_for_member_added_by_member() {
    check_model(create_fixed_config(1), |pool| {
        let (executor, group, counter) = (pool.executor(), Group::new(), RacyCounter::new());
        let (group_clone, child) = (group.clone(), counter.create_step(1));
        pool.task()
            .group(&group)
            .execute(move || executor.task().group(&group_clone).execute(child).unwrap())
            .unwrap();
        assert_eq!((group.wait().unwrap(), counter.get()), (Ending::Completed, 1));
    });
}

#[test]
fn task_is_freed_after_worker_and_future_release_it() {
    check_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        let future = pool.submit(|| {}).unwrap();
        spawn(|| drop(future)).join().unwrap();
    });
}

#[test]
fn unread_result_is_dropped_once_after_creation() {
    struct Value(RacyCounter);

    impl Drop for Value {
        fn drop(&mut self) {
            self.0.add(1);
        }
    }

    check_large_model(create_fixed_config(1), |pool| {
        let counter = RacyCounter::new();
        let (increment, value) = (counter.create_step(1), Value(counter.clone()));
        let future = pool.submit(move || (increment(), value)).unwrap();
        spawn(|| drop(future)).join().unwrap();
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(counter.get(), 2);
    });
}

#[test]
fn pool_becomes_idle_after_future_completes() {
    check_model(create_fixed_config(1), |pool| {
        let future = pool.submit(|| {}).unwrap();
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(future.wait_timeout(Duration::ZERO).unwrap(), Ending::Completed);
    });
}

#[test]
fn pool_becomes_idle_after_cancelled_future_completes() {
    check_model(create_fixed_config(1), |pool| {
        let future = set_up(|| {
            pool.pause().unwrap();
            std::sync::Arc::new(pool.submit(|| {}).unwrap())
        });
        let shared_handle = future.clone();
        spawn(move || shared_handle.cancel(false).unwrap());
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(future.wait_timeout(Duration::ZERO).unwrap(), Ending::Cancelled);
    });
}

#[test]
fn completed_future_has_completion_queue_entry() {
    check_model(create_fixed_config(1), |pool| {
        let queue = Completions::new();
        pool.task().completions(&queue, 7).submit(|| {}).unwrap().get().unwrap();
        assert_eq!(queue.next(Duration::ZERO).unwrap().token, 7);
    });
}

#[test]
fn completed_count_never_exceeds_submitted_count() {
    check_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        let executor = pool.executor();
        let observer = spawn(move || executor.stats().unwrap());
        (0..2).for_each(|_| pool.execute(|| {}).unwrap());
        let stats = observer.join().unwrap();
        assert!(stats.completed <= stats.submitted);
    });
}

#[test]
fn completion_wakes_reader_of_empty_queue() {
    check_model(create_fixed_config(1), |pool| {
        let (queue, counter) = (Completions::new(), RacyCounter::new());
        pool.task().completions(&queue, 7).execute(counter.create_step(1)).unwrap();
        assert_eq!((queue.next(FOREVER).unwrap().token, counter.get()), (7, 1));
    });
}

#[test]
fn two_readers_each_receive_one_completion() {
    check_large_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        let queue = Arc::new(Completions::new());
        let reader_queue = queue.clone();
        let reader = spawn(move || reader_queue.next(FOREVER).unwrap().token);
        (1..=2).for_each(|token| pool.task().completions(&queue, token).execute(|| {}).unwrap());
        assert_eq!(queue.next(FOREVER).unwrap().token + reader.join().unwrap(), 3);
    });
}

#[test]
fn wait_idle_includes_concurrently_submitted_child() {
    check_model(create_fixed_config(1), |pool| {
        set_up(|| pool.prestart().unwrap());
        let (executor, counter) = (pool.executor(), RacyCounter::new());
        let child = counter.create_step(1);
        pool.execute(move || executor.execute(child).unwrap()).unwrap();
        pool.wait_idle(FOREVER).unwrap();
        assert_eq!(counter.get(), 1);
    });
}
