//! Completion queues: the tasks that have finished, for a reader that polls or waits for any.

use std::{collections::VecDeque, ops::ControlFlow};

use crate::{
    error::{Ending, Error, Result, ensure, error},
    future,
    heap::Arc,
    members::{self, Members},
    pool::{
        Pool,
        wait::{Needs, wait_for, wait_to_submit},
    },
    scheduler::{blocked::Awaited, counters::Gauge},
    sync::{
        AtomicBool, AtomicU64, CachePadded, EventCount, Key, Mutex, MutexGuard, Ordering::*, Spin,
        SpinMutex, SpinMutexGuard, add_exclusive, fence_after_rmw,
    },
    sys::{
        clock::Deadline,
        event_fd::{EventFd, RawEvent},
        fork::ForkGeneration,
        sanitizer,
    },
    task::{
        Options, PoolId, TaskHeader, TaskRef,
        listener::{Event, Listener},
    },
};

/// Once every entry has been read, a buffer with more capacity than this is freed.
const MAX_RETAINED_CAPACITY: u64 = 1024;

/// A task that has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    /// What its submit gave to identify it.
    pub token: usize,
    /// Its final status.
    pub ending: Ending,
    /// The code that it failed with, or 0.
    pub code: i32,
}

/// The order in which a completion queue returns its tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The order in which they finished.
    #[default]
    Completion,
    /// The order in which they were submitted.
    Submit,
}

pub struct CompletionQueue {
    pub generation: ForkGeneration,
    /// The most tasks that are unfinished or unread.
    bound: Option<u64>,
    order: Order,
    /// Submits fail. Written under both mutexes.
    is_closed: AtomicBool,
    /// Taken before `finished`.
    members: SpinMutex<Members>,
    /// The capacity of `Finished::entries`, written under both mutexes. It is at least the number
    /// of unread tasks, so finishing one never allocates.
    capacity: AtomicU64,
    /// Written under the mutex of `finished`.
    read_count: AtomicU64,
    /// One for the handle, and one for each unfinished task after [`Self::release_with`].
    release_count: AtomicU64,
    finished: CachePadded<Mutex<Finished>>,
    /// The readers that are waiting, and the file descriptor. In submit order, a task that finishes
    /// has nothing to do without one. It publishes its status and reads this; they add to this and
    /// read the status. Each side fences in between.
    observer_count: CachePadded<Gauge>,
    /// Notified when a task finishes, or there is one that a waiting worker could run.
    event: CachePadded<EventCount>,
    /// As `event`, for the submitters that wait for a reader.
    submitter_event: CachePadded<EventCount>,
}

#[derive(Default)]
struct Finished {
    /// In submit order, a task is listed when it is accepted; otherwise, when it finishes.
    entries: VecDeque<(TaskRef, usize)>,
    /// Once the queue is closed, the number of tasks that are unfinished or unread.
    remaining_count: Option<u64>,
    event_fd: Option<EventFd>,
    /// That of the last task to be listed, until a reader has spun once.
    spin: Spin,
    /// The handle has been freed.
    is_released: bool,
}

impl Finished {
    /// Returns whether a reader would get an entry, or learn that there will be no more.
    fn is_readable(&self) -> bool {
        let has_entry = self.entries.front().is_some_and(|(task, _)| task.is_ready());
        has_entry || self.remaining_count == Some(0)
    }

    fn push(&mut self, task: &TaskHeader, token: usize) {
        if !self.is_released {
            self.entries.push_back((task.to_ref(), token));
            self.spin = task.spin();
        }
    }

    fn update_event_fd(&mut self) {
        if self.event_fd.is_some() {
            let is_readable = self.is_readable();
            self.event_fd.iter_mut().for_each(|event_fd| event_fd.set_readable(is_readable));
        }
    }
}

impl CompletionQueue {
    pub fn new(capacity: Option<usize>, order: Order) -> Result<Arc<Self>> {
        ensure!(capacity != Some(0), "capacity ({}) must be at least 1", 0);
        let queue = Arc::try_new(Self {
            generation: ForkGeneration::current(),
            bound: capacity.map(|capacity| capacity as u64),
            order,
            is_closed: AtomicBool::new(false),
            members: SpinMutex::default(),
            capacity: AtomicU64::new(0),
            read_count: AtomicU64::new(0),
            release_count: AtomicU64::new(1),
            finished: CachePadded::default(),
            observer_count: CachePadded::default(),
            event: CachePadded::default(),
            submitter_event: CachePadded::default(),
        });
        queue.ok_or(error!(NoMemory, "out of memory for a completion queue"))
    }

