//! A pool's tasks that wait for dependencies or in a strand, listed so that a shutdown can cancel
//! them. Tasks that have stopped waiting are pruned lazily, so queueing one takes no lock.

use std::mem;

use super::counters::Gauge;
use crate::{
    error::{Error, Result, error},
    heap::shrink_if_sparse,
    sync::{AtomicBool, AtomicU64, CachePadded, Ordering::*, SpinMutex, add_exclusive},
    task::{Phase, TaskRef},
};

const MIN_PRUNE_LEN: usize = 64;

#[derive(Default)]
pub struct WaitingTasks {
    list: SpinMutex<List>,
    /// Written under the mutex.
    added_count: AtomicU64,
    /// The list may be long enough for its finished tasks to matter. Written under the mutex.
    is_long: AtomicBool,
    removed_count: CachePadded<Gauge>,
}

#[derive(Default)]
struct List {
    tasks: Vec<TaskRef>,
    prune_len: usize,
    is_closed: bool,
}

impl WaitingTasks {
    /// Returns the number of tasks that are waiting. It is never too low.
    pub fn count(&self) -> u64 {
        let removed_count = self.removed_count.get().unsigned_abs();
        self.added_count.load(Acquire) - removed_count
    }

    /// Lists and counts `task`. `accept` runs under the mutex once nothing can fail.
    #[inline]
    pub fn add<R>(&self, task: &TaskRef, accept: impl FnOnce() -> R) -> Result<R> {
        let mut list = self.list.lock();
        if list.is_closed {
            return Err(Error::SHUTDOWN);
        }
        if list.tasks.len() >= list.prune_len {
            self.prune(&mut list);
        }
        list.tasks
            .try_reserve(1)
            .map_err(|_| error!(NoMemory, "out of memory for a waiting task"))?;
        list.tasks.push(task.clone_new());
        add_exclusive(&self.added_count, 1);
        Ok(accept())
    }

    /// Counts a task that has stopped waiting, and that is already counted elsewhere.
    #[inline]
    pub fn count_removal(&self) {
        self.removed_count.increment();
    }

    /// Drops the tasks that have stopped waiting, if they are at least half of the list.
    #[inline(never)]
    fn prune(&self, list: &mut List) {
        if self.count() <= list.tasks.len() as u64 / 2 {
            list.tasks.retain(|task| task.state.phase() == Phase::Waiting);
            shrink_if_sparse(&mut list.tasks, 0);
        }
        list.prune_len = MIN_PRUNE_LEN.max(2 * list.tasks.len());
        self.is_long.store(list.prune_len > MIN_PRUNE_LEN, Relaxed);
    }

    /// Frees the tasks of a backlog that has drained, without waiting for further submits.
    pub fn release_excess_memory(&self) {
        if self.is_long.load(Relaxed)
            && let Some(mut list) = self.list.try_lock()
            && self.count() <= list.tasks.len() as u64 / 2
        {
            self.prune(&mut list);
        }
    }

    /// Makes [`Self::add`] fail from now on.
    pub fn close(&self) {
        self.list.lock().is_closed = true;
    }

    /// Closes the list and empties it. Some of the tasks may have stopped waiting.
    pub fn take_all(&self) -> Vec<TaskRef> {
        mem::replace(&mut *self.list.lock(), List { is_closed: true, ..List::default() }).tasks
    }
}
