//! A panic in user code does not propagate beyond its task.

use std::{panic, sync::mpsc, thread};

use bobbin::{Ending, ErrorKind, Executor, PANIC_CODE, Rejection, ThreadPool, current};

use crate::support::*;

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        raise_panic();
    }
}

/// A panic payload whose destructor panics with another `RecursivePayload`.
struct RecursivePayload;

impl Drop for RecursivePayload {
    fn drop(&mut self) {
        panic::resume_unwind(Box::new(Self));
    }
}

fn create_task_with_panicking_capture() -> impl FnOnce() + Send + 'static {
    let capture = PanicsOnDrop;
    move || drop(capture)
}

#[track_caller]
fn assert_worker_survived(pool: &Executor, expected_failed_count: u64) {
    assert_eq!(pool.submit(|| 5).unwrap().get(), Ok(5));
    let stats = pool.stats().unwrap();
    assert_eq!((stats.failed, stats.threads_started), (expected_failed_count, 1));
}

#[test]
fn task_panic_fails_only_that_task() {
    let _watchdog = start_watchdog();
    let (sender, endings) = mpsc::channel();
    let pool = create_single_worker_builder()
        .after_task(move |ending| sender.send(ending).unwrap())
        .build()
        .unwrap();
    pool.execute(raise_panic).unwrap();
    let future = pool.submit(raise_panic).unwrap();
    assert_eq!((future.wait(), future.code()), (Ok(Ending::Failed), PANIC_CODE));
    assert_worker_survived(&pool, 2);
    let endings = Vec::from_iter(endings.try_iter());
    assert_eq!(endings, [Ending::Failed, Ending::Failed, Ending::Completed]);
}

#[test]
fn worker_survives_panic_in_payload_drop() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    pool.execute(|| panic::resume_unwind(Box::new(PanicsOnDrop))).unwrap();
    pool.execute(|| panic::resume_unwind(Box::new(RecursivePayload))).unwrap();
    assert_worker_survived(&pool, 2);
}

#[test]
fn panic_payload_is_dropped() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let (payload, receiver) = mpsc::channel::<()>();
    pool.execute(move || panic::resume_unwind(Box::new(payload))).unwrap();
    pool.wait_idle(FOREVER).unwrap();
    assert_eq!(receiver.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn panic_in_capture_drop_fails_task() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    pool.execute(create_task_with_panicking_capture()).unwrap();
    assert_eq!(
        pool.submit(create_task_with_panicking_capture()).unwrap().wait(),
        Ok(Ending::Failed)
    );
    assert_worker_survived(&pool, 2);
}

#[test]
fn panic_in_capture_drop_of_unstarted_task_is_caught() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::with_config(create_bounded_config(3, Rejection::Abort)).unwrap();
    pool.pause().unwrap();
    let cancelled = pool.submit(create_task_with_panicking_capture()).unwrap();
    assert_eq!((cancelled.cancel(false), cancelled.wait()), (Ok(()), Ok(Ending::Cancelled)));

    (0..3).for_each(|_| pool.execute(create_task_with_panicking_capture()).unwrap());
    assert_eq!(
        get_error_kind(pool.execute(create_task_with_panicking_capture())),
        Some(ErrorKind::Full)
    );
    assert_eq!(
        get_error_kind(pool.submit(create_task_with_panicking_capture())),
        Some(ErrorKind::Full)
    );
    assert_eq!(pool.shutdown_now(), Ok(3));
    pool.await_termination(FOREVER).unwrap();
}

#[test]
fn panic_in_unread_result_drop_is_ignored() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let latch = block_worker(&pool);
    drop(pool.submit(|| PanicsOnDrop).unwrap());
    drop(latch);
    assert_worker_survived(&pool, 0);
}

#[test]
fn caller_runs_panic_does_not_unwind_submitter() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::with_config(create_bounded_config(0, Rejection::CallerRuns)).unwrap();
    let _latch = block_worker(&pool);
    let caller = thread::current().id();
    assert_eq!(pool.submit(|| thread::current().id()).unwrap().get(), Ok(caller));
    assert_eq!(pool.execute(raise_panic), Ok(()));
    assert_eq!(pool.stats().unwrap().failed, 1);
}

