//! Races that only the C interface permits: using a future before its submit returns, and freeing a
//! handle that a call is still using.

#![allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

use std::{
    ffi::{CStr, c_void},
    mem, ptr,
    sync::{Arc, OnceLock},
};

use bobbin::ffi::{config::*, future::*, group::*, pool::*, status::*, submit::*};
use loom::sync::atomic::{AtomicBool, Ordering::*};

use crate::{Latch, explore, set_up, spawn};

pub const FOREVER: i64 = i64::MAX;

/// Checks `scenario`, and fails if the C interface caught a panic, which is how loom reports an
/// error.
pub fn check_model(preemptions: usize, scenario: fn()) {
    explore(preemptions, move || {
        scenario();
        let error = unsafe { CStr::from_ptr(bobbin_last_error()) };
        assert!(!error.to_bytes().starts_with(b"internal error"), "{error:?}");
    });
}

/// A raw handle that can be sent to another thread.
pub struct SendPointer<T>(pub *mut T);

unsafe impl<T> Send for SendPointer<T> {}

impl<T> SendPointer<T> {
    pub fn get(&self) -> *mut T {
        self.0
    }
}

/// Returns `closure` as the argument for [`call_closure`] and the callbacks that forward to it.
pub fn box_closure(closure: impl FnOnce() + 'static) -> *mut c_void {
    Box::into_raw(Box::new(Box::new(closure) as Box<dyn FnOnce()>)).cast()
}

pub unsafe extern "C-unwind" fn call_closure(closure: *mut c_void) {
    Box::from_raw(closure.cast::<Box<dyn FnOnce()>>())();
}

unsafe extern "C-unwind" fn call_when_done(closure: *mut c_void, _ending: bobbin_status) {
    call_closure(closure);
}

unsafe extern "C-unwind" fn call_and_discard(
    _context: *mut c_void,
    _task: bobbin_task_fn,
    closure: *mut c_void,
) -> i32 {
    call_closure(closure);
    BOBBIN_REJECT_DISCARD
}

pub unsafe extern "C-unwind" fn do_nothing(_arg: *mut c_void) {}

unsafe extern "C-unwind" fn start_thread(
    _: *mut c_void,
    run: bobbin_task_fn,
    worker: *mut c_void,
) -> i32 {
    let worker = SendPointer(worker);
    spawn(move || run.unwrap()(worker.get()));
    0
}

/// Creates a pool that, when full, calls the task's argument as a closure and then discards the
/// task.
unsafe fn create_pool(threads: i32, capacity: usize) -> *mut bobbin_pool {
    create_pool_with(threads, |config| {
        config.queue_capacity = capacity;
        config.on_reject = Some(call_and_discard);
    })
}

pub unsafe fn create_pool_with(
    threads: i32,
    configure: impl FnOnce(&mut bobbin_config),
) -> *mut bobbin_pool {
    let (mut config, mut pool) = (mem::zeroed(), ptr::null_mut());
    bobbin_config_init(&mut config, size_of::<bobbin_config>());
    (config.max_threads, config.spin_ns) = (threads, 0);
    config.thread_factory = Some(start_thread);
    configure(&mut config);
    assert_eq!(bobbin_pool_new(&config, &mut pool), BOBBIN_OK);
    pool
}

pub unsafe fn create_default_options() -> bobbin_task_options {
    let mut options = mem::zeroed();
    bobbin_task_options_init(&mut options, size_of::<bobbin_task_options>());
    options
}

unsafe fn create_group_options() -> bobbin_task_options {
    let mut options = create_default_options();
    assert_eq!(bobbin_group_new(&mut options.group), BOBBIN_OK);
    options
}

