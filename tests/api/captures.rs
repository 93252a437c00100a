//! A closure's size and alignment determine whether it is stored inline in the queue, in a box or
//! after a task header. For each storage class and final status, its captures must be uncorrupted
//! and dropped exactly once.

use std::{
    ptr,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use bobbin::{
    Config, Ending, ErrorKind, Executor, Future, Rejection, Result, Submission, ThreadPool, current,
};

use crate::support::*;

/// Event counters for one capture layout, which only one test uses. They are static so that they do
/// not increase the closure's size.
struct Counts {
    runs: AtomicUsize,
    drops: AtomicUsize,
    corruptions: AtomicUsize,
}

trait CaptureLayout: Send + Sized + 'static {
    fn new() -> Self;
    fn get_counts() -> &'static Counts;
    fn as_bytes(&self) -> &[u8];

    fn record_event(&self, event_count: &AtomicUsize) {
        let is_intact = self
            .as_bytes()
            .iter()
            .enumerate()
            .all(|(index, &byte)| byte == get_pattern_byte(index));
        if !is_intact || !std::hint::black_box(ptr::from_ref(self)).is_aligned() {
            Self::get_counts().corruptions.fetch_add(1, SeqCst);
        }
        event_count.fetch_add(1, SeqCst);
    }
}

fn get_pattern_byte(index: usize) -> u8 {
    (index % 251) as u8 + 1
}

macro_rules! capture_layout_tests {
    ($($test:ident: $size:literal bytes aligned to $alignment:literal;)*) => {$(
        #[test]
        fn $test() {
            #[repr(align($alignment))]
            struct Capture([u8; $size]);

            impl CaptureLayout for Capture {
                fn new() -> Self {
                    Self(std::array::from_fn(get_pattern_byte))
                }

                fn get_counts() -> &'static Counts {
                    static COUNTS: Counts = Counts {
                        runs: AtomicUsize::new(0),
                        drops: AtomicUsize::new(0),
                        corruptions: AtomicUsize::new(0),
                    };
                    &COUNTS
                }

                fn as_bytes(&self) -> &[u8] {
                    &self.0
                }
            }

            impl Drop for Capture {
                fn drop(&mut self) {
                    self.record_event(&Self::get_counts().drops);
                }
            }

            let _watchdog = start_watchdog();
            check_all_outcomes::<Capture>();
        }
    )*};
}

capture_layout_tests! {
    zero_sized_capture_is_dropped_once: 0 bytes aligned to 1;
    zero_sized_over_aligned_capture_is_dropped_once: 0 bytes aligned to 64;
    partial_word_capture_is_dropped_once: 5 bytes aligned to 1;
    most_aligned_inline_capture_is_dropped_once: 16 bytes aligned to 16;
    largest_inline_capture_is_dropped_once: 24 bytes aligned to 8;
    smallest_boxed_capture_is_dropped_once: 25 bytes aligned to 1;
    over_aligned_capture_is_dropped_once: 256 bytes aligned to 256;
    capture_above_copy_limit_is_dropped_once: 65_544 bytes aligned to 8;
}

/// Returns a task with the size and alignment of `S`. `body` must capture nothing.
fn create_task<S: CaptureLayout>(
    body: impl Fn() + Send + 'static,
) -> impl FnOnce() + Send + 'static {
    let capture = S::new();
    let task = move || {
        capture.record_event(&S::get_counts().runs);
        body();
    };
    assert_eq!((size_of_val(&task), align_of_val(&task)), (size_of::<S>(), align_of::<S>()));
    task
}

fn create_empty_task<S: CaptureLayout>() -> impl FnOnce() + Send + 'static {
    create_task::<S>(|| {})
}

#[derive(Clone, Copy, Debug)]
enum SubmitMethod {
    Execute,
    Batch,
    Submission,
    Done,
    Future,
}

#[derive(Clone, Copy, Debug)]
struct TestCase {
    method: SubmitMethod,
    /// When set, the timestamp occupies the last word of inline storage.
    measure_latency: bool,
}