#[test]
fn nested_task_panic_does_not_fail_waiter() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let executor = pool.executor();
    let outer = pool.submit(move || executor.submit(raise_panic).unwrap().wait()).unwrap();
    assert_eq!(outer.get(), Ok(Ok(Ending::Failed)));
    assert_worker_survived(&pool, 1);
}

#[test]
fn done_callback_panic_preserves_task_status() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let future = pool.task().done(|_| raise_panic()).submit(|| 1).unwrap();
    assert_eq!((future.wait(), future.code()), (Ok(Ending::Completed), 0));
    assert_worker_survived(&pool, 0);
}

#[test]
fn before_task_panic_fails_task() {
    let _watchdog = start_watchdog();
    let pending_panic = std::sync::Mutex::new(Some(raise_panic));
    let take_panic = move || pending_panic.lock().unwrap().take();
    let pool = create_single_worker_builder()
        .before_task(move || take_panic().iter().for_each(|raise_panic| raise_panic()))
        .build()
        .unwrap();
    let future = pool.submit(|| 1).unwrap();
    assert_eq!((future.wait(), future.code()), (Ok(Ending::Failed), PANIC_CODE));
    assert_worker_survived(&pool, 1);
}

#[test]
fn on_reject_panic_rejects_task() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::builder(create_bounded_config(0, Rejection::CallerRuns))
        .on_reject(|| panic::resume_unwind(Box::new(())))
        .build()
        .unwrap();
    let latch = block_worker(&pool);
    assert_eq!(get_error_kind(pool.execute(|| {})), Some(ErrorKind::Full));
    drop(latch);
    pool.wait_idle(FOREVER).unwrap();
    assert_worker_survived(&pool, 0);
}

#[test]
fn panics_in_other_hooks_are_ignored() {
    let _watchdog = start_watchdog();
    let (sender, hook_calls) = mpsc::channel();
    let create_hook = |name: &'static str| {
        let sender = sender.clone();
        move || {
            sender.send(name).unwrap();
            raise_panic();
        }
    };
    let [start, after, unrun, stop, terminated] =
        ["start", "after", "unrun", "stop", "terminated"].map(create_hook);
    let pool = create_single_worker_builder()
        .on_thread_start(move |_| start())
        .after_task(move |_| after())
        .on_unrun(move |_| unrun())
        .on_thread_stop(move |_| stop())
        .on_terminated(terminated)
        .build()
        .unwrap();
    assert_worker_survived(&pool, 0);
    let future = pool.task().delay(ONE_DAY).submit(|| {}).unwrap();
    assert_eq!((future.cancel(false), future.wait()), (Ok(()), Ok(Ending::Cancelled)));
    drop(pool);
    let hook_calls = Vec::from_iter(hook_calls.try_iter());
    assert_eq!(hook_calls, ["start", "after", "unrun", "stop", "terminated"]);
}

#[test]
fn periodic_task_finishes_at_first_panic() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let (sender, runs) = mpsc::channel();
    let future = pool.task().repeat(ONE_MILLISECOND, move || {
        sender.send(current::worker_index()).unwrap();
        raise_panic();
    });
    assert_eq!(future.unwrap().wait(), Ok(Ending::Failed));
    assert_eq!(Vec::from_iter(runs), [Some(0)]);
    assert_worker_survived(&pool, 1);
}

#[test]
fn panic_in_drop_of_rejected_batch_tasks_is_caught() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    pool.shutdown().unwrap();
    let tasks =
        Vec::from([PanicsOnDrop, PanicsOnDrop, PanicsOnDrop].map(|capture| || drop(capture)));
    let (accepted_count, result) = pool.execute_batch(tasks);
    assert_eq!((accepted_count, get_error_kind(result)), (0, Some(ErrorKind::Shutdown)));
}

#[test]
fn panic_in_hook_drop_of_detached_pool_is_caught() {
    let _watchdog = start_watchdog();
    let (sender, receiver) = mpsc::channel::<()>();
    let captures = (PanicsOnDrop, sender);
    let pool = create_single_worker_builder().before_task(move || _ = &captures).build().unwrap();
    let latch = block_worker(&pool);
    pool.detach();
    drop(latch);
    assert!(receiver.recv().is_err());
}
