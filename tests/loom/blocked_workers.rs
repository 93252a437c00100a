//! A pool whose workers are all blocked in waits for its own queued tasks still makes progress.

use bobbin::{Completions, Config, Executor, Group, Growth, InlinePolicy, ThreadPool};

use crate::{
    FOREVER, Latch, RacyCounter, create_builder, create_fixed_config, explore, set_up,
    shut_down_and_verify,
};

fn check_last_resort_model(preemptions: usize, config: Config, scenario: fn(&ThreadPool)) {
    explore(preemptions, move || {
        let pool = create_builder(config).inline_policy(InlinePolicy::LastResort).build().unwrap();
        scenario(&pool);
        shut_down_and_verify(&pool);
    });
}

/// Returns a task that waits at `latch`, submits a child and waits for it.
fn create_parent_task(pool: &Executor, latch: &Latch) -> impl FnOnce() + Send + 'static {
    let (executor, barrier_task) = (pool.clone(), latch.create_barrier_task());
    move || {
        barrier_task();
        let counter = RacyCounter::new();
        executor.submit(counter.create_step(1)).unwrap().get().unwrap();
        assert_eq!(counter.get(), 1);
    }
}

#[test]
fn last_worker_to_block_runs_child_inline() {
    check_last_resort_model(0, create_fixed_config(2), |pool| {
        let latch = Latch::new(3);
        let parents = set_up(|| [(); 2].map(|()| pool.submit(create_parent_task(pool, &latch))));
        latch.count_down();
        parents.into_iter().for_each(|parent| parent.unwrap().get().unwrap());
    });
}

#[test]
fn worker_that_blocks_after_another_runs_child_inline() {
    check_last_resort_model(1, create_fixed_config(2), |pool| {
        let (first_latch, second_latch) = (Latch::new(2), Latch::new(2));
        let [first_parent, second_parent] = set_up(|| {
            [&first_latch, &second_latch].map(|latch| pool.submit(create_parent_task(pool, latch)))
        });
        set_up(|| first_latch.count_down());
        second_latch.count_down();
        second_parent.unwrap().get().unwrap();
        loom::skip_branch();
        first_parent.unwrap().get().unwrap();
    });
}

#[test]
fn last_worker_to_block_wakes_waiter_that_has_queued_task() {
    check_last_resort_model(1, create_fixed_config(2), |pool| {
        let (latch, group) = (Latch::new(3), Group::new());
        let (barrier_task, group_clone) = (latch.create_barrier_task(), group.clone());
        let wait_for_parent = move || {
            barrier_task();
            group_clone.wait().unwrap();
        };
        let waiter = set_up(|| {
            pool.task().group(&group).execute(create_parent_task(pool, &latch)).unwrap();
            pool.submit(wait_for_parent).unwrap()
        });
        latch.count_down();
        waiter.get().unwrap();
    });
}

#[test]
fn exit_of_only_unblocked_worker_wakes_waiter() {
    check_last_resort_model(1, create_fixed_config(2), |pool| {
        let latch = Latch::new(3);
        let parent = set_up(|| {
            pool.execute(latch.create_barrier_task()).unwrap();
            let parent = pool.submit(create_parent_task(pool, &latch)).unwrap();
            pool.reconfigure(create_fixed_config(1)).unwrap();
            parent
        });
        latch.count_down();
        parent.get().unwrap();
    });
}

#[test]
fn shutdown_wakes_waiter_whose_child_is_queued() {
    check_last_resort_model(1, create_fixed_config(2), |pool| {
        let executor = pool.executor();
        let pause_and_wait = move || {
            executor.pause().unwrap();
            executor.submit(|| {}).unwrap().get().unwrap();
        };
        set_up(|| pool.prestart().unwrap());
        let parent = set_up(|| pool.submit(pause_and_wait).unwrap());
        pool.shutdown().unwrap();
        parent.get().unwrap();
    });
}

#[test]
fn blocked_worker_starts_another_in_preference_to_running_inline() {
    let config =
        Config { core_threads: Some(1), growth: Growth::QueueFirst, ..create_fixed_config(2) };
    check_last_resort_model(1, config, |pool| {
        let executor = pool.executor();
        let parent = pool.submit(move || executor.submit(bobbin::current::worker_index)?.get());
        assert_eq!(parent.unwrap().get(), Ok(Ok(Some(1))));
    });
}

#[test]
fn only_worker_runs_task_added_to_its_completion_queue_during_wait() {
    check_last_resort_model(2, create_fixed_config(1), |pool| {
        let completions = std::sync::Arc::new(Completions::new());
        let reader_completions = completions.clone();
        let reader = pool.submit(move || reader_completions.next(FOREVER).unwrap().token);
        pool.task().completions(&completions, 7).execute(|| {}).unwrap();
        assert_eq!(reader.unwrap().get(), Ok(7));
    });
}

#[test]
fn only_worker_runs_member_added_to_its_group_during_wait() {
    explore(1, || {
        let [pool, other_pool] = [(); 2].map(|()| crate::create_pool(create_fixed_config(1)));
        let (group, latch) = (Group::new(), Latch::new(2));
        let group_clone = group.clone();
        set_up(|| other_pool.task().group(&group).execute(latch.create_barrier_task()).unwrap());
        let waiter = pool.submit(move || group_clone.wait().unwrap()).unwrap();
        pool.task().group(&group).execute(latch.create_barrier_task()).unwrap();
        waiter.get().unwrap();
        shut_down_and_verify(&pool);
        other_pool.shutdown().unwrap();
    });
}
