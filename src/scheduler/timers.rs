//! A set of timers. It has its own mutex, which is taken after the
//! pool's, and every operation under it takes logarithmic time.

use crate::{
    collections::timer_queue::TimerQueue,
    error::{Error, Result, error},
    sync::Mutex,
    sys::clock::{self, Deadline},
    task::{Phase, TaskHeader, TaskRef},
};

pub struct Timers(Mutex<State>);

/// Whether a new timer is due before the timer thread will wake.
#[must_use]
pub struct MustNotify(pub bool);

struct State {
    queue: TimerQueue<TaskRef>,
    is_closed: bool,
    /// When the timer thread wakes unless it is notified.
    wake_time: Deadline,
    last_delay_start: i64,
}

impl State {
    fn reserve(&mut self) -> Result<()> {
        if self.is_closed {
            return Err(Error::SHUTDOWN);
        }
        if self.queue.reserve() {
            Ok(())
        } else {
            Err(error!(NoMemory, "out of memory for a timer"))
        }
    }

    /// Returns whether the timer thread must be notified.
    fn push(&mut self, due: Deadline, task: TaskRef) -> bool {
        self.queue.push(due, task);
        let is_earliest = due < self.wake_time;
        self.wake_time = self.wake_time.min(due);
        is_earliest
    }
}

impl Timers {
    pub fn new() -> Self {
        let queue = TimerQueue::default();
        let state =
            State { queue, is_closed: false, wake_time: Deadline::NEVER, last_delay_start: 0 };
        Self(Mutex::new(state))
    }

    /// Adds a timer that is due at `due`, or else `delay_ns` from now. `transition` runs under the
    /// mutex once nothing can fail, and returns the task that it has moved to `Phase::Scheduled`.
    #[inline]
    pub fn schedule(
        &self,
        due: Due,
        transition: impl FnOnce(Deadline) -> Option<TaskRef>,
    ) -> Result<MustNotify> {
        let mut state = self.0.lock();
        state.reserve()?;
        let due = match due {
            Due::At(due) => due,
            Due::After(delay_ns) => {
                // No two delays start at once, so equal ones expire in order on a coarse clock.
                state.last_delay_start = clock::now().max(state.last_delay_start + 1);
                Deadline(state.last_delay_start).plus(delay_ns)
            }
        };
        Ok(MustNotify(transition(due).is_some_and(|task| state.push(due, task))))
    }

    /// Adds a timer for the deadline of a task that is still queued. If memory is exhausted, the
    /// task still expires when a worker dequeues it.
    pub fn add_deadline(&self, task: TaskRef) -> MustNotify {
        let mut state = self.0.lock();
        // A thread that claims the task after this check then takes the mutex, and finds the timer.
        let must_notify = task.state.phase() == Phase::Queued
            && !state.queue.contains(&task)
            && state.reserve().is_ok()
            && state.push(task.deadline(), task);
        MustNotify(must_notify)
    }

    /// Removes the timer of a task that has been claimed, if it has one here.
    pub fn remove(&self, task: &TaskHeader) {
        self.0.lock().queue.remove(&task.as_task_ref());
    }

    /// Removes the earliest timer if it is due by `now`, and passes its task to `visit` under the
    /// mutex.
    pub fn pop_due<R>(&self, now: Deadline, visit: impl FnOnce(TaskRef) -> R) -> Option<R> {
        self.0.lock().queue.pop_due(now).map(visit)
    }

    pub fn has_overdue(&self) -> bool {
        self.0.lock().queue.first_due().has_passed()
    }

    /// Makes [`Self::schedule`] fail from now on.
    pub fn close(&self) {
        self.0.lock().is_closed = true;
    }

    pub fn take_all(&self) -> TimerQueue<TaskRef> {
        std::mem::take(&mut self.0.lock().queue)
    }

    /// Returns when the first timer is due, for a timer thread that is about to block until then.
    pub fn prepare_wait(&self) -> Deadline {
        let mut state = self.0.lock();
        state.wake_time = state.queue.first_due();
        state.wake_time
    }
}

pub enum Due {
    At(Deadline),
    /// A delay in nanoseconds.
    After(i64),
}
