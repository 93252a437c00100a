use std::{
    cell::Cell,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use bobbin::{Ending, ErrorKind, Priority, Rejection, ThreadPool, current};

use crate::support::*;

#[test]
fn result_requires_only_send() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let future = pool.submit(|| Cell::new(Box::new([7_u8; 1000]))).unwrap();
    let value = thread::spawn(move || future.get()).join().unwrap();
    assert_eq!(*value.unwrap().into_inner(), [7; 1000]);
}

#[test]
fn future_outlives_pool_and_allows_repeated_waits() {
    let _watchdog = start_watchdog();
    let future =
        create_single_worker_builder().build().unwrap().submit(|| String::from("kept")).unwrap();
    assert_eq!(future.wait_timeout(Duration::ZERO), Ok(Ending::Completed));
    assert_eq!(get_error_kind(future.cancel(true)), Some(ErrorKind::Started));
    assert_eq!((future.wait(), future.code()), (Ok(Ending::Completed), 0));
    assert_eq!(future.get().unwrap(), "kept");
}

#[test]
fn timed_out_wait_preserves_result() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let latch = block_worker(&pool);
    let future = pool.submit(|| 3).unwrap();
    for timeout in [Duration::ZERO, ONE_MILLISECOND] {
        assert_eq!(get_error_kind(future.wait_timeout(timeout)), Some(ErrorKind::Timeout));
    }
    drop(latch);
    assert_eq!(future.get(), Ok(3));
}

#[test]
fn unread_result_of_zero_sized_closure_is_dropped() {
    static VALUE: std::sync::LazyLock<Arc<()>> = std::sync::LazyLock::new(Arc::default);
    let _watchdog = start_watchdog();
    let future = create_single_worker_builder().build().unwrap().submit(|| VALUE.clone()).unwrap();
    assert_eq!(Arc::strong_count(&VALUE), 2);
    drop(future);
    assert_eq!(Arc::strong_count(&VALUE), 1);
}

#[test]
fn unread_result_is_dropped() {
    let _watchdog = start_watchdog();
    let (pool, value) = (create_single_worker_builder().build().unwrap(), Arc::new(()));
    let submit = || {
        let value = value.clone();
        pool.submit(move || value).unwrap()
    };
    let latch = block_worker(&pool);
    drop(submit());
    let future = submit();
    drop(latch);
    future.wait().unwrap();
    assert_eq!(Arc::strong_count(&value), 2);
    drop(future);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn failed_task_reports_code_and_drops_result() {
    let _watchdog = start_watchdog();
    let (pool, value) = (create_single_worker_builder().build().unwrap(), Arc::new(()));
    let task_value = value.clone();
    let future = pool.submit(move || {
        current::fail(17);
        task_value
    });
    let future = future.unwrap();
    assert_eq!((future.wait(), future.code()), (Ok(Ending::Failed), 17));
    assert_eq!(get_error_kind(future.get()), Some(ErrorKind::Ended(Ending::Failed)));
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn result_is_dropped_only_if_task_observed_interrupt() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    for checks_interrupt in [true, false] {
        let (wait_for_latch, latch) = create_blocking_task();
        let future = pool.submit(move || {
            wait_for_latch();
            checks_interrupt && current::interrupted()
        });
        let future = future.unwrap();
        latch.wait_until_started();
        assert_eq!(get_error_kind(future.cancel(true)), Some(ErrorKind::Started));
        drop(latch);
        assert_eq!(
            get_error_kind(future.get()),
            checks_interrupt.then_some(ErrorKind::Ended(Ending::Interrupted))
        );
    }
}

#[test]
fn get_and_done_report_status_of_unstarted_task() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::with_config(create_bounded_config(2, Rejection::Abort)).unwrap();
    let _latch = block_worker(&pool);
    let (sender, endings) = mpsc::channel();
    let create_submission = || {
        let sender = sender.clone();
        pool.task().done(move |ending| sender.send(ending).unwrap())
    };
    let assert_ending = |future: bobbin::Future<()>, ending, expected_text| {
        let error = future.get().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Ended(ending));
        assert!(error.to_string().contains(expected_text), "{error}");
        assert_eq!(endings.try_recv(), Ok(ending));
    };

    assert_ending(
        create_submission().deadline(ONE_MILLISECOND).submit(|| {}).unwrap(),
        Ending::Expired,
        "deadline",
    );
    let queued = create_submission().submit(|| {}).unwrap();
    pool.execute(|| {}).unwrap();
    let discarded = create_submission().rejection(Rejection::Discard).submit(|| {}).unwrap();
    assert_ending(discarded, Ending::Discarded, "discarded");

    // `done` is not called for a rejected task; otherwise the next assertion would receive its
    // status.
    assert_eq!(
        get_error_kind(create_submission().admit_timeout(ONE_MILLISECOND).submit(|| {})),
        Some(ErrorKind::Full)
    );
    queued.cancel(false).unwrap();
    assert_ending(queued, Ending::Cancelled, "cancelled");
    drop(sender);
    assert_eq!(endings.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn queue_runs_tasks_in_priority_order() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let latch = block_worker(&pool);
    let (sender, receiver) = mpsc::channel();
    for priority in [Priority::Low, Priority::Normal, Priority::High] {
        let sender = sender.clone();
        pool.task().priority(priority).execute(move || sender.send(priority).unwrap()).unwrap();
    }
    drop((latch, sender));
    assert_eq!(Vec::from_iter(receiver), [Priority::High, Priority::Normal, Priority::Low]);
}

#[test]
fn periodic_task_keeps_state_and_finishes_once() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    for options in [pool.task(), pool.task().fixed_delay()] {
        let (sender, counts) = mpsc::channel();
        let (ending_sender, endings) = mpsc::channel();
        let mut count = 0;
        let options = options.done(move |ending| ending_sender.send(ending).unwrap());
        let future = options.repeat(ONE_MILLISECOND, move || {
            count += 1;
            sender.send(count).unwrap();
            if count == 3 {
                current::fail(count);
            }
        });
        let future = future.unwrap();
        assert_eq!((future.wait(), future.code()), (Ok(Ending::Failed), 3));
        assert_eq!(Vec::from_iter(counts), [1, 2, 3]);
        assert_eq!(Vec::from_iter(endings), [Ending::Failed]);
    }
}

#[test]
fn periodic_task_is_cancelled_by_cancel_or_pool_drop() {
    let _watchdog = start_watchdog();
    for should_cancel in [true, false] {
        let pool = create_single_worker_builder().build().unwrap();
        let (sender, runs) = mpsc::channel();
        let future = pool.task().repeat(ONE_DAY, move || sender.send(()).unwrap()).unwrap();
        runs.recv().unwrap();
        pool.wait_idle(FOREVER).unwrap();
        if should_cancel {
            future.cancel(false).unwrap();
        } else {
            drop(pool);
        }
        assert_eq!(get_error_kind(future.get()), Some(ErrorKind::Ended(Ending::Cancelled)));
        assert_eq!(runs.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    }
}

#[test]
fn result_supports_large_size_and_alignment() {
    #[repr(align(4096))]
    struct Page([u8; 70_000]);

    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let futures = [1, 2, 3].map(|byte| pool.submit(move || Page([byte; 70_000])).unwrap());
    for (future, byte) in futures.into_iter().zip([1, 2, 3]) {
        assert!(future.get().unwrap().0.iter().all(|&actual| actual == byte));
    }
}
