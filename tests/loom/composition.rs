//! Adding a callback or a dependency while its future finishes, and a strand's hand-over.

#![allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

use std::{ffi::c_void, ptr};

use bobbin::ffi::{future::*, pool::*, promise::*, status::*, strand::*, submit::*};

use crate::{
    Latch, RacyCounter,
    c_handles::{
        FOREVER, SendPointer, box_closure, call_closure, check_model, create_default_options,
        create_pool_with, do_nothing,
    },
    set_up, spawn,
};

type Future = *mut bobbin_future;

unsafe extern "C" fn call_callback(closure: *mut c_void, _ending: bobbin_status) {
    call_closure(closure);
}

unsafe fn create_started_pool(threads: i32) -> *mut bobbin_pool {
    set_up(|| {
        let pool = create_pool_with(threads, |_| {});
        assert_eq!(bobbin_pool_prestart(pool), BOBBIN_OK);
        pool
    })
}

unsafe fn create_serial_strand(pool: *mut bobbin_pool) -> *mut bobbin_strand {
    let mut strand = ptr::null_mut();
    assert_eq!(bobbin_strand_new(pool, 1, usize::MAX, &mut strand), BOBBIN_OK);
    strand
}

/// Submits `task`, or a task that does nothing, which may then be cancelled without a leak.
unsafe fn submit(
    pool: *mut bobbin_pool,
    strand: *mut bobbin_strand,
    dependencies: &[Future],
    task: Option<Box<dyn FnOnce()>>,
) -> Future {
    let (mut options, mut future) = (create_default_options(), ptr::null_mut());
    (options.dependencies, options.dependency_count) = (dependencies.as_ptr(), dependencies.len());
    options.strand = strand;
    let status = match task {
        Some(task) => {
            bobbin_submit(pool, Some(call_closure), box_closure(task), &options, &mut future)
        }
        None => bobbin_submit(pool, Some(do_nothing), ptr::null_mut(), &options, &mut future),
    };
    assert_eq!(status, BOBBIN_OK);
    future
}

fn box_task(task: impl FnOnce() + 'static) -> Option<Box<dyn FnOnce()>> {
    Some(Box::new(task))
}

/// Returns a promise's future, and a closure that completes and frees the promise.
unsafe fn create_promise(final_status: bobbin_status) -> (Future, impl FnOnce() + Send) {
    let (mut promise, mut future) = (ptr::null_mut(), ptr::null_mut());
    assert_eq!(bobbin_promise_new(&mut promise, &mut future), BOBBIN_OK);
    let promise = SendPointer(promise);
    let complete = move || {
        assert_eq!(bobbin_promise_complete(promise.get(), final_status, 0), BOBBIN_OK);
        bobbin_promise_free(promise.get());
    };
    (future, complete)
}

unsafe fn free_handles(pool: *mut bobbin_pool, futures: &[Future]) {
    loom::skip_branch();
    futures.iter().for_each(|&future| bobbin_future_free(future));
    bobbin_pool_free(pool);
}

#[test]
fn callback_added_during_completion_runs_once_and_observes_result() {
    check_model(3, || unsafe {
        let ((future, complete), counter) = (create_promise(BOBBIN_OK), RacyCounter::new());
        let write_result = counter.create_step(1);
        let completer = spawn(move || (write_result(), complete()).1);
        let callback = box_closure(counter.create_step(2));
        assert_eq!(bobbin_future_add_callback(future, Some(call_callback), callback), BOBBIN_OK);
        bobbin_future_free(future);
        completer.join().unwrap();
        assert_eq!(counter.get(), 2);
    });
}

#[test]
fn dependent_submitted_during_completion_runs_and_observes_result() {
    check_model(2, || unsafe {
        let (pool, counter) = (create_started_pool(1), RacyCounter::new());
        let ((future, complete), write_result) =
            (create_promise(BOBBIN_OK), counter.create_step(1));
        let completer = spawn(move || (write_result(), complete()).1);
        let dependent = submit(pool, ptr::null_mut(), &[future], box_task(counter.create_step(2)));
        assert_eq!((bobbin_future_wait(dependent, FOREVER), counter.get()), (BOBBIN_OK, 2));
        completer.join().unwrap();
        free_handles(pool, &[future, dependent]);
    });
}

#[test]
fn dependent_submitted_during_failure_is_cancelled() {
    check_model(2, || unsafe {
        let pool = create_started_pool(1);
        let (future, fail) = create_promise(BOBBIN_ERR_FAILED);
        let completer = spawn(fail);
        let dependent = submit(pool, ptr::null_mut(), &[future], None);
        assert_eq!(bobbin_future_wait(dependent, FOREVER), BOBBIN_ERR_CANCELLED);
        completer.join().unwrap();
        free_handles(pool, &[future, dependent]);
    });
}

