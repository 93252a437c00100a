//! One submit with options.

use std::{ffi::CStr, mem, time::Duration};

use super::handles::{Completions, Future, Group, Strand};
use crate::{
    config::Rejection,
    error::{Ending, Result, ensure},
    pool::{Pool, dependencies, strand},
    sys::clock::to_nanos,
    task::{
        Label, Options, Priority, TaskHeader, TaskRef,
        closure::{self, TaskBuilder, Work, run_or_fail},
        listener::{Subscription, Subscriptions},
        value::{Reader, Writer},
    },
};

type Done = Box<dyn FnOnce(Ending) + Send>;

/// The options of one submit; see [`Executor::task`](crate::Executor::task).
///
/// ```
/// use std::time::Duration;
/// use bobbin::{Priority, ThreadPool};
///
/// let pool = ThreadPool::new(2)?;
/// let later = pool.task().priority(Priority::High).delay(Duration::from_millis(5)).submit(|| "due")?;
/// assert_eq!(later.get()?, "due");
/// # Ok::<(), bobbin::Error>(())
/// ```
#[must_use]
pub struct Submission<'a> {
    pool: &'a Pool,
    options: Options,
    subscriptions: Subscriptions<'a>,
    dependencies: Vec<&'a TaskHeader>,
    strand: Option<&'a Strand>,
    done: Option<Done>,
}

struct Closure<F> {
    body: F,
    done: Option<Done>,
}

impl<F: FnMut() + Send + 'static> Work for Closure<F> {
    fn run(&mut self) {
        run_or_fail(&mut self.body);
    }

    fn done(&mut self, ending: Ending) {
        self.done.take().into_iter().for_each(|done| done(ending));
    }
}

fn call_once(task: impl FnOnce()) -> impl FnMut() {
    let mut task = Some(task);
    move || task.take().into_iter().for_each(|task| task())
}

impl<'a> Submission<'a> {
    pub(super) fn new(pool: &'a Pool) -> Self {
        Self {
            pool,
            options: Options::DEFAULT,
            subscriptions: [None; 3],
            dependencies: Vec::new(),
            strand: None,
            done: None,
        }
    }

