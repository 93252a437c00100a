//! The handle through which tasks reach a pool.

use std::{ffi::CString, ops::Range, path::Path, time::Duration};

use super::{
    handles::{Future, Strand},
    submission::Submission,
};
use crate::{
    config::Config,
    error::{Result, error},
    fork_join,
    heap::Arc,
    parallel_for::parallel_for,
    parallel_reduce::parallel_reduce,
    pool::{
        Pool, WorkerInfo, current,
        monitor::{self, Stats},
        strand,
    },
    prometheus,
    scope::{self, Scope},
    sys::clock::Deadline,
    task::{
        closure::{self, catch_panic, run_or_fail},
        context,
    },
    trace_file,
};

/// A handle to a pool that does not keep it running. A timeout of zero polls, and
/// [`Duration::MAX`] waits indefinitely.
///
/// ```
/// fn fibonacci(pool: &bobbin::Executor, n: u32) -> u32 {
///     if n < 2 {
///         return n;
///     }
///     let handle = pool.clone();
///     let left = pool.submit(move || fibonacci(&handle, n - 1)).unwrap();
///     fibonacci(pool, n - 2) + left.get().unwrap()
/// }
/// // A worker that waits runs the task itself, so one thread is enough.
/// let pool = bobbin::ThreadPool::new(1)?;
/// assert_eq!(fibonacci(&pool, 15), 610);
/// # Ok::<(), bobbin::Error>(())
/// ```
#[derive(Clone)]
pub struct Executor(pub(super) Arc<Pool>);

impl Executor {
    /// Submits `task` to the pool. A panic fails only that task. Up to 24 bytes of captures, or
    /// 16 while latency is measured, need no allocation.
    #[inline]
    pub fn execute(&self, task: impl FnOnce() + Send + 'static) -> Result<()> {
        let measures_latency = self.0.measures_latency();
        if !closure::fits_inline(&task, measures_latency) {
            return self.task().execute(task);
        }
        self.0.execute(closure::new_inline_task(task, measures_latency))
    }

