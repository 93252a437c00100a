//! A pool's queue of tasks: one FIFO queue for each priority.
//!
//! A task that is claimed through its header (cancelled, expired, or run by its waiter) leaves a
//! *tombstone* in the queue, which a later pop or a compaction drops.

use crate::{
    collections::segmented_queue::{Cursor, Front, Reservation, SegmentedQueue},
    sync::{AtomicBool, AtomicI64, Backoff, CachePadded, Mutex, Ordering::*},
    task::{ClaimedTask, Priority, Task},
};

/// The queue is compacted once it has this many tombstones, and they outnumber the tasks.
const MIN_TOMBSTONES_TO_COMPACT: i64 = if cfg!(loom) { 1 } else { 1024 };
/// Counting the tasks takes cache lines from producers and workers, so it is done this seldom.
const TOMBSTONES_PER_CHECK: i64 = if cfg!(loom) { 1 } else { 64 };
const HEADER_PREFETCH_DISTANCE: u64 = 8;

#[derive(Default)]
pub struct GlobalQueue {
    /// Indexed by [`Priority`]. Only the normal queue takes lock-free pushes, and wakes on a push.
    queues: [SegmentedQueue; 3],
    /// Set permanently by the first task whose priority is not normal.
    uses_priorities: AtomicBool,
    /// Briefly negative when a tombstone is dropped before it has been counted.
    tombstone_count: CachePadded<AtomicI64>,
    /// Held during a compaction, so that the threads that wait for it need not repeat it.
    compaction: Mutex<()>,
}

/// One consumer's cursors. They must be used with only one [`GlobalQueue`].
#[derive(Default)]
pub struct Consumer([Cursor; 3]);

/// The result of [`GlobalQueue::pop`].
#[derive(PartialEq)]
pub enum Pop {
    Claimed,
    Empty,
    /// Another consumer took the first task.
    Contended,
}

impl GlobalQueue {
    #[inline]
    fn normal(&self) -> &SegmentedQueue {
        &self.queues[Priority::Normal as usize]
    }

    pub fn pushed_count(&self) -> u64 {
        self.queues.iter().map(SegmentedQueue::pushed_count).sum()
    }

    pub fn popped_count(&self) -> u64 {
        self.queues.iter().map(SegmentedQueue::popped_count).sum()
    }

    fn entry_count(&self) -> u64 {
        self.queues.iter().map(SegmentedQueue::entry_count).sum()
    }

    /// Returns whether there is nothing to pop, not even a tombstone or a slot being filled.
    pub fn is_empty(&self) -> bool {
        self.entry_count() == 0
    }

    pub fn task_count(&self) -> u64 {
        self.entry_count().saturating_sub(self.tombstone_count.load(Relaxed).max(0).unsigned_abs())
    }

