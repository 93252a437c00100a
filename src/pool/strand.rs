//! Strands: tasks of one pool that start in submit order, a bounded number at a time.
//!
//! A task gets a *turn* when it is the first that waits, its dependencies have finished, and fewer
//! than `max_concurrency` tasks have one. It then goes to the back of the pool's queue like any
//! other, so a strand has no thread and starves nothing. A task hands its turn over once its final
//! status has been published.

use std::collections::VecDeque;

use super::{
    Pool, current, deferred,
    submit::Submit,
    waiting::{self, BusyGuard, ReadyTask},
};
use crate::{
    config::Rejection,
    error::{Ending, Error, Result, ensure, error},
    heap::Arc,
    sync::{AtomicUsize, Backoff, Ordering::*, Spin, SpinMutex, SpinMutexGuard},
    sys::{
        clock::{Deadline, FOREVER},
        fork::ForkGeneration,
        sanitizer,
    },
    task::{
        Call, ClaimedTask, Options, Phase, Priority, Task, TaskHeader, TaskRef,
        listener::{Event, Listener, Subscription},
        prerequisites::remove_dependencies,
    },
};

/// An idle strand frees a buffer with more capacity than this.
const MAX_RETAINED_CAPACITY: usize = 4;
/// The list is compacted once it is this much longer than twice its unfinished tasks.
const COMPACTION_SLACK: usize = 32;
const PREFETCH_DISTANCE: usize = 4;

// A task's ticket is 0 until the strand lists it. Then it grows in submit order.
const HAS_TURN: u64 = 1;
const TICKET_STEP: u64 = 2;

pub struct Strand {
    pub generation: ForkGeneration,
    /// The strand may outlive its pool, and another pool may then have the same address.
    pool_serial_number: u64,
    max_concurrency: usize,
    capacity: Option<usize>,
    /// In a bounded strand, the tasks whose waiters may have woken before their hand-over.
    finishing_count: AtomicUsize,
    /// Taken after the pool's mutex.
    state: SpinMutex<State>,
}

#[derive(Default)]
struct State {
    /// Every unfinished task, and some finished ones, in submit order.
    tasks: VecDeque<TaskRef>,
    /// The tasks before this index have had a turn, or will never need one.
    next_index: usize,
    last_ticket: u64,
    /// The unfinished tasks with a turn, and without one.
    active_count: usize,
    waiting_count: usize,
    /// One thread is queueing tasks with the mutex released, and no other may overtake it.
    is_dispatching: bool,
    /// The submitters that wait for capacity, each of which keeps the pool alive.
    blocked_count: usize,
    blocked_pool: Option<Arc<Pool>>,
}

fn get_ticket(task: &TaskHeader) -> u64 {
    task.prerequisites().map_or(0, |prerequisites| prerequisites.ticket.load(Relaxed))
}

fn set_ticket(task: &TaskHeader, ticket: u64) {
    task.prerequisites().inspect(|prerequisites| prerequisites.ticket.store(ticket, Relaxed));
}

impl State {
    /// Returns the first task that needs a turn.
    fn peek_next(&mut self) -> Option<&TaskRef> {
        while self.tasks.get(self.next_index).is_some_and(|task| !task.state.load().is_releasable())
        {
            self.next_index += 1;
        }
        self.tasks.get(self.next_index)
    }

    /// The list must have spare capacity.
    fn push(&mut self, task: TaskRef) {
        self.last_ticket += TICKET_STEP;
        set_ticket(&task, self.last_ticket);
        self.tasks.push_back(task);
        self.waiting_count += 1;
    }

    /// Gives a turn to the task at `next_index`.
    fn grant_turn(&mut self) {
        let task = &self.tasks[self.next_index];
        set_ticket(task, get_ticket(task) | HAS_TURN);
        self.tasks
            .get(self.next_index + PREFETCH_DISTANCE)
            .inspect(|task| TaskHeader::prefetch(&***task));
        self.next_index += 1;
        self.waiting_count -= 1;
        self.active_count += 1;
    }

