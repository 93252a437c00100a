//! A group wait returns after the last member finishes, however that member was added.

use std::time::Duration;

use bobbin::{Ending, Group};

use crate::{
    FOREVER, Latch, check_model, create_fixed_config, create_pool, explore, set_up,
    shut_down_and_verify, spawn,
};

#[test]
fn member_added_during_cancel_finishes_without_worker() {
    // A reconfiguration closes the lock-free path, so the member is admitted under the pool mutex.
    for uses_slow_path in [false, true] {
        explore(2, move || {
            let (pool, latch, group) =
                (create_pool(create_fixed_config(1)), Latch::new(2), Group::new());
            set_up(|| pool.prestart().unwrap());
            set_up(|| pool.execute(latch.create_barrier_task()).unwrap());
            if uses_slow_path {
                set_up(|| pool.reconfigure(create_fixed_config(1)).unwrap());
            }
            let group_clone = group.clone();
            let canceller = spawn(move || group_clone.cancel(false).unwrap());
            pool.task().group(&group).execute(|| {}).unwrap();
            canceller.join().unwrap();
            assert_eq!(group.wait().unwrap(), Ending::Cancelled);
            loom::skip_branch();
            latch.count_down();
            shut_down_and_verify(&pool);
        });
    }
}

#[test]
fn reserved_member_credits_do_not_block_waiter() {
    check_model(create_fixed_config(1), |pool| {
        let (latch, group) = (Latch::new(2), Group::new());
        set_up(|| {
            pool.task().group(&group).execute(latch.create_barrier_task()).unwrap();
            pool.task().group(&group).execute(|| {}).unwrap();
        });
        let group_clone = group.clone();
        let waiter = spawn(move || group_clone.wait().unwrap());
        // This submit finds the reserved credits exhausted and reserves more.
        pool.task().group(&group).execute(|| {}).unwrap();
        loom::skip_branch();
        latch.count_down();
        assert_eq!(waiter.join().unwrap(), Ending::Completed);
    });
}

#[test]
fn concurrent_polls_of_finished_group_both_succeed() {
    check_model(create_fixed_config(1), |pool| {
        let group = Group::new();
        set_up(|| {
            pool.pause().unwrap();
            (0..3).for_each(|_| pool.task().group(&group).execute(|| {}).unwrap());
            pool.resume().unwrap();
            pool.wait_idle(FOREVER).unwrap();
        });
        let pollers =
            [group.clone(), group].map(|group| spawn(move || group.wait_timeout(Duration::ZERO)));
        pollers.into_iter().for_each(|poller| _ = poller.join().unwrap().unwrap());
    });
}