#[test]
fn dependent_of_two_concurrent_completions_observes_both() {
    check_model(2, || unsafe {
        let (pool, counters) = (create_started_pool(1), [RacyCounter::new(), RacyCounter::new()]);
        let (first, complete_first) = create_promise(BOBBIN_OK);
        let (second, complete_second) = create_promise(BOBBIN_OK);
        let [write_first, write_second] = counters.each_ref().map(|counter| counter.create_step(1));
        let read_both = move || assert_eq!(counters.map(|counter| counter.get()), [1, 1]);
        let dependent =
            set_up(|| submit(pool, ptr::null_mut(), &[first, second], box_task(read_both)));
        let completer = spawn(move || (write_first(), complete_first()).1);
        write_second();
        complete_second();
        assert_eq!(bobbin_future_wait(dependent, FOREVER), BOBBIN_OK);
        completer.join().unwrap();
        free_handles(pool, &[first, second, dependent]);
    });
}

#[test]
fn dependent_that_becomes_ready_during_shutdown_finishes_before_termination() {
    check_model(2, || unsafe {
        let pool = create_started_pool(1);
        let (future, complete) = create_promise(BOBBIN_OK);
        let dependent = set_up(|| submit(pool, ptr::null_mut(), &[future], None));
        let completer = spawn(complete);
        assert_eq!(bobbin_pool_shutdown(pool), BOBBIN_OK);
        assert_eq!(bobbin_pool_await_termination(pool, FOREVER), BOBBIN_OK);
        assert!([BOBBIN_OK, BOBBIN_ERR_CANCELLED].contains(&bobbin_future_wait(dependent, 0)));
        completer.join().unwrap();
        free_handles(pool, &[future, dependent]);
    });
}

#[test]
fn task_submitted_during_hand_over_runs_after_its_predecessor() {
    check_model(1, || unsafe {
        let (pool, latch, counter) = (create_started_pool(2), Latch::new(2), RacyCounter::new());
        let strand = create_serial_strand(pool);
        let (barrier_task, step) = (latch.create_barrier_task(), counter.create_step(1));
        let first = set_up(|| submit(pool, strand, &[], box_task(|| (barrier_task(), step()).1)));
        latch.count_down();
        let second = submit(pool, strand, &[], box_task(counter.create_step(2)));
        bobbin_strand_free(strand);
        assert_eq!((bobbin_future_wait(second, FOREVER), counter.get()), (BOBBIN_OK, 2));
        free_handles(pool, &[first, second]);
    });
}

#[test]
fn hand_over_skips_task_that_is_cancelled_meanwhile() {
    check_model(1, || unsafe {
        let (pool, latch, counter) = (create_started_pool(1), Latch::new(2), RacyCounter::new());
        let strand = create_serial_strand(pool);
        let (barrier_task, step) = (latch.create_barrier_task(), counter.create_step(1));
        let tasks =
            [box_task(|| (barrier_task(), step()).1), None, box_task(counter.create_step(2))];
        let futures = set_up(|| tasks.map(|task| submit(pool, strand, &[], task)));
        bobbin_strand_free(strand);
        latch.count_down();
        bobbin_future_cancel(futures[1], 0);
        assert_eq!((bobbin_future_wait(futures[2], FOREVER), counter.get()), (BOBBIN_OK, 2));
        free_handles(pool, &futures);
    });
}

#[test]
fn strand_task_runs_when_its_dependency_finishes_during_hand_over() {
    check_model(2, || unsafe {
        let (pool, latch) = (create_started_pool(1), Latch::new(2));
        let (strand, (future, complete)) = (create_serial_strand(pool), create_promise(BOBBIN_OK));
        let first = set_up(|| submit(pool, strand, &[], box_task(latch.create_barrier_task())));
        let second = set_up(|| submit(pool, strand, &[future], None));
        bobbin_strand_free(strand);
        latch.count_down();
        complete();
        assert_eq!(bobbin_future_wait(second, FOREVER), BOBBIN_OK);
        free_handles(pool, &[future, first, second]);
    });
}

#[test]
fn task_submitted_while_dependent_becomes_ready_gets_its_own_worker() {
    check_model(1, || unsafe {
        let pool = create_pool_with(2, |config| config.core_threads = 1);
        let (latch, barrier) = (Latch::new(2), Latch::new(2));
        let [root_task, dependent_task, unrelated_task] =
            [&latch, &barrier, &barrier].map(|latch| box_task(latch.create_barrier_task()));
        let root = set_up(|| submit(pool, ptr::null_mut(), &[], root_task));
        let dependent = set_up(|| submit(pool, ptr::null_mut(), &[root], dependent_task));
        latch.count_down();
        assert_eq!(bobbin_future_wait(root, FOREVER), BOBBIN_OK);
        let unrelated = submit(pool, ptr::null_mut(), &[], unrelated_task);
        barrier.wait();
        free_handles(pool, &[root, dependent, unrelated]);
    });
}