    /// Reserves up to `max_count` slots of normal priority, if that does not need the pool's mutex.
    #[inline(always)]
    pub fn reserve(&self, max_count: usize) -> Option<Reservation<'_>> {
        self.normal().reserve(max_count)
    }

    /// Revokes the credits, so that the next producer takes the pool's mutex.
    pub fn close(&self) {
        self.normal().close();
    }

    /// Reserves a slot, and grants `credits` lock-free pushes. Returns `None` if memory is exhausted.
    ///
    /// # Safety
    /// The caller must hold the pool's mutex.
    pub unsafe fn reserve_exclusive(
        &self,
        priority: Priority,
        credits: u64,
    ) -> Option<Reservation<'_>> {
        let is_normal = priority == Priority::Normal;
        if !is_normal && !self.uses_priorities.load(Relaxed) {
            self.uses_priorities.store(true, Release);
        }
        let (queue, credits) =
            (&self.queues[priority as usize], if is_normal { credits } else { 0 });
        // SAFETY: guaranteed by the caller.
        let mut reservation = unsafe { queue.reserve_exclusive(credits) }?;
        reservation.must_wake |= !is_normal;
        reservation.is_sampled &= is_normal;
        Some(reservation)
    }

    /// Makes the next push wake a worker. Returns false if the queue is not empty.
    pub fn request_wake_on_push(&self) -> bool {
        let has_other_priorities = || {
            [Priority::High, Priority::Low]
                .iter()
                .any(|&p| self.queues[p as usize].entry_count() > 0)
        };
        self.normal().request_wake_on_push()
            && !(self.uses_priorities.load(Acquire) && has_other_priorities())
    }

    /// Undoes [`Self::request_wake_on_push`], and returns whether a request was pending.
    pub fn cancel_wake_on_push(&self) -> bool {
        self.normal().cancel_wake_on_push()
    }

    /// Marks the push that follows the next `push_count` as sampled.
    pub fn sample_push_after(&self, push_count: u64) {
        self.normal().sample_push_at(self.normal().pushed_count() + push_count);
    }

    #[inline]
    pub fn prefetch_head(&self) {
        self.normal().prefetch_head();
    }

    /// Claims the first task of the highest priority into `slot`. `is_allowed` is called after the
    /// task has been read, so it sees everything that happened before the task's submit.
    ///
    /// The task is written in place, because moving it again would stall the processor, which cannot
    /// forward four narrow stores to two wide loads.
    #[inline(always)]
    pub fn pop(
        &self,
        consumer: &mut Consumer,
        is_allowed: impl Fn() -> bool,
        slot: &mut Option<ClaimedTask>,
    ) -> Pop {
        loop {
            let mut priority = Priority::Normal;
            let mut front = self.normal().peek(&mut consumer.0[priority as usize]);
            if self.uses_priorities.load(Acquire) {
                std::hint::cold_path();
                front = self.peek_by_priority(consumer).map(|(found, front)| {
                    priority = found;
                    front
                });
            }
            let Some(front) = front.filter(|_| is_allowed()) else { return Pop::Empty };
            let Some(task) = self.take(priority, &front) else { return Pop::Contended };
            if task.header().is_some() && !cfg!(loom) {
                let cursor = &consumer.0[priority as usize];
                SegmentedQueue::peek_ahead(cursor, &front, HEADER_PREFETCH_DISTANCE)
                    .inspect(Task::prefetch_header);
            }
            if let Some(task) = self.claim_or_drop(task) {
                *slot = Some(task);
                return Pop::Claimed;
            }
        }
    }

    #[inline(never)]
    fn peek_by_priority(&self, consumer: &mut Consumer) -> Option<(Priority, Front)> {
        let (priority, front) = Priority::HIGH_TO_LOW.into_iter().find_map(|priority| {
            let index = priority as usize;
            Some((priority, self.queues[index].peek(&mut consumer.0[index])?))
        })?;
        // A task of higher priority may have been pushed since its queue was read.
        let higher = &self.queues[priority as usize + 1..];
        higher.iter().all(|queue| queue.entry_count() == 0).then_some((priority, front))
    }

    #[inline]
    fn take(&self, priority: Priority, front: &Front) -> Option<Task> {
        // SAFETY: the queues hold only tasks, and only one claim of an entry succeeds.
        self.queues[priority as usize]
            .claim(front)
            .then(|| unsafe { Task::from_entry(front.entry) })
    }

    #[inline]
    fn claim_or_drop(&self, task: Task) -> Option<ClaimedTask> {
        let drop_tombstone = |tombstone: Task| {
            self.tombstone_count.fetch_sub(1, Relaxed);
            tombstone.release();
        };
        ClaimedTask::from_dequeued(task).map_err(drop_tombstone).ok()
    }

    /// Claims the first task of `priority`, waiting for its producer to fill the slot if necessary.
    pub fn pop_priority(&self, priority: Priority) -> Option<ClaimedTask> {
        let queue = &self.queues[priority as usize];
        let (mut cursor, mut backoff) = (Cursor::default(), Backoff::default());
        while queue.entry_count() > 0 {
            match queue.peek(&mut cursor).and_then(|front| self.take(priority, &front)) {
                Some(task) => {
                    if let Some(task) = self.claim_or_drop(task) {
                        return Some(task);
                    }
                }
                None => backoff.snooze(),
            }
        }
        None
    }

    /// As [`Self::pop_priority`], for the task that would have run next.
    pub fn pop_next(&self) -> Option<ClaimedTask> {
        Priority::HIGH_TO_LOW.into_iter().find_map(|priority| self.pop_priority(priority))
    }

    /// Counts a new tombstone. Compacts often enough to bound the memory of tombstones, and seldom
    /// enough that each costs constant time.
    #[inline]
    pub fn add_tombstone(&self) {
        let count = self.tombstone_count.fetch_add(1, Relaxed) + 1;
        if count % TOMBSTONES_PER_CHECK == 0 && self.needs_compaction() {
            self.compact();
        }
    }

    fn needs_compaction(&self) -> bool {
        let count = self.tombstone_count.load(Relaxed);
        count >= MIN_TOMBSTONES_TO_COMPACT && count.unsigned_abs() * 2 > self.entry_count()
    }

    #[cold]
    fn compact(&self) {
        let _compaction = self.compaction.lock();
        if !self.needs_compaction() {
            return;
        }
        let keep = |entry| {
            // SAFETY: the queues hold only tasks, and `retain` gives up the entries it removes.
            let task = unsafe { Task::from_entry(entry) };
            let is_tombstone = task.is_tombstone();
            if is_tombstone {
                task.release();
            }
            !is_tombstone
        };
        for queue in &self.queues {
            queue.retain(keep, |count| _ = self.tombstone_count.fetch_sub(count as i64, Relaxed));
            while queue.release_excess_segment() {}
        }
    }

    /// Unmaps the segments of a drained backlog, until more tasks arrive.
    pub fn release_excess_memory(&self) {
        while self.queues.iter().any(SegmentedQueue::release_excess_segment) && self.is_empty() {}
    }
}

impl Drop for GlobalQueue {
    fn drop(&mut self) {
        // A pool finishes every task before it is dropped, so this only drops tombstones.
        if !std::thread::panicking() {
            self.pop_next();
        }
    }
}
