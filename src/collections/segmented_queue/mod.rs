//! A multi-producer, multi-consumer FIFO queue with one compare-and-swap per push and per pop.
//!
//! The tail word holds the number of entries ever pushed, and two flags:
//! - `CLOSED` makes every lock-free push fail. The producer then takes its owner's lock and calls
//!   [`SegmentedQueue::reserve_exclusive`], which grants new *credits* and reopens the queue. The
//!   word reopens only with a higher count, so a push that succeeds has read the current limit.
//! - `WAKE_ON_PUSH` can be set only while the queue is empty. The push that clears it is told so.
//!
//! One compare-and-swap therefore reserves a slot, checks capacity and shutdown, and decides waking.
//!
//! The head word holds the number of entries ever popped. A consumer reads a slot and then claims it
//! by advancing the head, so it never writes to a slot. It keeps a counted reference to the segment
//! that it reads, so a segment is reused or unmapped only after every consumer has left it.

mod segment;

use std::{marker::PhantomData, ops::Range};

pub use segment::{Entry, SEGMENT_LEN, WORD_COUNT};
use segment::{Segment, SegmentList, Slot, SlotsPtr};

use crate::{
    sync::{
        AtomicBool, AtomicPtr, AtomicU64, CachePadded, ContentionBackoff, Mutex, Ordering::*,
        const_thread_local, inject_delay,
    },
    sys::memory,
};

const CLOSED: u64 = 1;
const WAKE_ON_PUSH: u64 = 2;
/// In the head word: a compaction is in progress.
const COMPACTING: u64 = 1;
const COUNT_SHIFT: u32 = 2;

/// Bounds the time that contention adds to one push attempt.
const MAX_PUSH_BACKOFF_NS: i64 = 2_000;

#[derive(Default)]
struct Tail {
    word: AtomicU64,
    /// The count that lock-free pushes may reach; never past the end of `slots`.
    limit: AtomicU64,
    slots: AtomicPtr<Slot>,
    /// See [`SegmentedQueue::sample_push_at`].
    sample_index: AtomicU64,
}

#[derive(Default)]
pub struct SegmentedQueue {
    tail: CachePadded<Tail>,
    head: CachePadded<AtomicU64>,
    segments: Mutex<SegmentList>,
    /// Mirrors `SegmentList::has_excess`, to be read without the lock.
    has_excess: AtomicBool,
}

/// Why a lock-free push failed.
enum PushError {
    /// The queue is closed or has no credits left.
    Closed,
    /// Another thread changed the tail first.
    Retry,
}

/// Slots that their producer must fill promptly, since consumers cannot pass them.
#[must_use]
pub struct Reservation<'a> {
    slots: SlotsPtr,
    indices: Range<u64>,
    /// This push cleared `WAKE_ON_PUSH`.
    pub must_wake: bool,
    /// This push reached the index of [`SegmentedQueue::sample_push_at`].
    pub is_sampled: bool,
    queue: PhantomData<&'a SegmentedQueue>,
}

impl Reservation<'_> {
    #[inline]
    pub fn slot_count(&self) -> usize {
        (self.indices.end - self.indices.start) as usize
    }

    /// Fills the next slot, if there is one.
    #[inline]
    pub fn fill(&mut self, entry: Entry) {
        inject_delay();
        if let Some(index) = self.indices.next() {
            // SAFETY: a segment stays mapped until the head has passed this unfilled slot.
            unsafe { self.slots.write(index, entry) }
        }
    }
}

/// One consumer's reference to the segment that it last read. It belongs to a single queue, and
/// should be dropped before a long wait, since it keeps that segment mapped.
#[derive(Default)]
pub struct Cursor {
    segment: Option<Segment>,
    segment_number: u64,
}

/// The entry that a consumer saw at the head. It owns the entry only after [`SegmentedQueue::claim`].
#[derive(Clone, Copy)]
pub struct Front {
    head: u64,
    pub entry: Entry,
}

impl SegmentedQueue {
    #[inline]
    pub fn pushed_count(&self) -> u64 {
        self.tail.word.load(Acquire) >> COUNT_SHIFT
    }

    #[inline]
    pub fn popped_count(&self) -> u64 {
        self.head.load(Acquire) >> COUNT_SHIFT
    }