    /// Removes and returns the oldest entry.
    pub fn next(&self, deadline: Deadline) -> Result<Completion> {
        let (task, token, was_last) = loop {
            self.generation.check()?;
            let mut finished = self.finished.lock();
            if let Some((task, token)) = finished.entries.pop_front_if(|(task, _)| task.is_ready())
            {
                add_exclusive(&self.read_count, 1);
                finished.remaining_count = finished.remaining_count.map(|count| count - 1);
                finished.update_event_fd();
                let was_last = finished.entries.is_empty();
                self.notify_after_read(finished);
                break (task, token, was_last);
            }
            if finished.remaining_count == Some(0) {
                return Err(error!(Shutdown, "the completion queue is closed, and has been read"));
            }
            drop(finished);
            self.observer_count.increment();
            let result = wait_for(self, Needs::Any, deadline);
            self.observer_count.decrement();
            result?;
        };
        sanitizer::acquire(self);
        sanitizer::acquire::<TaskHeader>(&task);
        let ending = task.state.ending().expect("an entry is a task that has finished");
        if was_last && self.capacity.load(Relaxed) > MAX_RETAINED_CAPACITY {
            self.release_memory();
        }
        Ok(Completion { token, ending, code: task.failure_code() })
    }

    /// Releases the mutex, and wakes the threads that a read lets continue.
    fn notify_after_read(&self, finished: MutexGuard<Finished>) {
        let is_last = finished.remaining_count == Some(0);
        // Tasks that finished out of order have woken nobody.
        let must_wake = is_last
            || self.order == Order::Submit
                && self.observer_count.get() > 0
                && finished.is_readable();
        drop(finished);
        if must_wake {
            self.event.notify_all();
        }
        if self.bound.is_some() {
            self.submitter_event.notify_all();
        }
    }

    fn notify_all(&self) {
        self.event.notify_all();
        self.submitter_event.notify_all();
    }

    /// Returns whether a submit can proceed, or must fail because the queue is closed.
    fn admits_submit(&self, members: &Members) -> bool {
        let unread_count = members.expected_count() - self.read_count.load(Acquire);
        self.bound.is_none_or(|bound| unread_count < bound) || self.is_closed.load(Relaxed)
    }

