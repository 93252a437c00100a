//! The handles to one task and to sets of tasks. Each may be dropped before its tasks finish, and
//! may outlive their pool.

use std::time::Duration;

use crate::{
    completion_queue::{Completion, CompletionQueue, Order},
    error::{Ending, Result},
    future, group,
    heap::Arc,
    pool::strand,
    sync::Mutex,
    sys::clock::Deadline,
    task::{TaskHeader, closure::catch_panic, value::Reader},
};

/// One task's final status and value. Dropping it neither waits nor cancels, and `.await` is
/// [`get`](Self::get) without blocking a thread.
///
/// ```
/// use std::time::Duration;
/// use bobbin::{Ending, ErrorKind, ThreadPool};
///
/// let pool = ThreadPool::new(1)?;
/// let tomorrow = pool.task().delay(Duration::from_secs(86_400)).submit(|| 1)?;
/// tomorrow.cancel(false)?;
/// assert_eq!(tomorrow.get().unwrap_err().kind(), ErrorKind::Ended(Ending::Cancelled));
/// # Ok::<(), bobbin::Error>(())
/// ```
pub struct Future<T>(pub(super) Reader<T>);

impl<T> Future<T> {
    /// Waits for the task, and returns its value if it completed. If the wait fails, the task is
    /// cancelled, since nothing could receive its value.
    pub fn get(self) -> Result<T> {
        self.wait().inspect_err(|_| _ = self.cancel(false))?.into_result()?;
        Ok(self.0.take().expect("a task that completed has set its value"))
    }

    /// Waits until the task's function and callbacks have returned. A worker of the same pool runs
    /// the task itself if it is still queued, up to 1,024 deep or three quarters of its stack.
    pub fn wait(&self) -> Result<Ending> {
        future::wait(self.task(), Deadline::NEVER)
    }

    /// As [`wait`](Self::wait), but times out after `timeout`, and runs no task.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Ending> {
        future::wait(self.task(), Deadline::after_duration(timeout))
    }

    /// Finishes the task as cancelled if it has not started. Otherwise fails with
    /// [`ErrorKind::Started`](crate::ErrorKind::Started), and interrupts it if `interrupt`; a periodic
    /// task does not run again.
    pub fn cancel(&self, interrupt: bool) -> Result<()> {
        future::cancel(self.task(), interrupt)
    }

    /// Returns what the task passed to [`current::fail`](crate::current::fail), or
    /// [`PANIC_CODE`](crate::PANIC_CODE), once it has finished; otherwise 0.
    pub fn code(&self) -> i32 {
        self.task().failure_code()
    }

    /// Has `callback` called once with the final status: on the thread that finishes the task, or
    /// before this returns if it has finished. A panic in it is ignored.
    pub fn add_callback(&self, callback: impl FnOnce(Ending) + Send + 'static) -> Result<()> {
        let callback = Mutex::new(Some(callback));
        future::add_callback(self.task(), move |ending| {
            let callback = callback.lock().take();
            catch_panic(|| callback.map(|callback| callback(ending)));
        })
        .map(drop)
    }

    pub(super) fn task(&self) -> &TaskHeader {
        self.0.task()
    }
}

/// Tasks, of any pools, to wait for or cancel together. Clones are the same group.
///
/// ```
/// use bobbin::{Ending, Group, ThreadPool};
///
/// let (pool, group) = (ThreadPool::new(2)?, Group::new());
/// for part in 0..10 {
///     pool.task().group(&group).execute(move || assert!(part < 10))?;
/// }
/// assert_eq!(group.wait()?, Ending::Completed);
/// # Ok::<(), bobbin::Error>(())
/// ```
#[derive(Clone)]
pub struct Group(std::sync::Arc<GroupOwner>);

struct GroupOwner(Arc<group::Group>);

impl Drop for GroupOwner {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Group {
    /// Creates an empty group. Panics if memory is exhausted.
    pub fn new() -> Self {
        Self(GroupOwner(group::Group::new().expect("there is memory for a group")).into())
    }

    pub(super) fn inner(&self) -> &Arc<group::Group> {
        &self.0.0
    }

    /// Waits for every member, including those added meanwhile. Returns the first final status that
    /// was not `Completed`, preferring a failure to a cancellation or interrupt. The group is then
    /// ready for reuse. A worker runs the members queued in its pool.
    pub fn wait(&self) -> Result<Ending> {
        self.inner().wait(Deadline::NEVER)
    }

    /// As [`wait`](Self::wait), but times out after `timeout`, and runs no task.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Ending> {
        self.inner().wait(Deadline::after_duration(timeout))
    }

    /// Cancels each member, and those added before the next completed wait.
    pub fn cancel(&self, interrupt: bool) -> Result<()> {
        self.inner().cancel(interrupt)
    }
}

impl Default for Group {
    fn default() -> Self {
        Self::new()
    }
}

/// A queue of finished tasks, from any pools.
///
/// ```
/// use std::time::Duration;
/// use bobbin::{Completions, Ending, ThreadPool};
///
/// let (pool, finished) = (ThreadPool::new(2)?, Completions::new());
/// pool.task().completions(&finished, 7).execute(|| {})?;
/// let completion = finished.next(Duration::MAX)?;
/// assert_eq!((completion.token, completion.ending), (7, Ending::Completed));
/// # Ok::<(), bobbin::Error>(())
/// ```
pub struct Completions(pub(super) Arc<CompletionQueue>);

impl Completions {
    /// Creates an empty queue. Panics if memory is exhausted.
    pub fn new() -> Self {
        Self(
            CompletionQueue::new(None, Order::Completion)
                .expect("there is memory for a completion queue"),
        )
    }

    /// Creates an empty queue that holds at most `capacity` tasks that are unfinished or unread. A
    /// further submit waits for a reader, for at most its `admit_timeout` if that is not zero.
    pub fn bounded(capacity: Option<usize>, order: Order) -> Result<Self> {
        CompletionQueue::new(capacity, order).map(Self)
    }

    /// Makes submits fail with [`ErrorKind::Shutdown`](crate::ErrorKind::Shutdown), and
    /// [`next`](Self::next) too once every task has been read.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    /// Removes and returns the oldest entry.
    pub fn next(&self, timeout: Duration) -> Result<Completion> {
        self.0.next(Deadline::after_duration(timeout))
    }

    /// Returns a file descriptor that is readable while the queue is not empty. Do not read or close it.
    #[cfg(unix)]
    pub fn fd(&self) -> Result<std::os::fd::RawFd> {
        self.0.get_raw_event()
    }

    /// Returns an event that is signaled while the queue is not empty. Do not set, reset or close it.
    #[cfg(windows)]
    pub fn handle(&self) -> Result<std::os::windows::io::RawHandle> {
        self.0.get_raw_event()
    }
}

impl Default for Completions {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Completions {
    fn drop(&mut self) {
        self.0.release();
    }
}

/// Tasks of one pool that start in submit order, a bounded number at a time. It has no thread.
/// Clones are the same strand.
///
/// ```
/// let pool = bobbin::ThreadPool::new(4)?;
/// let (strand, (sender, receiver)) = (pool.create_strand(1, None)?, std::sync::mpsc::channel());
/// for index in 0..3 {
///     let sender = sender.clone();
///     pool.task().strand(&strand).execute(move || _ = sender.send(index))?;
/// }
/// assert!(receiver.iter().take(3).eq(0..3));
/// # Ok::<(), bobbin::Error>(())
/// ```
#[derive(Clone)]
pub struct Strand(pub(super) Arc<strand::Strand>);
