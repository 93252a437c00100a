//! Continuations, promises, combined and shared futures, strands, bounded queues and `.await`.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use bobbin::{
    Completions, Ending, ErrorKind, Executor, Future, Order, PANIC_CODE, Promise, Rejection,
    SharedFuture, ThreadPool, when_all, when_any,
};

use crate::support::*;

const CHAIN_LEN: usize = 100_000;
const CANCELLED: Option<ErrorKind> = Some(ErrorKind::Ended(Ending::Cancelled));

fn create_small_stack_pool() -> ThreadPool {
    create_single_worker_builder().stack_size(128 << 10).build().unwrap()
}

fn chain_increments(pool: &Executor, head: Future<usize>) -> Future<usize> {
    (0..CHAIN_LEN).fold(head, |future, _| future.then(pool, |value| value + 1).unwrap())
}

/// Runs `work` on the only worker of a pool, where a wait must run the tasks that it needs.
fn run_on_only_worker<T: Send + 'static>(work: fn(&Executor) -> T) -> T {
    let pool = create_small_stack_pool();
    let executor = pool.executor();
    pool.submit(move || work(&executor)).unwrap().get().unwrap()
}

#[test]
fn worker_waiting_for_long_chain_runs_it() {
    let _watchdog = start_watchdog();
    let result =
        run_on_only_worker(|pool| chain_increments(pool, pool.submit(|| 0).unwrap()).get());
    assert_eq!(result, Ok(CHAIN_LEN));
}

#[test]
fn dropped_promise_cancels_long_chain_on_small_stack() {
    let _watchdog = start_watchdog();
    let result = run_on_only_worker(|pool| {
        let (promise, head) = Promise::new().unwrap();
        let tail = chain_increments(pool, head);
        drop(promise);
        tail.wait_timeout(Duration::ZERO)
    });
    assert_eq!(result, Ok(Ending::Cancelled));
}

#[test]
fn deeply_nested_when_all_completes_on_small_stack() {
    let _watchdog = start_watchdog();
    let result = run_on_only_worker(|_| {
        let (promise, head) = Promise::new().unwrap();
        let tail = (0..CHAIN_LEN).fold(head, |input: Future<()>, _| {
            let (next_promise, next) = Promise::new().unwrap();
            let combined = when_all([input]).unwrap();
            combined.add_callback(move |_| next_promise.complete(()).unwrap()).unwrap();
            next
        });
        promise.complete(()).unwrap();
        tail.wait_timeout(Duration::ZERO)
    });
    assert_eq!(result, Ok(Ending::Completed));
}

#[test]
fn panic_cancels_continuation_and_drops_its_captures() {
    let _watchdog = start_watchdog();
    let (pool, capture) = (ThreadPool::new(2).unwrap(), Arc::new(()));
    let task_capture = capture.clone();
    let next = pool.submit(raise_panic).unwrap().then(&pool, move |()| drop(task_capture));
    assert_eq!(get_error_kind(next.unwrap().get()), CANCELLED);
    assert_eq!(Arc::strong_count(&capture), 1);
}

#[test]
fn run_after_failure_waits_for_dependencies_of_different_types() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    let (promise, number) = Promise::<u8>::new().unwrap();
    let failed = pool.submit(raise_panic).unwrap();
    let cleanup = pool.task().after(&number).after(&failed).run_after_failure().submit(|| "ran");
    pool.wait_idle(FOREVER).unwrap();
    assert_eq!(pool.stats().unwrap().scheduled, 1);
    promise.complete(1).unwrap();
    assert_eq!(cleanup.unwrap().get(), Ok("ran"));
}

#[test]
fn promise_reports_failure_code_and_earlier_cancel() {
    let (promise, future) = Promise::<()>::new().unwrap();
    promise.fail(7).unwrap();
    assert_eq!((future.wait(), future.code()), (Ok(Ending::Failed), 7));

    let (value, (promise, future)) = (Arc::new(()), Promise::new().unwrap());
    future.cancel(false).unwrap();
    assert_eq!(get_error_kind(promise.complete(value.clone())), Some(ErrorKind::Started));
    assert_eq!((get_error_kind(future.get()), Arc::strong_count(&value)), (CANCELLED, 1));
}