    /// As [`execute`](Self::execute) for each task in order, until one is rejected. Returns how many
    /// were accepted, and the error if there was one.
    pub fn execute_batch<F: FnOnce() + Send + 'static>(
        &self,
        tasks: Vec<F>,
    ) -> (usize, Result<()>) {
        let (mut accepted_count, mut remaining) = (0, tasks.into_iter());
        let measures_latency = self.0.measures_latency();
        let tasks = remaining.by_ref().map(|task| closure::new_inline_task(task, measures_latency));
        let result = self.0.execute_batch(tasks, &mut accepted_count);
        remaining.for_each(|rejected| _ = catch_panic(|| drop(rejected)));
        (accepted_count, result)
    }

    /// As [`execute`](Self::execute), with a future for the task's value.
    pub fn submit<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Future<T>> {
        self.task().submit(task)
    }

    /// Starts a submit with options.
    pub fn task(&self) -> Submission<'_> {
        Submission::new(&self.0)
    }

    /// Creates a strand that runs at most `max_concurrency` of its tasks at a time. `capacity` bounds
    /// those that wait in it; beyond that, a submit's rejection policy applies, except that it fails
    /// rather than run the task.
    pub fn create_strand(&self, max_concurrency: usize, capacity: Option<usize>) -> Result<Strand> {
        strand::Strand::new(&self.0, max_concurrency, capacity).map(Strand)
    }

    /// Calls `body` on chunks that together cover `range` once, on this thread and on idle
    /// workers. With a `grain` of 0, chunks are sized by how long they take. If a body
    /// fails, panics or observes an interrupt, no new chunk starts and that is the result.
    pub fn parallel_for(
        &self,
        range: Range<usize>,
        grain: usize,
        body: impl Fn(Range<usize>) + Sync,
    ) -> Result<()> {
        self.parallel_for_slots(range, grain, usize::MAX, |_, chunk| body(chunk))
    }

    /// As [`parallel_for`](Self::parallel_for), and passes `body` a slot below `slot_count`. No two
    /// bodies run with the same slot at once, so it can index scratch memory.
    pub fn parallel_for_slots(
        &self,
        range: Range<usize>,
        grain: usize,
        slot_count: usize,
        body: impl Fn(usize, Range<usize>) + Sync,
    ) -> Result<()> {
        let body = |slot, chunk| run_or_fail(|| body(slot, chunk));
        parallel_for(&self.0, range, grain, slot_count, &body)?.into_result()
    }

    /// Maps each chunk of `range` to a value, and combines the values in index order. Returns
    /// `identity` for an empty range. With a nonzero `grain`, the result is the same on any number
    /// of threads, even if `combine` is not associative. A panic resumes on the caller.
    ///
    /// ```
    /// let pool = bobbin::ThreadPool::new(2)?;
    /// let sum = pool.parallel_reduce(0..1000, 0, 0, |chunk| chunk.sum::<usize>(), |a, b| a + b)?;
    /// assert_eq!(sum, 499_500);
    /// # Ok::<(), bobbin::Error>(())
    /// ```
    pub fn parallel_reduce<T: Send>(
        &self,
        range: Range<usize>,
        grain: usize,
        identity: T,
        map: impl Fn(Range<usize>) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        Ok(parallel_reduce(&self.0, range, grain, &map, &combine)?.unwrap_or(identity))
    }

    /// Calls both closures, possibly in parallel, and returns their values. They may borrow. A panic
    /// resumes once both have returned. It is an error if either fails or observes an interrupt.
    ///
    /// ```
    /// fn sum(pool: &bobbin::Executor, numbers: &[u64]) -> u64 {
    ///     if numbers.len() < 100 {
    ///         return numbers.iter().sum();
    ///     }
    ///     let (left, right) = numbers.split_at(numbers.len() / 2);
    ///     let (left, right) = pool.join(|| sum(pool, left), || sum(pool, right)).unwrap();
    ///     left + right
    /// }
    /// assert_eq!(sum(&bobbin::ThreadPool::new(2)?.executor(), &[3; 1000]), 3000);
    /// # Ok::<(), bobbin::Error>(())
    /// ```
    #[inline]
    pub fn join<A, B: Send>(
        &self,
        left: impl FnOnce() -> A,
        right: impl FnOnce() -> B + Send,
    ) -> Result<(A, B)> {
        fork_join::join(&self.0, left, right)
    }

    /// Calls `body`, and returns its value once every closure that was spawned in the scope has
    /// returned. The closures may borrow. The first panic resumes after that.
    ///
    /// ```
    /// let (pool, mut squares) = (bobbin::ThreadPool::new(2)?, [0; 4]);
    /// pool.scope(|scope| {
    ///     for (index, square) in squares.iter_mut().enumerate() {
    ///         scope.spawn(move |_| *square = index * index);
    ///     }
    /// })?;
    /// assert_eq!(squares, [0, 1, 4, 9]);
    /// # Ok::<(), bobbin::Error>(())
    /// ```
    pub fn scope<'env, R>(&self, body: impl FnOnce(&Scope<'_, 'env>) -> R) -> Result<R> {
        scope::scope(&self.0, body)
    }

    /// Returns the calling thread's index among this pool's workers, if it is one.
    pub fn worker_index(&self) -> Option<usize> {
        context::with_current(|context| Some(current::find_worker_in(context, &self.0)?.index))
    }

    /// Waits until no task is queued or in progress. Tasks that are not yet due are ignored.
    pub fn wait_idle(&self, timeout: Duration) -> Result<()> {
        self.0.wait_idle(Deadline::after_duration(timeout))
    }

    /// Starts workers up to the core size.
    pub fn prestart(&self) -> Result<()> {
        self.0.prestart()
    }

    /// Stops workers from taking tasks, until [`resume`](Self::resume) or a shutdown.
    pub fn pause(&self) -> Result<()> {
        self.0.pause()
    }

    /// Resumes a paused pool, and starts the workers that the queued tasks would have started.
    pub fn resume(&self) -> Result<()> {
        self.0.resume()
    }

    /// Returns the reconfigurable settings, as they were given.
    pub fn config(&self) -> Result<Config> {
        self.0.config()
    }

    /// Changes all the reconfigurable settings, or none.
    pub fn reconfigure(&self, config: Config) -> Result<()> {
        self.0.reconfigure(config)
    }

    /// Rejects new tasks, cancels those whose delay has not elapsed, and lets the rest finish. Tasks
    /// that still wait for dependencies once the pool is idle are then cancelled. Does not wait.
    pub fn shutdown(&self) -> Result<()> {
        self.0.shutdown()
    }

    /// Rejects new tasks, interrupts running ones and cancels the rest. Returns how many it cancelled.
    pub fn shutdown_now(&self) -> Result<usize> {
        self.0.shutdown_now()
    }

    /// Waits until the pool has been shut down, its tasks have finished and its threads are joined.
    pub fn await_termination(&self, timeout: Duration) -> Result<()> {
        self.0.await_termination(Deadline::after_duration(timeout))
    }

    /// Returns the pool's statistics.
    pub fn stats(&self) -> Result<Stats> {
        monitor::get_stats(&self.0)
    }

    /// Returns what each worker is doing, in order of index.
    pub fn workers(&self) -> Result<Vec<WorkerInfo>> {
        monitor::list_workers(&self.0)
    }

    /// Returns a quantile of the queue wait and of the run time, to within 5%. Requires
    /// [`Config::measure_latency`].
    pub fn latency(&self, quantile: f64) -> Result<(Duration, Duration)> {
        monitor::get_latency_quantile(&self.0, quantile)
    }

    /// Returns the pool's statistics in the Prometheus text format.
    pub fn metrics(&self) -> Result<String> {
        format_metrics(&[self])
    }

    /// Starts to record a timeline. Each task run and each dependency is one event, and those after
    /// the first `max_event_count` are dropped.
    pub fn start_trace(&self, max_event_count: usize) -> Result<()> {
        self.0.start_trace(max_event_count)
    }

    /// Stops the trace, and writes it as Chrome Trace Event JSON, which Perfetto opens. If the file
    /// cannot be written, the events are kept for another call.
    pub fn write_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = CString::new(path.as_ref().as_os_str().as_encoded_bytes());
        trace_file::write_trace(&self.0, &path.map_err(|_| error!(Invalid, "path contains a NUL"))?)
    }
}