    /// Stops counting a task that has finished.
    fn remove(&mut self, task: &TaskHeader) {
        match get_ticket(task) {
            0 => return,
            ticket if ticket & HAS_TURN != 0 => self.active_count -= 1,
            _ => self.waiting_count -= 1,
        }
        let is_finished = |task: &TaskRef| task.state.phase() == Phase::Finished;
        while self.tasks.pop_front_if(|task| is_finished(task)).is_some() {
            self.next_index = self.next_index.saturating_sub(1);
        }
        if self.tasks.len() > 2 * (self.active_count + self.waiting_count) + COMPACTION_SLACK {
            let next_ticket = self.tasks.get(self.next_index).map_or(u64::MAX, |t| get_ticket(t));
            self.tasks.retain(|task| !is_finished(task));
            self.next_index = self.find_index(next_ticket);
        }
        if self.tasks.is_empty() && self.tasks.capacity() > MAX_RETAINED_CAPACITY {
            self.tasks = VecDeque::new();
        }
    }

    /// Returns the number of listed tasks that precede `ticket`.
    fn find_index(&self, ticket: u64) -> usize {
        self.tasks.partition_point(|task| get_ticket(task) < ticket)
    }
}

impl Strand {
    pub fn new(pool: &Pool, max_concurrency: usize, capacity: Option<usize>) -> Result<Arc<Self>> {
        pool.generation.check()?;
        ensure!(max_concurrency > 0, "max_concurrency ({}) must be at least 1", max_concurrency);
        let strand = Arc::try_new(Self {
            generation: pool.generation,
            pool_serial_number: pool.serial_number,
            max_concurrency,
            capacity,
            finishing_count: AtomicUsize::new(0),
            state: SpinMutex::default(),
        });
        strand.ok_or(error!(NoMemory, "out of memory for a strand"))
    }

