use std::{
    io::{self, Write},
    panic, process,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use bobbin::{Builder, Config, ErrorKind, Executor, Rejection, Result, ThreadPool};

pub const FOREVER: Duration = Duration::MAX;
/// A delay that does not expire during a test.
pub const ONE_DAY: Duration = Duration::from_secs(86_400);
pub const ONE_MILLISECOND: Duration = Duration::from_millis(1);

const WATCHDOG_TIMEOUT: Duration = Duration::from_secs(120);

/// Aborts the process and prints the test's name unless the returned guard is dropped within
/// `WATCHDOG_TIMEOUT`.
#[must_use]
pub fn start_watchdog() -> Sender<()> {
    let (guard, receiver) = mpsc::channel();
    let test_name = thread::current().name().unwrap_or("unnamed test").to_owned();
    thread::spawn(move || {
        if receiver.recv_timeout(WATCHDOG_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
            // The test harness would capture `eprintln` output and lose it in the abort.
            let _ = writeln!(io::stderr(), "{test_name} timed out after {WATCHDOG_TIMEOUT:?}");
            process::abort();
        }
    });
    guard
}

/// Returns a builder for a pool with one worker, which runs tasks in order.
pub fn create_single_worker_builder() -> Builder {
    ThreadPool::builder(Config { max_threads: Some(1), ..Config::default() })
}

pub fn create_bounded_config(capacity: usize, rejection: Rejection) -> Config {
    Config { max_threads: Some(1), queue_capacity: Some(capacity), rejection, ..Config::default() }
}

/// Returns a task that signals its start and then blocks until the returned latch is dropped.
pub fn create_blocking_task() -> (impl FnOnce() + Send + 'static, TaskLatch) {
    let (release_sender, release_receiver) = mpsc::channel();
    let (start_sender, start_receiver) = mpsc::channel();
    let task = move || {
        let _ = start_sender.send(());
        let _ = release_receiver.recv();
    };
    (task, TaskLatch { _release_sender: release_sender, start_receiver })
}

pub struct TaskLatch {
    _release_sender: Sender<()>,
    start_receiver: mpsc::Receiver<()>,
}

impl TaskLatch {
    pub fn wait_until_started(&self) {
        self.start_receiver.recv().expect("the blocking task was dropped before it started");
    }
}

/// Blocks one worker of `pool` until the returned latch is dropped.
#[must_use]
pub fn block_worker(pool: &Executor) -> TaskLatch {
    let (task, latch) = create_blocking_task();
    pool.execute(task).unwrap();
    latch.wait_until_started();
    latch
}

/// Unwinds like `panic!` but skips the panic hook, whose output the test harness cannot capture on
/// a worker.
pub fn raise_panic() {
    panic::resume_unwind(Box::new("test panic"));
}

pub fn get_error_kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

pub fn collect_sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