    /// Counts reserved slots too. Reads the head first, so zero means that the queue was empty.
    pub fn entry_count(&self) -> u64 {
        let popped_count = self.popped_count();
        self.pushed_count().saturating_sub(popped_count)
    }

    /// Makes one attempt to reserve up to `max_count` slots.
    #[inline(always)]
    fn try_reserve(&self, max_count: usize) -> Result<Reservation<'_>, PushError> {
        let word = self.tail.word.load(Acquire);
        let (limit, slots) = (self.tail.limit.load(Acquire), self.tail.slots.load(Acquire));
        let start = word >> COUNT_SHIFT;
        if word & CLOSED != 0 || start >= limit {
            return Err(PushError::Closed);
        }
        inject_delay();
        let end = start + (limit - start).min(max_count as u64);
        let is_sampled = !cfg!(loom) && end > self.tail.sample_index.load(Relaxed);
        let swapped = self.tail.word.compare_exchange(word, end << COUNT_SHIFT, AcqRel, Relaxed);
        swapped.map_err(|_| PushError::Retry)?;
        let must_wake = word & WAKE_ON_PUSH != 0;
        let (slots, queue) = (SlotsPtr(slots), PhantomData);
        Ok(Reservation { slots, indices: start..end, must_wake, is_sampled, queue })
    }

    /// Reserves up to `max_count` slots, unless the queue is closed or has no credits left.
    #[inline(always)]
    pub fn reserve(&self, max_count: usize) -> Option<Reservation<'_>> {
        loop {
            match self.try_reserve(max_count) {
                Ok(reservation) => return Some(reservation),
                Err(PushError::Closed) => return None,
                Err(PushError::Retry) => self.back_off_from_tail(),
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn back_off_from_tail(&self) {
        const_thread_local! {
            static BACKOFF: std::cell::Cell<ContentionBackoff> = std::cell::Cell::new(ContentionBackoff::NEW);
        }
        BACKOFF.with(|stored| {
            let mut backoff = stored.get();
            backoff.delay(MAX_PUSH_BACKOFF_NS);
            stored.set(backoff);
        });
        // With the cache line held exclusively, the next attempt is seldom overtaken.
        memory::prefetch_for_write(&self.tail.word);
    }

    /// Makes lock-free pushes fail, and returns the pushed count, which is then stable.
    pub fn close(&self) -> u64 {
        self.tail.word.fetch_or(CLOSED, AcqRel) >> COUNT_SHIFT
    }

    /// Reserves one slot, and reopens the queue for `credits` lock-free pushes. Returns `None` if
    /// memory is exhausted.
    ///
    /// # Safety
    /// Calls of this method on one queue must not overlap.
    pub unsafe fn reserve_exclusive(&self, credits: u64) -> Option<Reservation<'_>> {
        let start = self.close();
        if start.is_multiple_of(SEGMENT_LEN) {
            self.tail.slots.store(self.segments.lock().extend()?.0, Release);
        }
        let (slots, end) = (SlotsPtr(self.tail.slots.load(Relaxed)), start + 1);
        let limit = end.saturating_add(credits).min(end.next_multiple_of(SEGMENT_LEN));
        self.tail.limit.store(limit, Release);
        let must_wake = self.tail.word.swap(end << COUNT_SHIFT, AcqRel) & WAKE_ON_PUSH != 0;
        let is_sampled = !cfg!(loom) && end > self.tail.sample_index.load(Relaxed);
        Some(Reservation { slots, indices: start..end, must_wake, is_sampled, queue: PhantomData })
    }

    /// Sets `WAKE_ON_PUSH`. Returns false, without setting it, if the queue is not empty.
    pub fn request_wake_on_push(&self) -> bool {
        let popped_count = self.popped_count();
        inject_delay();
        let set_flag = |word| (word >> COUNT_SHIFT == popped_count).then_some(word | WAKE_ON_PUSH);
        self.tail.word.try_update(AcqRel, Acquire, set_flag).is_ok()
    }

    /// Clears `WAKE_ON_PUSH`, and returns whether it was set.
    pub fn cancel_wake_on_push(&self) -> bool {
        self.tail.word.fetch_and(!WAKE_ON_PUSH, AcqRel) & WAKE_ON_PUSH != 0
    }

    /// Marks the pushes from `index` onwards as sampled. It is only a hint, with no ordering.
    pub fn sample_push_at(&self, index: u64) {
        self.tail.sample_index.store(index, Relaxed);
    }

    /// Saves a consumer from fetching the head's cache line twice, to read it and then to claim.
    #[inline]
    pub fn prefetch_head(&self) {
        memory::prefetch_for_write(&*self.head);
    }

    /// Reads the first entry. `None` is only a hint, since its slot may be reserved but unfilled.
    #[inline(always)]
    pub fn peek(&self, cursor: &mut Cursor) -> Option<Front> {
        loop {
            let head = self.head.load(Acquire);
            let index = head >> COUNT_SHIFT;
            if let Some(segment) = &cursor.segment
                && index / SEGMENT_LEN == cursor.segment_number
                && head & COMPACTING == 0
            {
                inject_delay();
                return segment.read(index).map(|entry| Front { head, entry });
            }
            if index >= self.pushed_count() {
                return None;
            }
            self.move_cursor_to_head(cursor);
        }
    }

    /// Returns the entry `distance` after `front`, if the cursor's segment has it. It may be stale.
    #[inline]
    pub fn peek_ahead(cursor: &Cursor, front: &Front, distance: u64) -> Option<Entry> {
        // Past the segment's end the index wraps to an older entry, which is as harmless.
        cursor.segment.as_ref()?.read((front.head >> COUNT_SHIFT) + distance)
    }

    /// Advances the head past `front`. Returns false if another consumer did so first.
    ///
    /// If it succeeds, the head has not moved since before the entry was read, so the entry is the
    /// one that was published at that index, and no other claim of it succeeds.
    #[inline]
    pub fn claim(&self, front: &Front) -> bool {
        let next = front.head + (1 << COUNT_SHIFT);
        self.head.compare_exchange(front.head, next, AcqRel, Relaxed).is_ok()
    }

    /// Also waits for a compaction, which holds the same lock.
    #[cold]
    fn move_cursor_to_head(&self, cursor: &mut Cursor) {
        cursor.segment = None;
        let mut segments = self.segments.lock();
        let index = self.retire_drained(&mut segments);
        if index < self.pushed_count() {
            cursor.segment = Some(segments.get(index).clone());
            cursor.segment_number = index / SEGMENT_LEN;
        }
    }

    /// Returns the head's index.
    fn retire_drained(&self, segments: &mut SegmentList) -> u64 {
        let index = self.popped_count();
        segments.retire_before(index);
        self.has_excess.store(segments.has_excess(), Relaxed);
        index
    }

    /// Removes the published entries that `keep` rejects, by moving the others towards the tail and
    /// advancing the head. Producers continue meanwhile. `on_removed` gets the number removed while
    /// they are still counted in the queue.
    ///
    /// No claim succeeds during the call, and one based on an earlier `peek` fails if any entry was
    /// removed. So `keep` owns the entries that it rejects.
    pub fn retain(&self, mut keep: impl FnMut(Entry) -> bool, on_removed: impl FnOnce(u64)) {
        let mut segments = self.segments.lock();
        let head = self.head.fetch_or(COMPACTING, AcqRel) >> COUNT_SHIFT;
        let pushed_count = self.pushed_count();
        let read = |index| segments.get(index).read(index);
        let end = (head..pushed_count).find(|&index| read(index).is_none()).unwrap_or(pushed_count);
        let mut new_head = end;
        for index in (head..end).rev() {
            if let Some(entry) = read(index).filter(|&entry| keep(entry)) {
                new_head -= 1;
                if new_head != index {
                    segments.get(new_head).write(new_head, entry);
                }
            }
        }
        on_removed(new_head - head);
        self.head.store(new_head << COUNT_SHIFT, Release);
        self.retire_drained(&mut segments);
    }

    /// Unmaps one free segment beyond those that are retained. Returns false if there was none.
    pub fn release_excess_segment(&self) -> bool {
        self.has_excess.load(Relaxed) && {
            let mut segments = self.segments.lock();
            let excess = segments.take_excess();
            self.has_excess.store(segments.has_excess(), Relaxed);
            drop(segments);
            excess.is_some()
        }
    }
}
