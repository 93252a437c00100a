//! The storage of a queue: fixed-size segments of slots, which are reused once drained.

use std::collections::VecDeque;

use crate::{
    heap::Arc,
    sync::{AtomicPtr, AtomicU64, Ordering::*},
};

/// Tiny under loom, so that its models cross from one segment to the next.
pub const SEGMENT_LEN: u64 = if cfg!(loom) { 3 } else { 2048 };

/// Drained segments that stay mapped, so that bursts cause no page faults.
const RETAINED_SEGMENT_COUNT: usize = 8;

/// Flips each time a segment is reused, which tells a new entry from the slot's previous one.
const LAP_BIT: u64 = 1 << 63;

/// The pointer-sized words of an [`Entry`], which hold 24 bytes on every target.
pub const WORD_COUNT: usize = 24 / size_of::<usize>();

/// The 32 bytes that a queue stores. The top bit of `tag` must be clear.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Entry {
    pub words: [*mut (); WORD_COUNT],
    pub tag: u64,
}

#[derive(Default)]
#[repr(C, align(32))]
pub struct Slot {
    tag: AtomicU64,
    words: [AtomicPtr<()>; WORD_COUNT],
}

/// The address of a segment's slots, with the segment's current lap in the lowest bit.
#[derive(Clone, Copy)]
pub struct SlotsPtr(pub *mut Slot);

impl SlotsPtr {
    #[inline]
    fn lap(self) -> u64 {
        (self.0.addr() as u64) << 63
    }

    #[inline]
    fn slot(self, index: u64) -> *const Slot {
        self.0.map_addr(|address| address & !1).wrapping_add((index % SEGMENT_LEN) as usize)
    }

    /// Publishes `entry` at `index`.
    ///
    /// # Safety
    /// The segment must be mapped.
    #[inline]
    pub unsafe fn write(self, index: u64, entry: Entry) {
        const PREFETCH_DISTANCE: usize = 16;
        crate::sys::memory::prefetch_for_write(self.slot(index).wrapping_add(PREFETCH_DISTANCE));
        // SAFETY: guaranteed by the caller; any bits are a valid slot.
        let slot = unsafe { &*self.slot(index) };
        for (atomic, word) in slot.words.iter().zip(entry.words) {
            atomic.store(word, Relaxed);
        }
        slot.tag.store(entry.tag | self.lap(), Release);
    }
}

/// A counted reference to a segment, which is neither reused nor unmapped while another one exists.
#[derive(Clone)]
pub struct Segment {
    storage: Arc<Storage>,
    slots: SlotsPtr,
}

// SAFETY: `slots` points to atomics inside `storage`.
unsafe impl Send for Segment {}

impl Segment {
    /// A new mapping reads as zero, so its first lap is 1.
    fn new(prefault: bool) -> Option<Self> {
        let storage = Storage::new(SEGMENT_LEN as usize * size_of::<Slot>(), prefault)?;
        let slots = SlotsPtr(storage.start().cast::<Slot>().as_ptr().map_addr(|start| start | 1));
        Some(Self { storage: Arc::try_new(storage)?, slots })
    }

    /// Returns the entry at `index`, if it has been published in this lap.
    #[inline]
    pub fn read(&self, index: u64) -> Option<Entry> {
        // SAFETY: `self` keeps the segment mapped; any bits are a valid slot.
        let slot = unsafe { &*self.slots.slot(index) };
        let tag = slot.tag.load(Acquire) ^ self.slots.lap();
        let read_words = || slot.words.each_ref().map(|word| word.load(Relaxed));
        (tag & LAP_BIT == 0).then(|| Entry { tag, words: read_words() })
    }

    pub fn write(&self, index: u64, entry: Entry) {
        // SAFETY: `self` keeps the segment mapped.
        unsafe { self.slots.write(index, entry) }
    }
}

#[cfg(not(loom))]
use crate::sys::memory::Mapping as Storage;

/// loom's atomics cannot live in mapped memory.
#[cfg(loom)]
struct Storage(Vec<Slot>);

#[cfg(loom)]
impl Storage {
    fn new(_size: usize, _prefault: bool) -> Option<Self> {
        Some(Self((0..SEGMENT_LEN).map(|_| Slot::default()).collect()))
    }

    fn start(&self) -> std::ptr::NonNull<Slot> {
        std::ptr::NonNull::from(&self.0[..]).cast()
    }
}

/// All the segments of one queue.
#[derive(Default)]
pub struct SegmentList {
    /// From the head's segment to the tail's.
    active: VecDeque<Segment>,
    /// The number of segments that have left the front of `active`.
    retired_count: u64,
    /// Oldest first. Has capacity for all of `active`, so that draining never allocates.
    free: VecDeque<Segment>,
}

impl SegmentList {
    /// Returns the segment that holds `index`, which must be between the head and the tail.
    #[inline]
    pub fn get(&self, index: u64) -> &Segment {
        &self.active[(index / SEGMENT_LEN - self.retired_count) as usize]
    }

    /// Appends a segment at the tail. Returns `None` if memory is exhausted.
    pub fn extend(&mut self) -> Option<SlotsPtr> {
        self.active.try_reserve(1).ok()?;
        self.free.try_reserve(self.active.len() + 1).ok()?;
        let unreferenced = self.free.iter().position(|segment| Arc::is_unique(&segment.storage));
        let segment = match unreferenced.and_then(|index| self.free.remove(index)) {
            Some(Segment { storage, slots }) => {
                Segment { storage, slots: SlotsPtr(slots.0.map_addr(|address| address ^ 1)) }
            }
            // The first segment is faulted in on demand, so a lightly used queue stays small.
            None => Segment::new(self.retired_count > 0 || !self.active.is_empty())?,
        };
        Some(self.active.push_back_mut(segment).slots)
    }

    /// Moves the segments before the one that holds `index` to the free list.
    pub fn retire_before(&mut self, index: u64) {
        let count = (index / SEGMENT_LEN - self.retired_count) as usize;
        self.free.extend(self.active.drain(..count));
        self.retired_count += count as u64;
    }

    pub fn has_excess(&self) -> bool {
        self.free.len() > RETAINED_SEGMENT_COUNT
    }

    /// Removes a free segment beyond those that are retained, to be dropped outside the lock.
    pub fn take_excess(&mut self) -> Option<Segment> {
        if self.has_excess() { self.free.pop_front() } else { None }
    }
}
