//! A worker that blocks on the host lock causes neither a lost task nor a lost wake-up.

#![allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

use std::{ffi::c_void, ptr};

use bobbin::ffi::{future::*, pool::*, submit::*};

use crate::{
    Latch,
    c_handles::{
        FOREVER, SendPointer, box_closure, call_closure, check_model, create_pool_with, do_nothing,
    },
    set_up, spawn,
};

loom::lazy_static! {
    /// Another thread holds the host lock until this latch reaches zero.
    static ref RELEASED: Latch = Latch::new(1);
}

unsafe extern "C-unwind" fn acquire_host_lock() -> i32 {
    RELEASED.wait();
    0
}

unsafe extern "C-unwind" fn release_host_lock(_state: i32) {}

unsafe extern "C-unwind" fn run_interpreted(closure: *mut c_void) {
    // Prevents the linker from merging this function with `call_closure`.
    call_closure(std::hint::black_box(closure));
}

/// Creates a pool with a host lock, whose workers are parked.
unsafe fn create_interpreter_pool(threads: i32, spin_ns: i64) -> *mut bobbin_pool {
    let _ = &*RELEASED;
    let pool = create_pool_with(threads, |config| {
        config.spin_ns = spin_ns;
        config.host_lock_task = Some(run_interpreted);
        config.host_lock_acquire = Some(acquire_host_lock);
        config.host_lock_release = Some(release_host_lock);
    });
    set_up(|| bobbin_pool_prestart(pool));
    pool
}

unsafe fn wait_and_free(pool: *mut bobbin_pool) {
    bobbin_pool_wait_idle(pool, FOREVER);
    loom::skip_branch();
    bobbin_pool_free(pool);
}

#[test]
fn three_host_lock_tasks_each_wake_a_worker() {
    check_model(0, || unsafe {
        let (pool, latch) = (create_interpreter_pool(3, 0), Latch::new(3));
        (0..3).for_each(|_| {
            _ = bobbin_execute(
                pool,
                Some(run_interpreted),
                box_closure(latch.create_barrier_task()),
            )
        });
        RELEASED.count_down();
        wait_and_free(pool);
    });
}

#[test]
fn task_without_host_lock_runs_while_other_workers_wait_for_lock() {
    check_model(0, || unsafe {
        let pool = create_interpreter_pool(3, 0);
        (0..2).for_each(|_| _ = bobbin_execute(pool, Some(run_interpreted), box_closure(|| {})));
        bobbin_execute(pool, Some(call_closure), box_closure(|| RELEASED.count_down()));
        wait_and_free(pool);
    });
}

#[test]
fn searching_worker_wakes_successor_after_tombstone() {
    check_model(0, || unsafe {
        let (pool, latch, mut future) =
            (create_interpreter_pool(3, 1), Latch::new(2), ptr::null_mut());
        RELEASED.count_down();
        let closure = box_closure(|| {});
        bobbin_submit(pool, Some(run_interpreted), closure, ptr::null(), &mut future);
        if bobbin_future_cancel(future, 0) == 0 {
            call_closure(closure);
        }
        bobbin_future_free(future);
        (0..2).for_each(|_| {
            _ = bobbin_execute(
                pool,
                Some(run_interpreted),
                box_closure(latch.create_barrier_task()),
            )
        });
        wait_and_free(pool);
    });
}

#[test]
fn batch_without_host_lock_can_race_shutdown_now() {
    check_model(2, || unsafe {
        let pool = create_interpreter_pool(1, 0);
        RELEASED.count_down();
        set_up(|| bobbin_execute(pool, Some(run_interpreted), box_closure(|| {})));
        let shared_handle = SendPointer(pool);
        let shutdown_thread =
            spawn(move || bobbin_pool_shutdown_now(shared_handle.get(), ptr::null_mut()));
        let args = [ptr::null_mut()];
        bobbin_execute_batch(pool, Some(do_nothing), args.as_ptr(), 1, ptr::null_mut());
        shutdown_thread.join().unwrap();
        wait_and_free(pool);
    });
}