    /// Returns the held mutex once [`Self::admits_submit`] holds.
    #[cold]
    fn wait_for_reader(
        &self,
        pool: &Pool,
        options: &Options,
    ) -> Result<SpinMutexGuard<'_, Members>> {
        let deadline = match options.admit_timeout_ns {
            _ if options.is_nonblocking => Deadline::PASSED,
            0 if !options.will_retry => Deadline::NEVER,
            timeout_ns => Deadline::after(timeout_ns),
        };
        let capacity = self.bound.unwrap_or(u64::MAX) as usize;
        let full =
            error!(Full, "the completion queue is full: its capacity ({}) is exhausted", capacity);
        loop {
            wait_to_submit(pool, &Submitter { queue: self, pool }, deadline)
                .map_err(|error| if error == Error::TIMEOUT { full } else { error })?;
            self.generation.check()?;
            let members = self.members.lock();
            if self.admits_submit(&members) {
                return Ok(members);
            }
        }
    }

    /// Makes submits fail, and reads too once every task has been read.
    pub fn close(&self) -> Result<()> {
        self.generation.check()?;
        let members = self.members.lock();
        self.is_closed.store(true, Relaxed);
        self.update_limits(members);
        Ok(())
    }

    /// Follows a close or a withdrawn submit, either of which can end a wait. Releases the mutex.
    fn update_limits(&self, members: SpinMutexGuard<Members>) {
        if self.is_closed.load(Relaxed)
            && let mut finished = self.finished.lock()
            && !finished.is_released
        {
            finished.remaining_count =
                Some(members.expected_count() - self.read_count.load(Relaxed));
            finished.update_event_fd();
        }
        drop(members);
        self.notify_all();
    }

    /// Frees the buffers of a large backlog, if all of it has been read.
    #[cold]
    fn release_memory(&self) {
        let mut members = self.members.lock();
        if members.expected_count() == self.read_count.load(Relaxed) {
            self.finished.lock().entries = VecDeque::new();
            self.capacity.store(0, Relaxed);
            let cleared = members.clear();
            drop((members, cleared));
            // A waiting worker must record its search again.
            self.notify_all();
        }
    }

    /// Returns the file descriptor, or on Windows the event handle, which is opened on first use.
    pub fn get_raw_event(&self) -> Result<RawEvent> {
        self.generation.check()?;
        let mut finished = self.finished.lock();
        let open = || EventFd::open().inspect(|_| self.observer_count.increment());
        let event_fd = finished.event_fd.take().or_else(open);
        let exhausted = error!(
            NoMemory,
            "the process has no file descriptor or handle left for the completion queue"
        );
        let event = finished.event_fd.insert(event_fd.ok_or(exhausted)?).as_raw();
        finished.update_event_fd();
        Ok(event)
    }

    /// As [`Self::release`], but first passes each unread token to `free_token`, once every task has
    /// finished. It does not wait for that: the thread that finishes the last task makes the calls.
    pub fn release_with(
        queue: Arc<Self>,
        free_token: impl Fn(usize) + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        let count_down = move |queue: &Self| {
            if queue.release_count.fetch_sub(1, AcqRel) == 1 {
                // This blocks only while a finished task is being listed.
                while let Ok(completion) = queue.next(Deadline::NEVER) {
                    free_token(completion.token);
                }
                queue.release();
            }
        };
        let mut result = queue.close();
        queue.visit_tasks(&mut |task| {
            queue.release_count.fetch_add(1, Relaxed);
            let queue = queue.clone();
            result = future::add_callback(task, move |_| count_down(&queue)).map(drop);
            if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        result.map(|()| count_down(&queue)).inspect_err(|_| queue.release())
    }

    /// Called when the handle is freed.
    pub fn release(&self) {
        if self.close().is_ok() {
            let released =
                Finished { is_released: true, remaining_count: Some(0), ..Finished::default() };
            let finished = std::mem::replace(&mut *self.finished.lock(), released);
            let members = self.members.lock().close();
            drop((finished, members));
            // A task that a reader runs inline may have freed the handle.
            self.event.notify_all();
        }
    }
}

impl Listener for CompletionQueue {
    fn reserve(&self, task: &TaskHeader, options: &Options) -> Result<()> {
        self.generation.check()?;
        let no_memory = error!(NoMemory, "out of memory for another entry of the completion queue");
        let mut members = self.members.lock();
        if !self.admits_submit(&members) {
            drop(members);
            // SAFETY: the task is being submitted to that pool.
            let pool = unsafe { &*task.pool().0.cast::<Pool>() }.to_arc();
            members = self.wait_for_reader(&pool, options)?;
        }
        if self.is_closed.load(Relaxed) {
            return Err(error!(Shutdown, "the completion queue has been closed"));
        }
        let read_count = self.read_count.load(Relaxed);
        let unread_count = members.expected_count() - read_count + 1;
        if unread_count > self.capacity.load(Relaxed) {
            let entries = &mut self.finished.lock().entries;
            entries.try_reserve(unread_count as usize).map_err(|_| no_memory)?;
            self.capacity.store(entries.capacity() as u64, Relaxed);
        }
        members.reserve(|| read_count).ok_or(no_memory)
    }

    fn notify(&self, task: &TaskHeader, token: usize, event: Event) {
        let must_wake = match event {
            Event::Withdrawn if self.generation.has_forked() => false,
            Event::Withdrawn => {
                let mut members = self.members.lock();
                members.withdraw();
                return self.update_limits(members);
            }
            Event::Accepted => {
                let mut members = self.members.lock();
                if self.order == Order::Submit {
                    self.finished.lock().push(task, token);
                }
                members.add(task)
            }
            Event::Queued => self.members.lock().requeue(task),
            Event::Finished(_) => {
                sanitizer::release(self);
                fence_after_rmw();
                if self.order == Order::Submit && self.observer_count.get() == 0 {
                    return;
                }
                let mut finished = self.finished.lock();
                if self.order == Order::Completion {
                    finished.push(task, token);
                } else if !finished.is_readable() {
                    return;
                }
                finished.update_event_fd();
                drop(finished);
                return self.event.notify_one();
            }
        };
        if must_wake {
            self.notify_all();
        }
    }
}

impl Awaited for CompletionQueue {
    fn is_ready(&self) -> bool {
        self.finished.lock().is_readable()
    }

    fn prepare_wait(&self) -> Key {
        self.event.prepare_wait()
    }

    fn wait(&self, key: Key, deadline: Deadline) {
        let spin = std::mem::take(&mut self.finished.lock().spin);
        self.event.wait(key, deadline, spin);
    }

    fn wake(&self) {
        self.event.notify_all();
    }

    fn visit_tasks(&self, visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>) {
        members::visit_unfinished(&self.members, self.generation, visit);
    }

    fn find_queued(&self, pool: PoolId) -> Option<TaskRef> {
        self.members.lock().find_queued(pool)
    }

    fn find_waiting(&self, cursor: &mut u64) -> Option<TaskRef> {
        self.members.lock().find_waiting(cursor)
    }
}

/// A submitter's wait for a reader, which in turn may be waiting for the queue's tasks.
struct Submitter<'a> {
    queue: &'a CompletionQueue,
    pool: &'a Pool,
}

impl Awaited for Submitter<'_> {
    fn is_ready(&self) -> bool {
        self.pool.is_shut_down() || self.queue.admits_submit(&self.queue.members.lock())
    }

    fn prepare_wait(&self) -> Key {
        self.queue.submitter_event.prepare_wait()
    }

    fn wait(&self, key: Key, deadline: Deadline) {
        self.queue.submitter_event.wait(key, deadline, Spin::NEVER);
    }

    fn wake(&self) {
        self.queue.submitter_event.notify_all();
    }

    fn visit_tasks(&self, visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>) {
        self.queue.visit_tasks(visit);
    }

    fn find_queued(&self, pool: PoolId) -> Option<TaskRef> {
        self.queue.find_queued(pool)
    }

    fn find_waiting(&self, cursor: &mut u64) -> Option<TaskRef> {
        self.queue.find_waiting(cursor)
    }
}