#[test]
fn unread_promise_value_is_dropped_with_last_handle() {
    let (value, (promise, future)) = (Arc::new(()), Promise::new().unwrap());
    promise.complete(value.clone()).unwrap();
    assert_eq!(Arc::strong_count(&value), 2);
    drop(future);
    let (promise, _) = Promise::new().unwrap();
    promise.complete(value.clone()).unwrap();
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn panicking_callback_does_not_skip_later_callbacks() {
    let ((promise, future), (sender, receiver)) = (Promise::new().unwrap(), mpsc::channel());
    future.add_callback(|_| raise_panic()).unwrap();
    future.add_callback(move |ending| sender.send(ending).unwrap()).unwrap();
    promise.complete(()).unwrap();
    assert_eq!(receiver.try_recv(), Ok(Ending::Completed));
}

#[test]
fn worker_waiting_for_combined_future_runs_its_inputs() {
    let _watchdog = start_watchdog();
    let (values, first_index) = run_on_only_worker(|pool| {
        let all = when_all((0..3).map(|value| pool.submit(move || value).unwrap()));
        let (_promise, pending) = Promise::new().unwrap();
        let any = when_any([pending, pool.submit(|| ()).unwrap()]);
        (all.unwrap().get().unwrap(), any.unwrap().get().unwrap().0)
    });
    assert_eq!((values, first_index), (vec![0, 1, 2], 1));
}

#[test]
fn worker_waiting_for_when_any_leaves_inputs_to_running_worker() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    let (executor, _latch) = (pool.executor(), block_worker(&pool));
    let ((promise, pending), (sender, receiver)) = (Promise::new().unwrap(), mpsc::channel());
    let waiter = pool.submit(move || {
        let any = when_any([executor.submit(|| ()).unwrap(), pending]).unwrap();
        sender.send(()).unwrap();
        any.get().unwrap().0
    });
    let waiter = waiter.unwrap();
    receiver.recv().unwrap();
    let early_result = waiter.wait_timeout(100 * ONE_MILLISECOND);
    promise.complete(()).unwrap();
    assert_eq!((get_error_kind(early_result), waiter.get()), (Some(ErrorKind::Timeout), Ok(1)));
}

#[test]
fn when_all_takes_first_failure_without_waiting_for_other_inputs() {
    let _watchdog = start_watchdog();
    let (pool, (_promise, pending)) = (ThreadPool::new(1).unwrap(), Promise::new().unwrap());
    let all = when_all([pending, pool.submit(raise_panic).unwrap()]).unwrap();
    assert_eq!((all.wait(), all.code()), (Ok(Ending::Failed), PANIC_CODE));
}

#[test]
fn empty_input_completes_when_all_and_is_invalid_for_when_any() {
    assert_eq!(when_all::<u8>([]).unwrap().get(), Ok(vec![]));
    assert_eq!(get_error_kind(when_any::<u8>([])), Some(ErrorKind::Invalid));
}

#[test]
fn shared_future_lends_one_value_to_each_continuation() {
    let _watchdog = start_watchdog();
    let (pool, (promise, future)) = (ThreadPool::new(2).unwrap(), Promise::new().unwrap());
    let shared = SharedFuture::from(future);
    let products = (1..4).map(|factor| shared.then(&pool, move |value| value * factor).unwrap());
    let products = when_all(products).unwrap();
    promise.complete(10).unwrap();
    assert_eq!((products.get(), shared.get()), (Ok(vec![10, 20, 30]), Ok(&10)));
}

#[test]
fn serial_strand_runs_tasks_in_submit_order() {
    let _watchdog = start_watchdog();
    let (pool, order) = (ThreadPool::new(4).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let strand = pool.create_strand(1, None).unwrap();
    for index in 0..10_000 {
        let order = order.clone();
        pool.task().strand(&strand).execute(move || order.try_lock().unwrap().push(index)).unwrap();
    }
    pool.wait_idle(FOREVER).unwrap();
    assert!(order.lock().unwrap().iter().copied().eq(0..10_000));
}

#[test]
fn done_of_cancelled_strand_task_may_wait_for_later_task() {
    let _watchdog = start_watchdog();
    let result = run_on_only_worker(|pool| {
        let (strand, (_promise, pending)) =
            (pool.create_strand(1, None).unwrap(), Promise::<()>::new().unwrap());
        let (future_sender, future_receiver) = mpsc::channel::<Future<u8>>();
        let (result_sender, result_receiver) = mpsc::channel();
        let done = move |_| result_sender.send(future_receiver.recv().unwrap().get()).unwrap();
        let first = pool.task().strand(&strand).after(&pending).done(done).submit(|| ()).unwrap();
        pool.task().strand(&strand).execute(|| ()).unwrap();
        future_sender.send(pool.task().strand(&strand).submit(|| 7).unwrap()).unwrap();
        first.cancel(false).unwrap();
        result_receiver.try_recv()
    });
    assert_eq!(result, Ok(Ok(7)));
}

#[test]
fn overflow_passes_capacity_of_pool_and_strand() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::with_config(create_bounded_config(0, Rejection::Abort)).unwrap();
    let (strand, latch) = (pool.create_strand(1, Some(0)).unwrap(), block_worker(&pool));
    pool.task().strand(&strand).execute(|| ()).unwrap();
    let create_submissions = || [pool.task(), pool.task().strand(&strand)];
    for (plain, overflowing) in create_submissions().into_iter().zip(create_submissions()) {
        assert_eq!(get_error_kind(plain.execute(|| ())), Some(ErrorKind::Full));
        overflowing.overflow().execute(|| ()).unwrap();
    }
    drop(latch);
    pool.wait_idle(FOREVER).unwrap();
    assert_eq!(pool.stats().unwrap().completed, 4);
}

