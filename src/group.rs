//! Groups: sets of tasks, of any pools, that are awaited or cancelled together.

use std::ops::ControlFlow;

use crate::{
    error::{Ending, Result, error},
    heap::Arc,
    members::{self, Members},
    pool::{
        cancel_task,
        wait::{Needs, wait_for},
    },
    scheduler::blocked::Awaited,
    sync::{
        AtomicBool, AtomicU32, AtomicU64, Backoff, CachePadded, EventCount, Key, Ordering::*, Spin,
        SpinMutex, fence, fence_after_rmw,
    },
    sys::{clock::Deadline, fork::ForkGeneration, sanitizer},
    task::{
        Options, PoolId, TaskHeader, TaskRef, context,
        listener::{Event, Listener},
    },
};

pub struct Group {
    pub generation: ForkGeneration,
    /// Changed under the mutex.
    is_cancelled: AtomicBool,
    /// One for the handle, and one for each wait or cancel in progress. Those need the list of
    /// members even if user code frees the handle meanwhile.
    open_count: AtomicU32,
    state: SpinMutex<State>,
    progress: CachePadded<Progress>,
    /// Notified when the members have finished, or there is one that a waiting worker could run.
    event: CachePadded<EventCount>,
}

/// What finishing members write. It has its own cache line, which submitters seldom read.
#[derive(Default)]
struct Progress {
    finished_count: AtomicU64,
    /// The value of `finished_count` at which to wake the waiters. A waiter stores it and reads the
    /// count; a member adds to the count and reads it. Each fences in between.
    wake_count: AtomicU64,
    /// The discriminant of the [`Ending`] that a wait will report.
    result: AtomicU32,
}

#[derive(Default)]
struct State {
    members: Members,
    /// That of the last member.
    spin: Spin,
    /// The members before this sequence number have been forbidden to start.
    forbidden_sequence: u64,
    /// The next member to cancel, without and with an interrupt. Nested cancels share these, so
    /// that together they take linear time.
    cancel_sequences: [u64; 2],

    /// The threads that wait for the current members.
    waiter_count: usize,
    /// Advances when one waiter resets the group for reuse while others are waiting too.
    epoch: u64,
    /// The result of the previous epoch, and how many of its waiters have yet to read it.
    unread: Option<(Ending, usize)>,
}

impl AsRef<Members> for State {
    fn as_ref(&self) -> &Members {
        &self.members
    }
}

impl Group {
    pub fn new() -> Result<Arc<Self>> {
        let group = Arc::try_new(Self {
            generation: ForkGeneration::current(),
            is_cancelled: AtomicBool::new(false),
            open_count: AtomicU32::new(1),
            state: SpinMutex::default(),
            progress: CachePadded::default(),
            event: CachePadded::default(),
        });
        group.ok_or(error!(NoMemory, "out of memory for a group"))
    }

    fn has_finished(&self, state: &State) -> bool {
        self.progress.finished_count.load(Acquire) == state.members.added_count()
    }

    /// Keeps the first status that is not `Completed`, except that a cancellation or interrupt gives
    /// way to a status that may have caused it.
    #[cold]
    fn record_result(&self, ending: Ending) {
        let rank = |ending| match ending {
            Ending::Completed => 0,
            Ending::Cancelled | Ending::Interrupted => 1,
            Ending::Failed | Ending::Discarded | Ending::Expired => 2,
        };
        let replace =
            |old| (rank(ending) > rank(Ending::ALL[old as usize])).then_some(ending as u32);
        let _ = self.progress.result.try_update(Relaxed, Relaxed, replace);
    }

    /// Waits for every member, returns the group's result, and resets the group for reuse.
    pub fn wait(&self, deadline: Deadline) -> Result<Ending> {
        self.generation.check()?;
        if deadline == Deadline::NEVER
            && context::is_inside_task(|task| task.was_submitted_with(self))
        {
            return Err(error!(Deadlock, "a task cannot wait for its own group"));
        }
        self.keep_open(|| self.wait_and_reset(deadline))
    }

    fn wait_and_reset(&self, deadline: Deadline) -> Result<Ending> {
        let mut state = self.state.lock();
        let waiter = Waiter { group: self, epoch: state.epoch, spin: state.spin };
        state.waiter_count += 1;
        let (mut result, mut backoff) = (Ok(()), Backoff::default());
        let ending = loop {
            if let Some((ending, count)) = state.unread.filter(|_| state.epoch != waiter.epoch) {
                state.unread = (count > 1).then_some((ending, count - 1));
                break ending;
            }
            let has_finished = self.has_finished(&state);
            if has_finished && (state.waiter_count == 1 || state.unread.is_none()) {
                let (ending, members) = self.reset(&mut state);
                drop((state, members));
                break ending;
            }
            if let Some(error) = result.err().filter(|_| !has_finished) {
                state.waiter_count -= 1;
                return Err(error);
            }
            drop(state);
            if has_finished {
                // The waiters of the previous epoch have been woken, and must read first.
                backoff.snooze();
            }
            result = wait_for(&waiter, Needs::All, deadline);
            self.generation.check()?;
            state = self.state.lock();
        };
        sanitizer::acquire(self);
        Ok(ending)
    }