/// Holds the future, if the submit method returns one, while drops are counted: a future must not
/// keep a capture alive.
type SubmitResult = Result<Option<Future<()>>>;

impl TestCase {
    fn create_config(self, capacity: usize, rejection: Rejection) -> Config {
        Config {
            measure_latency: self.measure_latency,
            ..create_bounded_config(capacity, rejection)
        }
    }

    fn create_pool(self, capacity: usize, rejection: Rejection) -> ThreadPool {
        ThreadPool::with_config(self.create_config(capacity, rejection)).unwrap()
    }

    fn submit(self, pool: &Executor, task: impl FnOnce() + Send + 'static) -> SubmitResult {
        match self.method {
            SubmitMethod::Execute => pool.execute(task).map(|()| None),
            SubmitMethod::Batch => pool.execute_batch(vec![task]).1.map(|()| None),
            _ => self.submit_with(pool.task(), task),
        }
    }

    fn submit_with(
        self,
        options: Submission,
        task: impl FnOnce() + Send + 'static,
    ) -> SubmitResult {
        match self.method {
            SubmitMethod::Future => options.submit(task).map(Some),
            SubmitMethod::Done => options.done(|_| {}).execute(task).map(|()| None),
            _ => options.execute(task).map(|()| None),
        }
    }

    #[track_caller]
    fn assert_counts<S: CaptureLayout>(self, expected_runs: usize, expected_drops: usize) {
        let Counts { runs: run_count, drops: drop_count, corruptions } = S::get_counts();
        let actual = [run_count, drop_count, corruptions].map(|count| count.swap(0, SeqCst));
        assert_eq!(
            actual,
            [expected_runs, expected_drops, 0],
            "run, drop and corruption get_counts for {self:?}"
        );
    }

    /// Asserts that the task finished with `ending`. No other task of `pool` may have that status.
    #[track_caller]
    fn assert_ending<S: CaptureLayout>(
        self,
        pool: ThreadPool,
        result: SubmitResult,
        ending: Ending,
    ) {
        let future = result.unwrap();
        pool.wait_idle(FOREVER).unwrap();
        let stats = pool.stats().unwrap();
        let (ending_count, expected_runs) = match ending {
            Ending::Completed => (stats.completed, 1),
            Ending::Failed => (stats.failed, 1),
            Ending::Interrupted => (stats.interrupted, 1),
            Ending::Cancelled => (stats.cancelled, 0),
            Ending::Discarded => (stats.discarded, 0),
            Ending::Expired => (stats.expired, 0),
        };
        assert_eq!(ending_count, 1, "{self:?} finished with {stats:?}");
        self.assert_counts::<S>(expected_runs, 1);
        drop((pool, future));
        self.assert_counts::<S>(0, 0);
    }

    #[track_caller]
    fn assert_rejected<S: CaptureLayout>(self, result: SubmitResult, expected_kind: ErrorKind) {
        assert_eq!(get_error_kind(result), Some(expected_kind), "{self:?}");
        self.assert_counts::<S>(0, 1);
    }
}

fn check_all_outcomes<S: CaptureLayout>() {
    for method in [
        SubmitMethod::Execute,
        SubmitMethod::Batch,
        SubmitMethod::Submission,
        SubmitMethod::Done,
        SubmitMethod::Future,
    ] {
        for measure_latency in [false, true] {
            let case = TestCase { method, measure_latency };
            check_started_task_endings::<S>(case);
            check_unstarted_task_endings::<S>(case);
            check_rejections::<S>(case);
        }
    }
}