/// Returns the statistics of `pools` as one Prometheus exposition. Pools that have the same name are
/// distinguished by a `pool_id` label.
///
/// ```
/// let (network, compute) = (bobbin::ThreadPool::new(8)?, bobbin::ThreadPool::new(2)?);
/// print!("{}", bobbin::format_metrics(&[&network, &compute])?);
/// # Ok::<(), bobbin::Error>(())
/// ```
pub fn format_metrics(pools: &[&Executor]) -> Result<String> {
    let mut text = String::new();
    prometheus::write_metrics(pools.iter().map(|pool| Ok(pool.0.clone())), &mut text).map(|()| text)
}

impl<T: Send + 'static> Future<T> {
    /// Has `executor` call `continuation` with the value, once this task has completed. If it
    /// finishes otherwise, the continuation is cancelled. [`Submission::then`] takes options.
    ///
    /// ```
    /// let pool = bobbin::ThreadPool::new(2)?;
    /// let text = pool.submit(|| 6 * 7)?.then(&pool, |number| number.to_string())?;
    /// assert_eq!(text.get()?, "42");
    /// # Ok::<(), bobbin::Error>(())
    /// ```
    pub fn then<U: Send + 'static>(
        self,
        executor: &Executor,
        continuation: impl FnOnce(T) -> U + Send + 'static,
    ) -> Result<Future<U>> {
        executor.task().then(self, continuation)
    }
}