/// Passes the future from the rejection hook to a new thread, which calls `use_future` and frees
/// it.
unsafe fn race_with_acceptance(use_future: unsafe fn(*mut bobbin_future)) {
    let (pool, options, mut future) = (create_pool(1, 0), create_group_options(), ptr::null_mut());
    let latch = Latch::new(2);
    set_up(|| {
        bobbin_submit(
            pool,
            Some(call_closure),
            box_closure(latch.create_barrier_task()),
            &options,
            ptr::null_mut(),
        )
    });
    let (out, (sender, threads)) = (&raw mut future, std::sync::mpsc::channel());
    let publish_future = box_closure(move || {
        let future = SendPointer(*out);
        let thread = spawn(move || {
            use_future(future.get());
            bobbin_future_free(future.get());
        });
        sender.send(thread).unwrap();
        loom::thread::yield_now();
    });
    assert_eq!(bobbin_submit(pool, Some(do_nothing), publish_future, &options, out), BOBBIN_OK);
    bobbin_group_free(options.group);
    threads.try_recv().unwrap().join().unwrap();
    loom::skip_branch();
    latch.count_down();
    bobbin_pool_free(pool);
}

#[test]
fn future_can_be_awaited_before_task_is_accepted() {
    check_model(2, || unsafe {
        race_with_acceptance(|future| {
            assert_eq!(bobbin_future_wait(future, FOREVER), BOBBIN_ERR_DISCARDED);
        });
    });
}

#[test]
fn future_can_be_freed_before_task_is_accepted() {
    check_model(2, || unsafe { race_with_acceptance(|_| {}) });
}

#[test]
fn callback_can_free_pool_and_group_during_submit() {
    check_model(0, || unsafe {
        let (pool, mut options) = (create_pool(1, 0), create_group_options());
        assert_eq!(bobbin_pool_pause(pool), BOBBIN_OK);
        let group = options.group;
        options.rejection = BOBBIN_REJECT_DISCARD;
        options.done = Some(call_when_done);
        let free_both = box_closure(move || {
            bobbin_group_free(group);
            bobbin_pool_free(pool);
        });
        let status = bobbin_submit(pool, Some(do_nothing), free_both, &options, ptr::null_mut());
        assert_eq!(status, BOBBIN_OK);
    });
}

#[test]
fn callback_can_free_future_during_cancel() {
    check_model(0, || unsafe {
        let (pool, mut options, mut future) =
            (create_pool(1, 1), create_default_options(), ptr::null_mut());
        options.done = Some(call_when_done);
        assert_eq!(bobbin_pool_pause(pool), BOBBIN_OK);
        let out = &raw mut future;
        let free = box_closure(move || bobbin_future_free(*out));
        assert_eq!(
            set_up(|| bobbin_submit(pool, Some(do_nothing), free, &options, out)),
            BOBBIN_OK
        );
        assert_eq!(bobbin_future_cancel(*out, 0), BOBBIN_OK);
        loom::skip_branch();
        bobbin_pool_free(pool);
    });
}

#[test]
fn waiting_worker_can_free_group_before_last_submit_returns() {
    check_model(2, || unsafe {
        let (pool, mut options) = (create_pool(2, usize::MAX), create_group_options());
        let (group, latch, has_finished) =
            (options.group, Latch::new(2), Arc::new(AtomicBool::new(false)));
        let (barrier_task, observed_finished, freed) =
            (latch.create_barrier_task(), has_finished.clone(), Arc::new(OnceLock::new()));
        let freed_clone = freed.clone();
        let cancel = box_closure(move || {
            barrier_task();
            assert_eq!(bobbin_group_cancel(group, 0), BOBBIN_OK);
        });
        let wait_and_free = box_closure(move || {
            bobbin_group_wait(group, FOREVER);
            if observed_finished.load(Acquire) {
                freed_clone.set(()).unwrap();
                bobbin_group_free(group);
            }
        });
        set_up(|| bobbin_submit(pool, Some(call_closure), cancel, &options, ptr::null_mut()));
        set_up(|| bobbin_pool_prestart(pool));
        // This push also opens the lock-free path for the next submit.
        set_up(|| bobbin_execute(pool, Some(call_closure), wait_and_free));
        latch.count_down();
        options.done = Some(call_when_done);
        let set_finished = box_closure(move || has_finished.store(true, Release));
        let status = bobbin_submit(pool, Some(do_nothing), set_finished, &options, ptr::null_mut());
        assert_eq!(status, BOBBIN_OK);
        loom::skip_branch();
        bobbin_pool_free(pool);
        if freed.get().is_none() {
            bobbin_group_free(group);
        }
    });
}