fn check_started_task_endings<S: CaptureLayout>(case: TestCase) {
    // Without a prestart the task is passed directly to a new worker; with one it is queued.
    for prestart in [false, true] {
        let pool = case.create_pool(1, Rejection::Abort);
        if prestart {
            pool.prestart().unwrap();
        }
        let result = case.submit(&pool, create_empty_task::<S>());
        case.assert_ending::<S>(pool, result, Ending::Completed);
    }

    let pool = case.create_pool(0, Rejection::CallerRuns);
    pool.pause().unwrap();
    let result = case.submit(&pool, create_empty_task::<S>());
    case.assert_ending::<S>(pool, result, Ending::Completed);

    let pool = case.create_pool(1, Rejection::Abort);
    let result = case.submit(&pool, create_task::<S>(raise_panic));
    case.assert_ending::<S>(pool, result, Ending::Failed);

    let pool = case.create_pool(1, Rejection::Abort);
    let result = case.submit(&pool, create_task::<S>(|| _ = current::sleep(FOREVER)));
    while S::get_counts().runs.load(SeqCst) == 0 {
        thread::yield_now();
    }
    pool.shutdown_now().unwrap();
    case.assert_ending::<S>(pool, result, Ending::Interrupted);
}

fn check_unstarted_task_endings<S: CaptureLayout>(case: TestCase) {
    let create_paused_pool = |capacity, rejection| {
        let pool = case.create_pool(capacity, rejection);
        pool.pause().unwrap();
        pool
    };

    let pool = create_paused_pool(1, Rejection::Abort);
    let result = case.submit(&pool, create_empty_task::<S>());
    assert_eq!(pool.shutdown_now(), Ok(1));
    case.assert_ending::<S>(pool, result, Ending::Cancelled);

    // The cancelled task leaves a tombstone in the queue. Dequeuing it must not drop the capture
    // again.
    let pool = create_paused_pool(1, Rejection::Abort);
    let future = pool.submit(create_empty_task::<S>()).unwrap();
    future.cancel(false).unwrap();
    pool.resume().unwrap();
    case.assert_ending::<S>(pool, Ok(Some(future)), Ending::Cancelled);

    let pool = case.create_pool(1, Rejection::Abort);
    let result = case.submit_with(pool.task().delay(ONE_DAY), create_empty_task::<S>());
    pool.shutdown().unwrap();
    case.assert_ending::<S>(pool, result, Ending::Cancelled);

    let pool = create_paused_pool(0, Rejection::Discard);
    let result = case.submit(&pool, create_empty_task::<S>());
    case.assert_ending::<S>(pool, result, Ending::Discarded);

    let pool = create_paused_pool(1, Rejection::DiscardOldest);
    let result = case.submit(&pool, create_empty_task::<S>());
    pool.execute(|| {}).unwrap();
    pool.resume().unwrap();
    case.assert_ending::<S>(pool, result, Ending::Discarded);

    let pool = case.create_pool(1, Rejection::Abort);
    let result = case.submit_with(pool.task().deadline(Duration::ZERO), create_empty_task::<S>());
    case.assert_ending::<S>(pool, result, Ending::Expired);
}

fn check_rejections<S: CaptureLayout>(case: TestCase) {
    let pool = case.create_pool(0, Rejection::Abort);
    pool.pause().unwrap();
    case.assert_rejected::<S>(case.submit(&pool, create_empty_task::<S>()), ErrorKind::Full);
    let options_without_period = pool.task().fixed_delay();
    case.assert_rejected::<S>(
        case.submit_with(options_without_period, create_empty_task::<S>()),
        ErrorKind::Invalid,
    );
    pool.shutdown().unwrap();
    case.assert_rejected::<S>(case.submit(&pool, create_empty_task::<S>()), ErrorKind::Shutdown);
    let delayed_options = pool.task().delay(ONE_DAY);
    case.assert_rejected::<S>(
        case.submit_with(delayed_options, create_empty_task::<S>()),
        ErrorKind::Shutdown,
    );

    let builder = ThreadPool::builder(case.create_config(1, Rejection::Abort));
    let pool_without_threads = builder.thread_factory(|_| false).build().unwrap();
    case.assert_rejected::<S>(
        case.submit(&pool_without_threads, create_empty_task::<S>()),
        ErrorKind::Thread,
    );

    drop((pool, pool_without_threads));
    case.assert_counts::<S>(0, 0);
}
