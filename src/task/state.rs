//! The word that decides which thread finishes a task, and that the task's waiters block on.
//!
//! ```text
//! New -> Scheduled ------------> Queued -> Claimed -> Finished
//!     -> Waiting -> Releasing ->
//! ```
//!
//! A task may skip any phase before `Claimed`, and a periodic one returns from there to `Scheduled`.
//! Workers, waiters, cancellers and timers race to `Claimed` with a compare-and-swap. Only the winner
//! runs or drops the task, and finishes it.

use crate::{
    error::Ending,
    sync::{Backoff, Futex, Key, Ordering::*, Spin, inject_delay},
    sys::clock::Deadline,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Not accepted yet, so it cannot be claimed.
    New,
    /// Waiting for its delay.
    Scheduled,
    /// In the queue or assigned to a new worker, and holding capacity.
    Queued,
    Claimed,
    /// Waiting for its dependencies or in its strand; or a promise that is pending.
    Waiting,
    /// One thread is moving it from `Waiting` into the queue, and runs no user code meanwhile.
    Releasing,
    Finished,
}

const PHASE_MASK: u32 = 0b111;
const ENDING_SHIFT: u32 = 3;
/// The task must not start: whichever thread claims it finishes it as cancelled.
const START_FORBIDDEN: u32 = 1 << 6;
/// A cancel came too late for this run, so a periodic task must not be rescheduled.
const LAST_RUN: u32 = 1 << 7;
const INTERRUPTED: u32 = 1 << 8;
/// It is a new worker's first task, and has no entry in the queue.
const FIRST_TASK: u32 = 1 << 9;
/// Another thread may reach the task before it is accepted.
const SHARED: u32 = 1 << 10;
/// A thread may be blocked on the word.
const HAS_WAITERS: u32 = 1 << 11;
/// A listener may have been added since the submit.
const HAS_LATE_LISTENERS: u32 = 1 << 12;
/// The task has finished, and the listeners of its submit are being notified.
const NOTIFYING: u32 = 1 << 13;
/// A late listener may want [`Event::Queued`](super::listener::Event::Queued).
const WATCHED: u32 = 1 << 14;
/// It is a promise that the first of its inputs completes.
const NEEDS_ANY_INPUT: u32 = 1 << 15;
/// The remaining bits count calls of `wake_waiters`, so that a thread about to block sees a change.
const ONE_WAKE: u32 = 1 << 16;

#[derive(Default)]
pub struct TaskState(Futex);

/// The word at one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Snapshot(u32);

impl Snapshot {
    #[inline]
    pub fn phase(self) -> Phase {
        match self.0 & PHASE_MASK {
            0 => Phase::New,
            1 => Phase::Scheduled,
            2 => Phase::Queued,
            3 => Phase::Claimed,
            4 => Phase::Waiting,
            5 => Phase::Releasing,
            _ => Phase::Finished,
        }
    }

    #[inline]
    pub fn is_start_forbidden(self) -> bool {
        self.0 & START_FORBIDDEN != 0
    }

    pub fn is_first_task(self) -> bool {
        self.0 & FIRST_TASK != 0
    }

    pub fn is_interrupted(self) -> bool {
        self.0 & INTERRUPTED != 0
    }

    #[inline]
    pub fn has_late_listeners(self) -> bool {
        self.0 & HAS_LATE_LISTENERS != 0
    }

    #[inline]
    pub fn is_watched(self) -> bool {
        self.0 & WATCHED != 0
    }

    pub fn needs_any_input(self) -> bool {
        self.0 & NEEDS_ANY_INPUT != 0
    }

    /// Returns whether the task is waiting, and may yet start.
    #[inline]
    pub fn is_releasable(self) -> bool {
        self.phase() == Phase::Waiting && !self.is_start_forbidden()
    }

    pub fn key(self) -> Key {
        Key(self.0)
    }

    /// Returns whether the task has entered the queue or had its waiters woken since `key`.
    pub fn has_news_since(self, key: Key) -> bool {
        self.0 / ONE_WAKE != key.0 / ONE_WAKE
            || self.phase() == Phase::Queued && Self(key.0).phase() != Phase::Queued
    }