    /// Sets the task's priority.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.options.priority = priority;
        self
    }

    /// Sets the rejection policy for this submit, instead of the pool's.
    pub fn rejection(mut self, rejection: Rejection) -> Self {
        self.options.rejection = Some(rejection);
        self
    }

    /// Sets how long to wait for capacity before the policy applies.
    pub fn admit_timeout(mut self, timeout: Duration) -> Self {
        self.options.admit_timeout_ns = to_nanos(timeout);
        self
    }

    /// Sets a deadline, counted from when the task is due. If the task is still queued then, it
    /// expires; if it is running, it is interrupted.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.options.deadline_ns = to_nanos(deadline);
        self
    }

    /// Sets how long until the task is due. Until then it holds no capacity, and once due it is never
    /// rejected.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.options.delay_ns = to_nanos(delay);
        self
    }

    /// For [`repeat`](Self::repeat): counts the period from the end of each run.
    pub fn fixed_delay(mut self) -> Self {
        self.options.fixed_delay = true;
        self
    }

    /// Names the task in the worker listing.
    pub fn label(mut self, label: &'static CStr) -> Self {
        self.options.label = Label::new(label);
        self
    }

    /// Adds the task to a group.
    pub fn group(mut self, group: &'a Group) -> Self {
        self.subscriptions[1] = Some(Subscription::new(group.inner(), 0));
        self
    }

    /// Sends `token` to `queue` when the task finishes.
    pub fn completions(mut self, queue: &'a Completions, token: usize) -> Self {
        self.subscriptions[0] = Some(Subscription::new(&queue.0, token));
        self
    }

    /// Adds a dependency, of any pool or promise. Until all have finished, the task holds no capacity,
    /// and it is never rejected for lack of any. It is cancelled if one of them does not complete.
    pub fn after<T>(mut self, dependency: &'a Future<T>) -> Self {
        self.dependencies.push(dependency.task());
        self
    }

    /// Runs the task whatever the final statuses of its dependencies.
    pub fn run_after_failure(mut self) -> Self {
        self.options.run_after_failure = true;
        self
    }

    /// Runs the task in a strand of the same pool.
    pub fn strand(mut self, strand: &'a Strand) -> Self {
        self.strand = Some(strand);
        self
    }

    /// Queues the task even past the capacity of its pool or strand, without waiting.
    pub fn overflow(mut self) -> Self {
        self.options.overflows = true;
        self
    }

    /// Sets a callback that is called exactly once if the task is accepted, however it finishes,
    /// before the task's waiters wake.
    pub fn done(mut self, done: impl FnOnce(Ending) + Send + 'static) -> Self {
        self.done = Some(Box::new(done));
        self
    }

    /// Submits `task` without a future.
    pub fn execute(mut self, task: impl FnOnce() + Send + 'static) -> Result<()> {
        self.prepare_options()?;
        let measures_latency = self.pool.measures_latency();
        let needs_header = self.done.is_some()
            || self.options.needs_header()
            || self.subscriptions.iter().any(Option::is_some)
            || !closure::fits_inline(&task, measures_latency);
        if !needs_header {
            return self
                .pool
                .submit(closure::new_inline_task(task, measures_latency), &self.options);
        }
        let needs_done = self.needs_done(&task);
        let work = Closure { body: call_once(task), done: self.done.take() };
        self.submit_task(self.task_builder(needs_done).build(work)?)
    }

    /// Submits `task`, with a future for its value.
    pub fn submit<T: Send + 'static>(
        self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Future<T>> {
        let needs_done = self.needs_done(&task) || mem::needs_drop::<T>();
        let mut task = Some(task);
        self.submit_with_future(needs_done, move |writer| {
            task.take().into_iter().for_each(|task| writer.set(task()));
        })
    }

    /// Submits `continuation` to be called with the value of `input`, which becomes a dependency.
    /// It cannot be combined with [`run_after_failure`](Self::run_after_failure).
    pub fn then<T: Send + 'static, U: Send + 'static>(
        self,
        input: Future<T>,
        continuation: impl FnOnce(T) -> U + Send + 'static,
    ) -> Result<Future<U>> {
        ensure!(!self.options.run_after_failure, "then cannot be combined with run_after_failure");
        let dependency = input.task().to_ref();
        let mut submission: Submission = self;
        submission.dependencies.push(&dependency);
        submission.submit(move || continuation(input.get().expect("the dependency has completed")))
    }

    /// Runs `task` once per period until it fails or is cancelled. Runs never overlap, missed ones are
    /// skipped, and together they have one final status.
    pub fn repeat(
        mut self,
        period: Duration,
        mut task: impl FnMut() + Send + 'static,
    ) -> Result<Future<()>> {
        ensure!(!period.is_zero(), "period ({}) must be positive", 0);
        self.options.period_ns = to_nanos(period);
        let needs_done = self.needs_done(&task);
        self.submit_with_future(needs_done, move |_| task())
    }

    /// Records the dependencies and the strand in the options, and validates those.
    #[inline]
    fn prepare_options(&mut self) -> Result<()> {
        if !self.dependencies.is_empty() {
            self.options.dependency_count = dependencies::count(&self.dependencies)?;
        }
        if let Some(Strand(strand)) = self.strand {
            self.subscriptions[2] =
                Some(strand::Strand::subscribe(strand, self.pool, &mut self.options)?);
        }
        self.options.validate()
    }

    #[inline]
    fn submit_task(&self, task: TaskRef) -> Result<()> {
        dependencies::submit(self.pool, task, &self.dependencies, &self.options)
    }

    /// A task with nothing to call or drop finishes faster.
    fn needs_done<F>(&self, _task: &F) -> bool {
        self.done.is_some() || mem::needs_drop::<F>()
    }

    fn task_builder(&self, needs_done: bool) -> TaskBuilder<'_> {
        let Self { pool, options, subscriptions, .. } = self;
        TaskBuilder {
            origin: pool.task_origin(),
            options,
            subscriptions: *subscriptions,
            needs_done,
        }
    }

    fn submit_with_future<T: Send + 'static>(
        mut self,
        needs_done: bool,
        mut body: impl FnMut(&mut Writer<T>) + Send + 'static,
    ) -> Result<Future<T>> {
        self.prepare_options()?;
        let done = self.done.take();
        let make_work = |mut writer| Closure { body: move || body(&mut writer), done };
        #[allow(unsafe_code, reason = "the writer points into the task")]
        // SAFETY: the work owns the writer, and only passes a reference to it.
        let (task, reader) =
            unsafe { Reader::with_task(self.task_builder(needs_done), make_work) }?;
        self.submit_task(task).map(|()| Future(reader))
    }
}
