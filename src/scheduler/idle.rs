//! The workers that have no task: those that are parked, and those that are *searching*.
//!
//! A worker is searching from when it is notified, starts to spin or starts without a task, until it
//! takes a task, parks or exits. `pool/wake.rs` has the protocol.

use std::collections::VecDeque;

use crate::{
    config::WakeOrder,
    heap::Arc,
    sync::{AtomicUsize, Ordering::*, Parker, fence, fence_after_rmw},
};

/// The parked workers, under the pool's mutex.
#[derive(Default)]
pub struct ParkedWorkers {
    /// In order of the time at which each became idle, so a worker that is woken and finds no task
    /// returns to its position. Has capacity for every worker.
    parkers: VecDeque<(i64, Arc<Parker>)>,
}

impl ParkedWorkers {
    /// Makes `insert` infallible for `worker_count` workers. Returns false if memory is exhausted.
    pub fn reserve(&mut self, worker_count: usize) -> bool {
        self.parkers.try_reserve(worker_count).is_ok()
    }

    pub fn count(&self) -> usize {
        self.parkers.len()
    }

    pub fn insert(&mut self, parker: &Arc<Parker>, idle_since: i64) {
        let index = self.parkers.partition_point(|&(since, _)| since <= idle_since);
        self.parkers.insert(index, (idle_since, parker.clone()));
    }

    pub fn remove(&mut self, parker: &Parker) {
        let index = self.parkers.iter().position(|(_, other)| std::ptr::eq(&**other, parker));
        self.parkers.remove(index.expect("a worker that was not notified is still parked"));
    }

    /// Removes and returns the worker to notify next.
    pub fn take_next(&mut self, order: WakeOrder) -> Option<Arc<Parker>> {
        let (_, parker) = match order {
            WakeOrder::Lifo => self.parkers.pop_back(),
            WakeOrder::Fifo => self.parkers.pop_front(),
        }?;
        Some(parker)
    }
}

/// The number of searching workers, and of those among them that spin.
#[derive(Default)]
pub struct Searchers {
    searching_count: AtomicUsize,
    spinning_count: AtomicUsize,
}

impl Searchers {
    /// Returns the count, for a thread that has published work. The fence pairs with that of
    /// [`Self::decrement`]: either this sees the worker stop searching, or that worker sees the work.
    pub fn count_after_fence(&self) -> usize {
        fence(SeqCst);
        self.searching_count.load(Relaxed)
    }

    pub fn increment(&self) {
        self.searching_count.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn decrement(&self) {
        self.searching_count.fetch_sub(1, Relaxed);
        fence_after_rmw();
    }

    /// Takes one of `permit_count` permits to spin.
    #[inline]
    pub fn try_start_spinning(&self, permit_count: usize) -> bool {
        let take_permit = |count| (count < permit_count).then_some(count + 1);
        self.spinning_count.try_update(Relaxed, Relaxed, take_permit).is_ok()
    }

    #[inline]
    pub fn stop_spinning(&self) {
        self.spinning_count.fetch_sub(1, Relaxed);
    }
}
