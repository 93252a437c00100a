//! What other threads can see of a worker.

use std::{
    ffi::{CStr, c_void},
    time::Duration,
};

use super::hooks::UserData;
use crate::{
    error::Ending,
    heap::Arc,
    scheduler::counters::Counters,
    sync::{
        AtomicI64, AtomicPtr, AtomicU64, CachePadded, Mutex, Ordering::*, Parker, add_exclusive,
    },
    sys::clock,
    task::{AtomicLabel, Label, Task},
};

pub struct Worker {
    pub index: usize,
    pub(super) parker: Arc<Parker>,
    /// Taken by the new thread, or by its starter if the start fails.
    pub(super) first_task: Mutex<Option<Task>>,
    /// 0 until the thread runs.
    pub(super) thread_id: AtomicU64,
    /// The result of `on_thread_start`.
    pub(super) user_data: AtomicPtr<c_void>,
    /// Written for each task.
    hot: CachePadded<(Counters, Activity)>,
}

/// A snapshot of one worker.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WorkerInfo {
    /// What [`current::worker_index`](crate::current::worker_index) returns on this worker.
    pub index: usize,
    /// The kernel's identifier for the thread; 0 until it has run.
    pub thread_id: u64,
    /// The number of tasks that it has run.
    pub completed: u64,
    /// The address of its task's function; `None` while it has no task.
    pub function: Option<usize>,
    /// How long that task has run, if the pool measures latency.
    pub age: Option<Duration>,
    pub(crate) label: Label,
}

impl WorkerInfo {
    /// Returns the label of its task.
    pub fn label(&self) -> Option<&'static CStr> {
        self.label.text()
    }
}

/// In `Activity::function`, above any address.
const HAS_DETAILS: u64 = 1 << 63;

/// A worker's outermost task. `label` and `start_time` are written before `function`, and are stale
/// unless that has [`HAS_DETAILS`].
#[derive(Default)]
pub struct Activity {
    function: AtomicU64,
    label: AtomicLabel,
    /// 0 if it is not measured.
    start_time: AtomicI64,
    /// Counts the outermost tasks, as a sequence lock does.
    sequence: AtomicU64,
}

impl Activity {
    #[inline]
    pub fn begin(&self, function: usize, label: Option<Label>, start_time: Option<i64>) {
        let mut function = function as u64;
        if label.is_some() || start_time.is_some() {
            self.label.store(label.unwrap_or(Label::NONE));
            self.start_time.store(start_time.unwrap_or(0), Release);
            function |= HAS_DETAILS;
        }
        self.function.store(function, Release);
    }

    #[inline]
    pub fn end(&self) {
        self.function.store(0, Relaxed);
        add_exclusive(&self.sequence, 1);
    }
}

impl Worker {
    /// Returns `None` if memory is exhausted.
    pub(super) fn new(index: usize) -> Option<Self> {
        Some(Self {
            index,
            parker: Arc::try_new(Parker::default())?,
            first_task: Mutex::default(),
            thread_id: AtomicU64::new(0),
            user_data: AtomicPtr::default(),
            hot: CachePadded::default(),
        })
    }

    #[inline]
    pub(super) fn counters(&self) -> &Counters {
        &self.hot.0
    }

    #[inline]
    pub(super) fn activity(&self) -> &Activity {
        &self.hot.1
    }

    pub fn user_data(&self) -> UserData {
        UserData(self.user_data.load(Relaxed))
    }

    pub(super) fn get_info(&self) -> WorkerInfo {
        let activity = self.activity();
        let sequence = activity.sequence.load(Acquire);
        let function = activity.function.load(Acquire);
        let (label, start_time) = (activity.label.load(), activity.start_time.load(Acquire));
        // If the sequence has moved, the fields may belong to different tasks. But then the worker
        // was also between tasks during this call, and can be reported as idle.
        let is_busy = function != 0 && activity.sequence.load(Relaxed) == sequence;
        let has_details = is_busy && function & HAS_DETAILS != 0;
        let run_endings = Ending::ALL.into_iter().filter(|ending| ending.has_run());
        WorkerInfo {
            index: self.index,
            thread_id: self.thread_id.load(Relaxed),
            completed: run_endings.map(|ending| self.counters().ending_count(ending)).sum(),
            function: is_busy.then_some((function & !HAS_DETAILS) as usize),
            age: (has_details && start_time != 0)
                .then(|| clock::to_duration(clock::now() - start_time)),
            label: if has_details { label } else { Label::NONE },
        }
    }
}