    /// Returns the result, and the old members to be dropped outside the lock.
    fn reset(&self, state: &mut State) -> (Ending, impl Sized + use<>) {
        self.is_cancelled.store(false, Relaxed);
        let ending = Ending::ALL[self.progress.result.swap(0, Relaxed) as usize];
        let other_count = std::mem::take(&mut state.waiter_count) - 1;
        if other_count > 0 {
            state.epoch += 1;
            state.unread = Some((ending, other_count));
            self.event.notify_all();
        }
        (ending, state.members.clear())
    }

    /// Cancels each member, and those that are added before the next completed wait.
    pub fn cancel(&self, interrupt: bool) -> Result<()> {
        self.generation.check()?;
        self.keep_open(|| self.cancel_members(interrupt))
    }

    fn cancel_members(&self, interrupt: bool) -> Result<()> {
        let mut state = self.state.lock();
        self.is_cancelled.store(true, Relaxed);
        // First, so that no member starts while the callbacks of the others run.
        for (_, task) in state.members.iter_from(state.forbidden_sequence) {
            task.state.accepted_phase();
            task.state.forbid_start();
        }
        let end = state.members.added_count();
        state.forbidden_sequence = end;
        loop {
            let next_sequence = state.cancel_sequences[usize::from(interrupt)];
            let next = state.members.iter_from(next_sequence).next();
            let Some((sequence, task)) = next.filter(|&(sequence, _)| sequence < end) else {
                return Ok(());
            };
            let task = task.clone();
            state.cancel_sequences[usize::from(interrupt)] = sequence + 1;
            drop(state);
            cancel_task(&task, interrupt);
            drop(task);
            self.generation.check()?;
            state = self.state.lock();
        }
    }

    fn keep_open<R>(&self, work: impl FnOnce() -> R) -> R {
        self.open_count.fetch_add(1, Relaxed);
        let result = work();
        self.close();
        result
    }

    /// Releases one `open_count`, as freeing the handle does. The last drops the list of members.
    pub fn close(&self) {
        if !self.generation.has_forked() && self.open_count.fetch_sub(1, AcqRel) == 1 {
            let members = self.state.lock().members.close();
            drop(members);
        }
    }
}

impl Listener for Group {
    fn reserve(&self, _task: &TaskHeader, _options: &Options) -> Result<()> {
        self.generation.check()?;
        let is_reserved =
            self.state.lock().members.reserve(|| self.progress.finished_count.load(Relaxed));
        is_reserved.ok_or(error!(NoMemory, "out of memory for another member of the group"))
    }

    fn cancels_new_tasks(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    fn notify(&self, task: &TaskHeader, _token: usize, event: Event) {
        let must_wake = match event {
            Event::Withdrawn if self.generation.has_forked() => false,
            Event::Withdrawn => return self.state.lock().members.withdraw(),
            // Under the mutex, so a cancel either finds the member or is seen here.
            Event::Accepted => {
                let mut state = self.state.lock();
                if self.cancels_new_tasks() {
                    task.state.forbid_start();
                }
                state.spin = task.spin();
                state.members.add(task)
            }
            Event::Queued => self.state.lock().members.requeue(task),
            Event::Finished(ending) => {
                if ending != Ending::Completed {
                    self.record_result(ending);
                }
                sanitizer::release(self);
                let finished_count = self.progress.finished_count.fetch_add(1, AcqRel) + 1;
                fence_after_rmw();
                finished_count == self.progress.wake_count.load(Relaxed)
            }
        };
        if must_wake {
            self.event.notify_all();
        }
    }
}

struct Waiter<'a> {
    group: &'a Group,
    epoch: u64,
    spin: Spin,
}

impl Awaited for Waiter<'_> {
    fn is_ready(&self) -> bool {
        let state = self.group.state.lock();
        self.group.progress.wake_count.store(state.members.added_count(), Relaxed);
        fence(SeqCst);
        state.epoch != self.epoch || self.group.has_finished(&state)
    }

    fn prepare_wait(&self) -> Key {
        self.group.event.prepare_wait()
    }

    fn wait(&self, key: Key, deadline: Deadline) {
        self.group.event.wait(key, deadline, self.spin);
    }

    fn wake(&self) {
        self.group.event.notify_all();
    }

    fn visit_tasks(&self, visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>) {
        members::visit_unfinished(&self.group.state, self.group.generation, visit);
    }

    fn find_queued(&self, pool: PoolId) -> Option<TaskRef> {
        self.group.state.lock().members.find_queued(pool)
    }

    fn find_waiting(&self, cursor: &mut u64) -> Option<TaskRef> {
        self.group.state.lock().members.find_waiting(cursor)
    }
}
