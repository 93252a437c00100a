//! The threads of a pool, from before they start until they have been joined.
//!
//! A worker is counted before its thread exists, so that racing submits cannot exceed `max_threads`.
//! The start is then confirmed or rolled back.

use std::{
    mem,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{
    heap::Arc,
    sys::{clock::Deadline, thread::JoinHandle},
};

const MIN_RETRY_DELAY_NS: i64 = 5_000_000;
const MAX_RETRY_DELAY_NS: i64 = 500_000_000;

/// The number of pools in the process that have a retry scheduled.
static RETRYING_POOL_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Returns whether any pool has a failed start to repeat. It is only a hint.
pub fn is_any_retry_scheduled() -> bool {
    RETRYING_POOL_COUNT.load(Relaxed) > 0
}

/// `W` is a worker's shared record, and `S` whatever must happen once its thread is known to exist.
pub struct Registry<W, S> {
    /// By index. A worker keeps its index through its stop hook, after it has left `worker_count`.
    workers: Vec<Option<Arc<W>>>,
    registered_count: usize,
    /// Workers that take tasks, or will if their start succeeds.
    worker_count: usize,
    /// Those of them whose threads are not known to exist yet.
    starting: Vec<(Arc<W>, S)>,
    largest_count: usize,
    started_count: u64,
    /// When to repeat a failed start, and the delay that led to that time.
    retry: Option<(Deadline, i64)>,
    /// The library's threads that have exited and have not been joined. Has capacity for all.
    exited: Vec<JoinHandle>,
    /// A thread has taken `exited`, and is joining them.
    is_joining: bool,
}

impl<W, S> Registry<W, S> {
    /// A pool has at most this many threads that are not workers.
    const TIMER_THREAD_COUNT: usize = 2;

    pub const NEW: Self = Self {
        workers: Vec::new(),
        registered_count: 0,
        worker_count: 0,
        starting: Vec::new(),
        largest_count: 0,
        started_count: 0,
        retry: None,
        exited: Vec::new(),
        is_joining: false,
    };

    pub fn workers(&self) -> impl Iterator<Item = &W> {
        self.workers.iter().flatten().map(|worker| &**worker)
    }

    pub fn registered_count(&self) -> usize {
        self.registered_count
    }

    pub fn worker_count(&self) -> usize {
        self.worker_count
    }

    /// Returns the number of workers that are known to exist, and take tasks.
    pub fn live_count(&self) -> usize {
        self.worker_count - self.starting.len()
    }

    pub fn pending_starts(&self) -> impl Iterator<Item = &S> {
        self.starting.iter().map(|(_, start)| start)
    }

    pub fn largest_count(&self) -> usize {
        self.largest_count
    }

    pub fn started_count(&self) -> u64 {
        self.started_count
    }

    /// Makes the exit of one more thread infallible. Returns false if memory is exhausted.
    pub fn reserve_thread(&mut self) -> bool {
        self.exited.try_reserve(self.registered_count + 1 + Self::TIMER_THREAD_COUNT).is_ok()
    }

    /// Counts a new worker at the lowest free index. Returns `None` if memory is exhausted.
    pub fn register(&mut self, start: S, new: impl FnOnce(usize) -> Option<W>) -> Option<Arc<W>> {
        self.reserve_thread().then_some(())?;
        self.workers.try_reserve(1).ok()?;
        self.starting.try_reserve(1).ok()?;
        let index = self.workers.iter().position(Option::is_none).unwrap_or_else(|| {
            self.workers.push(None);
            self.workers.len() - 1
        });
        let worker = Arc::try_new(new(index)?)?;
        self.workers[index] = Some(worker.clone());
        self.starting.push((worker.clone(), start));
        self.registered_count += 1;
        self.worker_count += 1;
        Some(worker)
    }

    /// Removes a worker from those that are starting, unless that has been done.
    pub fn take_start(&mut self, worker: &W) -> Option<S> {
        let index = self.starting.iter().position(|(other, _)| std::ptr::eq(&**other, worker))?;
        Some(self.starting.swap_remove(index).1)
    }

    /// As [`Self::take_start`], for a thread that exists.
    pub fn confirm_start(&mut self, worker: &W) -> Option<S> {
        let start = self.take_start(worker)?;
        self.started_count += 1;
        self.largest_count = self.largest_count.max(self.live_count());
        Some(start)
    }

    pub fn decrement_worker_count(&mut self) {
        self.worker_count -= 1;
    }

    pub fn release_index(&mut self, index: usize) {
        self.workers[index] = None;
    }

    /// Follows [`Self::release_index`], once the worker no longer uses the pool.
    pub fn unregister(&mut self) {
        self.registered_count -= 1;
    }

    /// Returns when a failed start should be repeated.
    pub fn retry_deadline(&self) -> Deadline {
        self.retry.map_or(Deadline::NEVER, |(deadline, _)| deadline)
    }

    /// Schedules a retry with exponential backoff, unless one is pending.
    pub fn schedule_retry(&mut self) {
        if self.retry_deadline() == Deadline::NEVER || self.retry_deadline().has_passed() {
            let delay_ns = self.retry.map_or(MIN_RETRY_DELAY_NS, |(_, delay_ns)| 2 * delay_ns);
            let delay_ns = delay_ns.min(MAX_RETRY_DELAY_NS);
            if self.retry.replace((Deadline::after(delay_ns), delay_ns)).is_none() {
                RETRYING_POOL_COUNT.fetch_add(1, Relaxed);
            }
        }
    }

    pub fn cancel_retry(&mut self) {
        if self.retry.take().is_some() {
            RETRYING_POOL_COUNT.fetch_sub(1, Relaxed);
        }
    }

    /// Records a thread that is about to exit. It joins the earlier ones that have exited, and
    /// waits for none, so one slow thread cannot hold up the rest.
    pub fn register_exited_thread(&mut self, thread: JoinHandle) {
        self.exited.retain_mut(|earlier| !earlier.join(Deadline::PASSED));
        self.exited.push(thread);
    }

    pub fn is_joining(&self) -> bool {
        self.is_joining
    }

    /// Takes the exited threads of a terminated pool, to join them outside the mutex.
    pub fn start_joining(&mut self) -> Vec<JoinHandle> {
        self.is_joining = true;
        mem::take(&mut self.exited)
    }

    pub fn finish_joining(&mut self, unjoined: Vec<JoinHandle>) {
        (self.is_joining, self.exited) = (false, unjoined);
    }
}
