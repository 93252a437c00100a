//! Adding and removing a listener, through `bobbin_future_wait_any`, while its task finishes.

#![allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

use std::ptr;

use bobbin::ffi::{future::*, pool::*, status::*, submit::*};

use crate::{
    Latch, RacyCounter,
    c_handles::{FOREVER, SendPointer, box_closure, call_closure, check_model, create_pool_with},
    set_up, spawn,
};

unsafe fn submit(pool: *mut bobbin_pool, task: impl FnOnce() + 'static) -> *mut bobbin_future {
    let mut future = ptr::null_mut();
    let status =
        bobbin_submit(pool, Some(call_closure), box_closure(task), ptr::null(), &mut future);
    assert_eq!(status, BOBBIN_OK);
    future
}

/// Returns the index of a future that has completed.
unsafe fn wait_any(futures: &[*mut bobbin_future]) -> usize {
    let mut index = usize::MAX;
    let status = bobbin_future_wait_any(futures.as_ptr(), futures.len(), FOREVER, &mut index);
    assert_eq!(status, BOBBIN_OK);
    index
}

unsafe fn free_handles(pool: *mut bobbin_pool, futures: &[*mut bobbin_future]) {
    loom::skip_branch();
    futures.iter().for_each(|&future| bobbin_future_free(future));
    bobbin_pool_free(pool);
}

#[test]
fn listener_added_during_completion_observes_task() {
    check_model(2, || unsafe {
        let (pool, counter) = (create_pool_with(1, |_| {}), RacyCounter::new());
        let futures = [submit(pool, counter.create_step(1))];
        assert_eq!((wait_any(&futures), counter.get()), (0, 1));
        free_handles(pool, &futures);
    });
}

#[test]
fn listener_can_be_removed_while_its_task_finishes() {
    check_model(2, || unsafe {
        let (pool, latch) = (create_pool_with(1, |_| {}), Latch::new(2));
        let counter = RacyCounter::new();
        let (barrier_task, step) = (latch.create_barrier_task(), counter.create_step(1));
        let first_task = move || (barrier_task(), step()).1;
        let futures = set_up(|| [submit(pool, first_task), submit(pool, || {})]);
        latch.count_down();
        assert!(wait_any(&futures) < 2);
        assert_eq!(counter.get(), 1);
        free_handles(pool, &futures);
    });
}

#[test]
fn two_listeners_added_concurrently_are_both_notified() {
    check_model(1, || unsafe {
        let (pool, latch) = (create_pool_with(1, |_| {}), Latch::new(2));
        let futures = set_up(|| [submit(pool, latch.create_barrier_task())]);
        let future = SendPointer(futures[0]);
        let waiter = spawn(move || wait_any(&[future.get()]));
        latch.count_down();
        assert_eq!((wait_any(&futures), waiter.join().unwrap()), (0, 0));
        free_handles(pool, &futures);
    });
}

#[test]
fn only_worker_runs_task_that_it_awaits_with_wait_any() {
    check_model(2, || unsafe {
        let pool = create_pool_with(1, |_| {});
        let parent = submit(pool, move || {
            let children = [submit(pool, || {}), submit(pool, || {})];
            wait_any(&children);
            children.into_iter().for_each(|child| bobbin_future_free(child));
        });
        wait_any(&[parent]);
        free_handles(pool, &[parent]);
    });
}
