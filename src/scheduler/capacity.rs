//! Admission: whether a new task is queued, starts a worker or finds the pool full.
//!
//! A pool has capacity while `unfinished tasks < workers + queue_capacity`. A worker that has not
//! woken yet therefore counts as capacity, and a pool is full at exactly `max + queue_capacity`.

use crate::config::Limits;

pub enum Admission {
    /// Queue the task, and let `credits` more be queued without the pool's mutex.
    Enqueue {
        credits: u64,
    },
    /// Start a worker with the task as its first.
    StartWorker,
    /// Queue the task once a worker is known to exist.
    AwaitWorker,
    Full,
}

/// What admission needs to know about a pool, apart from its tasks.
pub struct Load<'a> {
    pub limits: &'a Limits,
    /// Includes the workers whose threads are still being started.
    pub worker_count: usize,
    pub has_live_worker: bool,
    pub is_paused: bool,
}

impl Load<'_> {
    /// Applies Java's order: core, queue, max, reject. `may_start` is false once a thread start has
    /// failed for this task. `count_tasks` returns the queued tasks of a paused pool, and otherwise
    /// the unfinished ones; it is called only if there is a bound to compare with.
    pub fn decide_admission(
        &self,
        may_start: bool,
        count_tasks: impl FnOnce() -> u64,
    ) -> Admission {
        let may_grow = may_start && self.can_grow();
        if may_grow && self.worker_count < self.limits.core_threads.max(1) {
            return Admission::StartWorker;
        }
        let free_count =
            self.get_bound(may_grow).map_or(u64::MAX, |bound| bound.saturating_sub(count_tasks()));
        match free_count {
            0 if may_grow => Admission::StartWorker,
            0 => Admission::Full,
            _ if !self.has_live_worker => Admission::AwaitWorker,
            // After a failed start the next submit must take the mutex too, and try again.
            _ => Admission::Enqueue { credits: if may_start { free_count - 1 } else { 0 } },
        }
    }

    pub fn can_grow(&self) -> bool {
        !self.is_paused && self.worker_count < self.limits.max_threads
    }

    /// Returns whether admission depends on the number of tasks.
    pub fn is_bounded(&self) -> bool {
        self.get_bound(self.can_grow()).is_some()
    }

    /// Returns the number of tasks at which the pool must grow or reject.
    fn get_bound(&self, may_grow: bool) -> Option<u64> {
        let queue_capacity = match may_grow {
            true => self.limits.queue_capacity_before_growth(),
            false => self.limits.config.queue_capacity,
        };
        let worker_count = self.worker_count.min(self.limits.max_threads);
        Some(queue_capacity?.saturating_add(if self.is_paused { 0 } else { worker_count }) as u64)
    }

    /// Returns how many workers the pool would have if `task_count` tasks had just been submitted.
    pub fn count_workers_for(&self, task_count: u64) -> usize {
        let limits = self.limits;
        let task_count = usize::try_from(task_count).unwrap_or(usize::MAX);
        let overflow_count =
            task_count.saturating_sub(limits.queue_capacity_before_growth().unwrap_or(usize::MAX));
        task_count.min(limits.core_threads).max(overflow_count.min(limits.max_threads))
    }
}

/// The submitters that are blocked on a full pool, under the pool's mutex.
///
/// While one is blocked, either workers have been asked to report released capacity, or a submitter
/// has been woken. That one wakes the next as it leaves.
#[derive(Default)]
pub struct CapacityWaiters {
    count: usize,
    requests_report: bool,
}

impl CapacityWaiters {
    pub fn requests_report(&self) -> bool {
        self.requests_report
    }

    pub fn add(&mut self) {
        self.count += 1;
    }

    pub fn request_report(&mut self) {
        self.requests_report = true;
    }

    /// Returns whether others are still waiting.
    pub fn remove(&mut self) -> bool {
        self.count -= 1;
        self.requests_report = self.count > 0;
        self.requests_report
    }

    /// Returns whether a waiter must be woken.
    pub fn report_capacity(&mut self) -> bool {
        self.requests_report = false;
        self.count > 0
    }
}