    #[inline]
    fn with_phase(self, phase: Phase) -> u32 {
        self.0 & !PHASE_MASK | phase as u32
    }
}

impl TaskState {
    #[inline]
    pub fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    #[inline]
    pub fn phase(&self) -> Phase {
        self.load().phase()
    }

    /// Waits out a state that another thread leaves without running user code.
    #[inline]
    fn load_when(&self, is_stable: impl Fn(Snapshot) -> bool) -> Snapshot {
        let mut backoff = Backoff::default();
        loop {
            let state = self.load();
            if is_stable(state) {
                return state;
            }
            backoff.snooze();
        }
    }

    /// Returns the phase of a task whose listeners have been told of its acceptance.
    pub fn accepted_phase(&self) -> Phase {
        self.load_when(|state| state.phase() != Phase::New).phase()
    }

    /// Returns the final status, if there is one. The task's group and completion queue then have
    /// it too.
    #[inline]
    pub fn ending(&self) -> Option<Ending> {
        let state = self.load_when(|state| state.0 & NOTIFYING == 0);
        let index = state.0 >> ENDING_SHIFT & 0b111;
        (state.phase() == Phase::Finished).then(|| Ending::ALL[index as usize])
    }

    /// Changes the word and wakes its waiters. Returns the previous word, unless `change` declines.
    #[inline]
    fn update(&self, mut change: impl FnMut(Snapshot) -> Option<u32>) -> Option<Snapshot> {
        inject_delay();
        let change = |word| Some(change(Snapshot(word))? & !HAS_WAITERS);
        let previous = self.0.try_update(AcqRel, Acquire, change).ok()?;
        if previous & HAS_WAITERS != 0 {
            self.0.wake_all();
        }
        Some(Snapshot(previous))
    }

    /// Sets `flags` in a task that has not finished, and returns whether it did.
    fn set_flags(&self, flags: u32) -> bool {
        let set = |word| (Snapshot(word).phase() != Phase::Finished).then_some(word | flags);
        self.0.try_update(AcqRel, Acquire, set).is_ok()
    }

    /// Must precede any step of a submit that runs user code or lets another thread see the task.
    pub fn mark_shared(&self) {
        if self.is_private() {
            self.0.store(SHARED, Relaxed);
        } else {
            self.set_flags(SHARED);
        }
    }

    /// Returns whether the task is new, and no thread but its submitter can reach it.
    #[inline]
    pub(super) fn is_private(&self) -> bool {
        self.0.load(Relaxed) == Phase::New as u32
    }

    pub fn mark_first_task(&self) {
        self.set_flags(FIRST_TASK);
    }

    pub fn forbid_start(&self) {
        self.set_flags(START_FORBIDDEN);
    }

    pub fn mark_watched(&self) {
        self.set_flags(WATCHED);
    }

    pub fn mark_needs_any_input(&self) {
        self.set_flags(NEEDS_ANY_INPUT);
    }

    /// Returns false if the task has finished.
    #[inline]
    pub(super) fn mark_late_listener(&self) -> bool {
        self.load().has_late_listeners() || self.set_flags(HAS_LATE_LISTENERS)
    }

    /// Leaves `New`. Returns whether the start has been forbidden meanwhile.
    #[inline]
    pub(super) fn accept(&self, phase: Phase) -> bool {
        if self.is_private() {
            self.0.store(phase as u32, Release);
            return false;
        }
        self.update(|state| Some(state.with_phase(phase))).is_some_and(Snapshot::is_start_forbidden)
    }

    /// Wakes no waiter, since none can act on a claimed task.
    #[inline]
    pub(super) fn claim(&self, is_claimable: impl Fn(Snapshot) -> bool) -> Option<Snapshot> {
        inject_delay();
        let claim =
            |word| is_claimable(Snapshot(word)).then(|| Snapshot(word).with_phase(Phase::Claimed));
        self.0.try_update(AcqRel, Acquire, claim).ok().map(Snapshot)
    }

    /// Moves from `Scheduled` to `Queued`. Returns false if the task was claimed first.
    pub fn enqueue_scheduled(&self) -> bool {
        // It counts as a wake, since a periodic task may have been queued at a waiter's key too.
        let enqueue = |state: Snapshot| state.with_phase(Phase::Queued).wrapping_add(ONE_WAKE);
        self.update(|state| (state.phase() == Phase::Scheduled).then(|| enqueue(state))).is_some()
    }