    /// Returns the last subscription of a submit to `pool` in this strand, and records that in
    /// `options`.
    #[inline]
    pub fn subscribe<'a>(
        this: &'a Arc<Self>,
        pool: &Pool,
        options: &mut Options,
    ) -> Result<Subscription<'a>> {
        this.generation.check()?;
        ensure!(this.pool_serial_number == pool.serial_number, "strand belongs to another pool");
        ensure!(
            this.max_concurrency == 1 || options.priority == Priority::Normal,
            "priority would reorder a strand whose max_concurrency ({}) exceeds 1",
            this.max_concurrency
        );
        options.is_in_strand = true;
        Ok(Subscription::new(this, 0))
    }

    /// Returns the strand that `task` was submitted to.
    #[inline]
    pub(super) fn of(task: &TaskHeader) -> Option<&Self> {
        // SAFETY: only `subscribe` puts a task in a strand, and the task keeps its listeners alive.
        task.strand().map(|strand| unsafe { strand.cast().as_ref() })
    }

    /// Accepts `task`. If its start is forbidden, the caller must then cancel it.
    pub(super) fn submit(&self, submit: &Submit, task: &TaskRef) -> Result<()> {
        let mut state = self.state.lock();
        if self.capacity.is_some() && !submit.options.overflows && self.is_full(&mut state, task) {
            drop(state);
            return self.submit_when_full(submit, task);
        }
        self.accept(state, submit.pool, task)
    }

    #[inline]
    fn accept(&self, mut state: SpinMutexGuard<State>, pool: &Pool, task: &TaskRef) -> Result<()> {
        let no_memory = error!(NoMemory, "out of memory for another task of the strand");
        state.tasks.try_reserve(1).map_err(|_| no_memory)?;
        let has_turn = self.has_free_turn(&state) && state.peek_next().is_none();
        if has_turn
            && task.is_resolved()
            && task.priority == Priority::Normal
            && task.deadline() == Deadline::NEVER
            && let Some(slot) = pool.queue.reserve(1)
        {
            let entry = Task::from(task.clone_new());
            state.push(task.clone_new());
            state.grant_turn();
            self.pass_writes_to(task);
            pool.push_reserved(slot, |slot| {
                task.accept(Phase::Queued);
                drop(state);
                slot.fill(entry.into_entry());
            });
            return Ok(());
        }
        let listed = task.clone_new();
        let busy_guard = waiting::accept(pool, task, || has_turn && task.is_resolved())?;
        state.push(listed);
        if let Some(task) = busy_guard.as_ref().and_then(|_| self.dispatch(state)) {
            task.enqueue();
        }
        Ok(())
    }

    fn has_free_turn(&self, state: &State) -> bool {
        state.active_count < self.max_concurrency && !state.is_dispatching
    }

    /// Returns whether `task` would exceed the capacity. One that could have a turn does not.
    fn is_full(&self, state: &mut State, task: &TaskRef) -> bool {
        let is_next_ready = state.peek_next().unwrap_or(task).is_resolved();
        let turn_count = if is_next_ready { self.max_concurrency - state.active_count } else { 0 };
        self.capacity
            .is_some_and(|capacity| state.waiting_count >= capacity.saturating_add(turn_count))
    }

    /// Applies `admit_timeout_ns` and then the rejection policy.
    #[cold]
    fn submit_when_full(&self, submit: &Submit, task: &TaskRef) -> Result<()> {
        let (pool, timeout_ns) = (&*submit.pool.to_arc(), submit.options.admit_timeout_ns);
        let capacity = self.capacity.unwrap_or(usize::MAX);
        let full = error!(Full, "the strand is full: its capacity ({}) is exhausted", capacity);
        task.state.mark_shared();
        let deadline = Deadline::after(if timeout_ns == FOREVER { 0 } else { timeout_ns });
        if let Some(state) = self.wait_for_capacity(pool, task, deadline)? {
            return self.accept(state, pool, task);
        }
        let policy = match timeout_ns {
            FOREVER => Rejection::Block,
            _ => submit.get_policy(Call { function: task.function(), arg: task.arg() })?,
        };
        match policy {
            Rejection::Abort | Rejection::CallerRuns => Err(full),
            Rejection::Discard => discard(submit, task),
            Rejection::DiscardOldest => self.discard_oldest(submit, task),
            Rejection::Block if current::get_timer_kind(pool).is_some() => {
                self.accept(self.state.lock(), pool, task)
            }
            // Here a full pool would run the task inline.
            Rejection::Block if current::is_thread_of(pool) => Err(full),
            Rejection::Block => {
                let state = self.wait_for_capacity(pool, task, Deadline::NEVER)?;
                self.accept(state.ok_or(full)?, pool, task)
            }
        }
    }

    /// Returns the held mutex once there is capacity for `task`, or `None` at `deadline`.
    fn wait_for_capacity(
        &self,
        pool: &Pool,
        task: &TaskRef,
        deadline: Deadline,
    ) -> Result<Option<SpinMutexGuard<'_, State>>> {
        // Deferred tasks hold capacity.
        let _ = deferred::finish_until(|| deadline == Deadline::PASSED);
        let (event, mut backoff) = (&pool.events.strand_capacity, Backoff::default());
        loop {
            pool.generation.check()?;
            let key = event.prepare_wait();
            if pool.is_shut_down() {
                return Err(Error::SHUTDOWN);
            }
            let mut state = self.state.lock();
            if !self.is_full(&mut state, task) {
                return Ok(Some(state));
            }
            if self.finishing_count.load(Relaxed) > 0 {
                drop(state);
                backoff.snooze();
                continue;
            }
            if deadline.has_passed() {
                return Ok(None);
            }
            state.blocked_count += 1;
            state.blocked_pool.get_or_insert_with(|| pool.to_arc());
            drop(state);
            event.wait(key, deadline, Spin::NEVER);
            let mut state = self.state.lock();
            state.blocked_count -= 1;
            if state.blocked_count == 0 {
                state.blocked_pool = None;
            }
        }
    }

    fn discard_oldest(&self, submit: &Submit, task: &TaskRef) -> Result<()> {
        let mut state = self.state.lock();
        if !self.is_full(&mut state, task) {
            return self.accept(state, submit.pool, task);
        }
        let claim = |oldest: &TaskRef| ClaimedTask::from_header(oldest, Phase::Waiting);
        let Some((oldest, previous)) = state.tasks.range(state.next_index..).find_map(claim) else {
            drop(state);
            return discard(submit, task);
        };
        let result = self.accept(state, submit.pool, task);
        submit.pool.finish_claimed(oldest, previous, Ending::Discarded);
        result
    }

    /// Follows the finish of one of the strand's tasks. Returns the next one for the caller to queue.
    pub(super) fn hand_over(&self, task: &TaskHeader) -> Option<ReadyTask> {
        sanitizer::release(self);
        let mut state = self.state.lock();
        if self.capacity.is_some() {
            self.finishing_count.fetch_sub(1, Relaxed);
        }
        state.remove(task);
        self.dispatch(state)
    }

    /// Follows the last dependency, or the cancellation, of a waiting task. Returns as [`Self::hand_over`] does.
    pub(super) fn advance(&self) -> Option<ReadyTask> {
        self.dispatch(self.state.lock())
    }

    /// Grants the turns that are free. In a serial strand, nothing can overtake the task that gets
    /// the turn, so this returns it. Otherwise this queues the tasks in order.
    #[inline]
    fn dispatch<'a>(&'a self, mut state: SpinMutexGuard<'a, State>) -> Option<ReadyTask> {
        if let Some(pool) = &state.blocked_pool {
            pool.events.strand_capacity.notify_all();
        }
        let mut task = self.grant_next_turn(&mut state)?;
        if self.max_concurrency == 1 {
            return Some(task);
        }
        // A task that finishes meanwhile leaves its hand-over to this thread, and retires.
        let busy_guard = BusyGuard::new(task.pool());
        loop {
            state.is_dispatching = true;
            drop(state);
            task.enqueue();
            self.generation.check().ok()?;
            state = self.state.lock();
            state.is_dispatching = false;
            let Some(next) = self.grant_next_turn(&mut state) else { break };
            task = next;
        }
        drop((state, busy_guard));
        None
    }

    fn grant_next_turn(&self, state: &mut State) -> Option<ReadyTask> {
        while self.has_free_turn(state) {
            let next = state.peek_next().filter(|task| task.is_resolved())?;
            if let Some(task) = ReadyTask::new(next) {
                self.pass_writes_to(next);
                state.grant_turn();
                return Some(task);
            }
        }
        None
    }

    /// Tells ThreadSanitizer that `task` sees the writes of the tasks before it.
    fn pass_writes_to(&self, task: &TaskHeader) {
        sanitizer::acquire(self);
        sanitizer::release(task);
    }

    pub(super) fn is_serial(&self) -> bool {
        self.max_concurrency == 1
    }

    /// Passes `visit` the live tasks before `task`, last first, for as long as it returns true.
    pub(super) fn visit_predecessors(
        &self,
        task: &TaskHeader,
        visit: impl FnMut(&TaskRef) -> bool,
    ) {
        let state = self.state.lock();
        let is_live = |task: &&TaskRef| {
            get_ticket(task) & HAS_TURN != 0 || task.state.phase() == Phase::Waiting
        };
        state.tasks.range(..state.find_index(get_ticket(task))).rev().filter(is_live).all(visit);
    }
}

fn discard(submit: &Submit, task: &TaskRef) -> Result<()> {
    remove_dependencies(task);
    submit.accept_and_drop(task.clone().into(), Ending::Discarded).map_err(|rejected| {
        rejected.0.release();
        rejected.1
    })
}

impl Listener for Strand {
    fn notify(&self, _task: &TaskHeader, _token: usize, event: Event) {
        // A waiter that wakes now may submit again, and must find the capacity released.
        if self.capacity.is_some() && matches!(event, Event::Finished(_)) {
            self.finishing_count.fetch_add(1, Relaxed);
        }
    }
}