#[test]
fn contradictory_options_are_invalid_and_named() {
    let pools = [1, 1].map(|threads| ThreadPool::new(threads).unwrap());
    let (strand, (_promise, future)) =
        (pools[0].create_strand(1, None).unwrap(), Promise::<()>::new().unwrap());
    for (submission, expected) in [
        (pools[1].task().strand(&strand), "strand belongs to another pool"),
        (pools[0].task().strand(&strand).delay(ONE_DAY), "strand cannot be combined with delay"),
        (
            pools[0].task().after(&future).delay(ONE_DAY),
            "dependencies cannot be combined with delay",
        ),
    ] {
        let error = submission.execute(|| ()).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().starts_with(expected));
    }
}

#[test]
fn bounded_queue_returns_tasks_in_submit_order_until_closed() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    let queue = Completions::bounded(Some(2), Order::Submit).unwrap();
    let (first_task, latch) = create_blocking_task();
    pool.task().completions(&queue, 0).execute(first_task).unwrap();
    pool.task().completions(&queue, 1).submit(|| ()).unwrap().get().unwrap();
    let submit =
        || pool.task().completions(&queue, 2).admit_timeout(ONE_MILLISECOND).execute(|| ());
    assert_eq!(get_error_kind(submit()), Some(ErrorKind::Full));
    assert_eq!(get_error_kind(queue.next(Duration::ZERO)), Some(ErrorKind::Timeout));
    queue.close().unwrap();
    assert_eq!(get_error_kind(submit()), Some(ErrorKind::Shutdown));
    drop(latch);
    assert_eq!([0, 1].map(|_| queue.next(FOREVER).unwrap().token), [0, 1]);
    assert_eq!(get_error_kind(queue.next(FOREVER)), Some(ErrorKind::Shutdown));
}

#[derive(Default)]
struct WakeCounter(AtomicUsize);

impl Wake for WakeCounter {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Relaxed);
    }
}

fn poll_with<F: std::future::Future + Unpin>(
    future: &mut F,
    counter: &Arc<WakeCounter>,
) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(&Waker::from(counter.clone())))
}

#[test]
fn completion_wakes_only_latest_waker() {
    let (promise, future) = Promise::new().unwrap();
    let (mut awaiting, counters) = (future.into_future(), [Arc::default(), Arc::default()]);
    assert!(counters.iter().all(|counter| poll_with(&mut awaiting, counter).is_pending()));
    promise.complete(5).unwrap();
    assert_eq!(counters.each_ref().map(|counter| counter.0.load(Relaxed)), [0, 1]);
    assert_eq!(poll_with(&mut awaiting, &counters[1]), Poll::Ready(Ok(5)));
}

#[test]
fn dropped_await_releases_waker_and_leaves_future_pending() {
    let (promise, future) = Promise::new().unwrap();
    let (mut awaiting, counter) = (future.into_future(), Arc::default());
    assert!(poll_with(&mut awaiting, &counter).is_pending());
    drop(awaiting);
    assert_eq!((Arc::strong_count(&counter), promise.complete(())), (1, Ok(())));
}

#[tokio::test]
async fn tokio_task_awaits_value_and_failure_without_blocking_runtime() {
    let _watchdog = start_watchdog();
    let (pool, (promise, input)) = (ThreadPool::new(1).unwrap(), Promise::new().unwrap());
    let doubled = SharedFuture::from(input.then(&pool, |value: u32| 2 * value).unwrap());
    let reader = tokio::spawn(doubled.clone().into_future());
    tokio::spawn(async { promise.complete(21) });
    assert_eq!((doubled.await, reader.await.unwrap()), (Ok(42), Ok(42)));
    let failed = pool.submit(raise_panic).unwrap().await;
    assert_eq!(get_error_kind(failed), Some(ErrorKind::Ended(Ending::Failed)));
}