    /// Moves from `Waiting` to `Releasing`, unless the start has been forbidden.
    #[inline]
    pub fn start_release(&self) -> bool {
        inject_delay();
        let start =
            |state: Snapshot| state.is_releasable().then(|| state.with_phase(Phase::Releasing));
        self.0.try_update(AcqRel, Acquire, |word| start(Snapshot(word))).is_ok()
    }

    /// Moves from `Releasing` to `Queued`.
    #[inline]
    pub fn finish_release(&self) {
        self.update(|state| Some(state.with_phase(Phase::Queued)));
    }

    /// Forbids the start of a task that is waiting. Returns false if it has stopped waiting, and is
    /// then either in the queue or past it.
    pub fn forbid_release(&self) -> bool {
        let forbid =
            |word| (Snapshot(word).phase() == Phase::Waiting).then_some(word | START_FORBIDDEN);
        let is_forbidden = self.0.try_update(AcqRel, Acquire, forbid).is_ok();
        self.load_when(|state| state.phase() != Phase::Releasing);
        is_forbidden
    }

    /// Moves from `Claimed` back to `Scheduled`. Returns false if the task was cancelled meanwhile.
    pub(super) fn reschedule(&self) -> bool {
        self.update(|state| {
            let may_repeat = state.0 & (START_FORBIDDEN | LAST_RUN) == 0;
            may_repeat.then(|| state.with_phase(Phase::Scheduled) & !FIRST_TASK)
        })
        .is_some()
    }

    /// Claims a task that has not started, and returns its previous state. A task that is running is
    /// only marked, so that it does not repeat and, with `interrupt`, sees an interrupt.
    #[inline]
    pub(super) fn cancel(&self, interrupt: bool) -> Option<Snapshot> {
        let flags = if interrupt { LAST_RUN | INTERRUPTED } else { LAST_RUN };
        loop {
            let mut phase = Phase::New;
            let previous = self.update(|state| {
                phase = state.phase();
                match phase {
                    Phase::Scheduled | Phase::Queued | Phase::Waiting => {
                        Some(state.with_phase(Phase::Claimed))
                    }
                    Phase::Claimed => Some(state.0 | flags),
                    Phase::New | Phase::Releasing | Phase::Finished => None,
                }
            });
            if phase != Phase::Releasing {
                return previous.filter(|_| phase != Phase::Claimed);
            }
            self.load_when(|state| state.phase() != Phase::Releasing);
        }
    }

    /// Stores the final status, calls `notify`, and wakes the waiters. Returns the previous state.
    #[inline]
    pub(super) fn finish(&self, ending: Ending, notify: Option<impl FnOnce()>) -> Snapshot {
        let finished = Phase::Finished as u32 | (ending as u32) << ENDING_SHIFT;
        let previous = self.0.swap(finished | if notify.is_some() { NOTIFYING } else { 0 }, AcqRel);
        if let Some(notify) = notify {
            notify();
            // No other thread changes the word of a finished task.
            self.0.store(finished, Release);
        }
        if previous & HAS_WAITERS != 0 {
            self.0.wake_all();
        }
        Snapshot(previous)
    }

    /// Makes the waiters of an unfinished task check their conditions again.
    pub fn wake_waiters(&self) {
        self.update(|state| {
            (state.phase() != Phase::Finished).then(|| state.0.wrapping_add(ONE_WAKE))
        });
    }

    /// Waits until `is_ready` holds, the task finishes or `deadline` passes.
    #[inline]
    pub fn wait(&self, deadline: Deadline, spin: Spin, is_ready: impl Fn(Snapshot) -> bool) {
        let is_ready = |state: Snapshot| state.phase() == Phase::Finished || is_ready(state);
        let block = || {
            inject_delay();
            self.set_flags(HAS_WAITERS);
            let state = self.load();
            inject_delay();
            if state.0 & HAS_WAITERS != 0 && !is_ready(state) {
                self.0.wait(state.0, deadline);
            }
        };
        spin.wait_until(deadline, || is_ready(self.load()), block);
    }
}
