//! The allocator of task headers.
//!
//! `malloc` is slow when one thread allocates and another frees, and it keeps the memory of a drained
//! backlog. So small blocks are slots in *slabs*: mappings that are unmapped once all their slots are
//! free. A slab outlives its allocator if a slot does.
//!
//! A slab's free count decides which list of its size class it is in:
//!
//! | free slots | list |
//! |---|---|
//! | under half | none |
//! | half or more | `partial`, so that long-lived blocks pin at most twice their size |
//! | all | `empty`, or unmapped if that has enough |
//!
//! A free that crosses one of these thresholds takes the class's lock first. Any other is one
//! compare-and-swap.
//!
//! Mapping a backlog's slabs again costs more than running its tasks. So a worker that becomes idle
//! after a backlog schedules a *purge*, and until then every empty slab is kept for the next backlog.

use std::{
    cell::Cell,
    ptr::{self, NonNull},
    sync::atomic::AtomicBool,
};

use crate::{
    heap::Arc,
    sync::{AtomicU32, CachePadded, Mutex, Ordering::*, SpinMutex},
    sys::{
        clock::Deadline,
        memory::{self, Mapping},
        sanitizer,
    },
};

const SLOT_SIZES: [usize; 6] = [64, 96, 128, 192, 256, 512];
const SLAB_SIZE: usize = 32 << 10;
/// The offset of a slab's first slot.
const HEADER_SIZE: usize = 128;
/// Bounds the slots of a slab under loom, so that its models cross the thresholds.
const MAX_SLOT_COUNT: usize = if cfg!(loom) { 4 } else { SLAB_SIZE / SLOT_SIZES[0] };
const PURGE_DELAY_NS: i64 = 100_000_000;
/// The empty slabs that a size class always keeps for reuse.
const RETAINED_SLAB_COUNT: usize = if cfg!(loom) { 1 } else { 16 };

/// The start of a slab.
struct SlabHeader {
    /// The number of free slots in the high half. The low half is the offset of the first, or 0;
    /// each holds the offset of the next.
    free_list: AtomicU32,
    slot_count: u32,
    /// This slab's index in `Lists::partial`, under the class's lock.
    partial_index: Cell<usize>,
    class: Arc<Mutex<Lists>>,
    _mapping: Mapping,
}

const _: () = assert!(size_of::<SlabHeader>() <= HEADER_SIZE);

#[derive(Clone, Copy)]
struct Slab(NonNull<SlabHeader>);

// SAFETY: the header is atomic, constant, or guarded by its class's lock.
unsafe impl Send for Slab {}

impl Slab {
    /// # Safety
    /// The slab must be mapped: it is in a locked list, or the caller owns one of its slots.
    unsafe fn header<'a>(self) -> &'a SlabHeader {
        // SAFETY: guaranteed by the caller.
        unsafe { self.0.as_ref() }
    }

    fn slot(self, offset: usize) -> *mut u8 {
        self.0.as_ptr().cast::<u8>().wrapping_add(offset)
    }

    /// # Safety
    /// The slab must be in no list, with every slot free.
    unsafe fn unmap(self) {
        // SAFETY: nothing else can reach the header. The mapping is moved out before it is dropped.
        drop(unsafe { self.0.read() });
    }

    /// Frees `count` slots, and returns the new free count. Unless `is_locked`, it does nothing and
    /// returns `None` if that would cross a threshold. Only the slot at `offset` is linked into the
    /// free list, so `count` must be 1 while the allocator exists.
    ///
    /// # Safety
    /// The caller must own these slots, and not use them again.
    #[inline]
    unsafe fn free(self, offset: usize, count: u32, is_locked: bool) -> Option<u32> {
        // SAFETY: the caller's slots keep the slab mapped until the exchange succeeds.
        unsafe {
            let slot_count = self.header().slot_count;
            let free_list = &raw const (*self.0.as_ptr()).free_list;
            let mut word = (*free_list).load(Relaxed);
            loop {
                let free_count = (word >> 16) + count;
                if !is_locked && (free_count == slot_count / 2 || free_count == slot_count) {
                    return None;
                }
                self.slot(offset).cast::<u16>().write(word as u16);
                let next = free_count << 16 | offset as u32;
                match (*free_list).compare_exchange(word, next, AcqRel, Relaxed) {
                    Ok(_) => return Some(free_count),
                    Err(current) => word = current,
                }
            }
        }
    }

    /// As [`Self::free`], under the class's lock, and moves the slab to the list that it belongs in.
    #[cold]
    unsafe fn free_locked(self, offset: usize, count: u32) {
        // SAFETY: the caller's slots keep the slab mapped, and then the lock does.
        unsafe {
            let (class, slot_count) = (self.header().class.clone(), self.header().slot_count);
            let mut lists = class.lock();
            let free_count = self.free(offset, count, true);
            if free_count == Some(slot_count) {
                let is_retained = lists.retain_empty(self);
                drop(lists);
                if !is_retained {
                    self.unmap();
                }
            } else if free_count == Some(slot_count / 2) && !lists.is_closed {
                self.header().partial_index.set(lists.partial.len());
                lists.partial.push(self);
            }
        }
    }
}

/// The slabs of one size class that have slots to allocate.
#[derive(Default)]
struct Lists {
    /// Each list has capacity for `slab_count` slabs, so that freeing never allocates.
    partial: Vec<Slab>,
    empty: Vec<Slab>,
    slab_count: usize,
    purge_deadline: Option<Deadline>,
    /// A backlog has taken a slab since the purge was scheduled.
    had_backlog: bool,
    /// The shortest that `empty` has been since then: the slabs that no backlog has needed.
    min_empty_len: usize,
    /// The allocator has been dropped, so no slab is listed.
    is_closed: bool,
}

impl Lists {
    /// Moves a slab from `partial` to `empty`. Returns false if it must be unmapped instead.
    fn retain_empty(&mut self, slab: Slab) -> bool {
        if self.is_closed {
            return false;
        }
        // SAFETY: both slabs are in this locked list.
        unsafe {
            let index = slab.header().partial_index.get();
            self.partial.swap_remove(index);
            self.partial.get(index).inspect(|moved| moved.header().partial_index.set(index));
        }
        let is_retained = self.empty.len() < RETAINED_SLAB_COUNT
            || self.purge_deadline.is_some_and(|deadline| !deadline.has_passed());
        if is_retained {
            self.empty.push(slab);
        } else {
            self.slab_count -= 1;
        }
        is_retained
    }
}

/// The slots that one size class has taken from a slab and not handed out yet.
#[derive(Default)]
struct Cursor {
    /// Created with the class's first slab.
    class: Option<Arc<Mutex<Lists>>>,
    slab: Option<Slab>,
    next_offset: usize,
    remaining_count: u32,
    /// The slots are a free list rather than a contiguous range.
    is_linked: bool,
}

impl Cursor {
    /// Takes the free slots of a listed slab, or else maps a new one.
    #[cold]
    fn refill(&mut self, slot_size: usize, may_need_purge: &AtomicBool) -> Option<()> {
        let class = match &mut self.class {
            Some(class) => class,
            none => none.insert(Arc::try_new(Mutex::default())?),
        };
        let mut lists = class.lock();
        let empty = lists.empty.pop();
        lists.min_empty_len = lists.min_empty_len.min(lists.empty.len());
        lists.had_backlog |= lists.slab_count - lists.empty.len() > RETAINED_SLAB_COUNT;
        if lists.had_backlog {
            may_need_purge.store(true, Relaxed);
        }
        if let Some(slab) = empty.or_else(|| lists.partial.pop()) {
            // SAFETY: the slab was in this locked list.
            let word = unsafe { slab.header() }.free_list.swap(0, Acquire);
            (self.slab, self.remaining_count) = (Some(slab), word >> 16);
            self.is_linked = empty.is_none();
            self.next_offset = if self.is_linked { usize::from(word as u16) } else { HEADER_SIZE };
            return Some(());
        }
        let capacity = lists.slab_count + 1;
        lists.partial.try_reserve(capacity).ok()?;
        lists.empty.try_reserve(capacity).ok()?;
        // The first slab is faulted in on demand, so a lightly used pool stays small.
        let mapping = Mapping::new(SLAB_SIZE, self.slab.is_some())?;
        lists.slab_count += 1;
        let slab = Slab(mapping.start().cast());
        // For `free`, which has only a slot's address.
        slab.0.as_ptr().expose_provenance();
        let slot_count = ((SLAB_SIZE - HEADER_SIZE) / slot_size).min(MAX_SLOT_COUNT) as u32;
        let (free_list, partial_index) = Default::default();
        let header = SlabHeader {
            free_list,
            slot_count,
            partial_index,
            class: class.clone(),
            _mapping: mapping,
        };
        // SAFETY: the mapping is new, and aligned to a page.
        unsafe { slab.0.write(header) };
        (self.slab, self.remaining_count) = (Some(slab), slot_count);
        (self.next_offset, self.is_linked) = (HEADER_SIZE, false);
        Some(())
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let Some(class) = &self.class else { return };
        let closed = Lists { is_closed: true, ..Lists::default() };
        let lists = std::mem::replace(&mut *class.lock(), closed);
        // SAFETY: the empty slabs have just been unlisted, and the cursor owns its remaining slots.
        unsafe {
            lists.empty.iter().for_each(|slab| slab.unmap());
            if let Some(slab) = self.slab.filter(|_| self.remaining_count > 0) {
                slab.free_locked(self.next_offset, self.remaining_count);
            }
        }
    }
}

/// A block's offset in its slab, or 0 if it came from `malloc`.
#[derive(Clone, Copy)]
pub struct SlabOffset(u16);

#[derive(Default)]
pub struct SlabAllocator {
    cursors: CachePadded<[SpinMutex<Cursor>; SLOT_SIZES.len()]>,
    /// Lets an idle worker skip the locks.
    may_need_purge: AtomicBool,
}

impl SlabAllocator {
    fn classes(&self) -> impl Iterator<Item = Arc<Mutex<Lists>>> {
        self.cursors.iter().filter_map(|cursor| cursor.lock().class.clone())
    }

    /// For an idle worker. Returns when a worker must call [`Self::purge`].
    pub fn schedule_purge(&self) -> Deadline {
        if !self.may_need_purge.load(Relaxed) || !self.may_need_purge.swap(false, Acquire) {
            return Deadline::NEVER;
        }
        let schedule = |class: Arc<Mutex<Lists>>| {
            let mut lists = class.lock();
            if lists.purge_deadline.is_none() && std::mem::take(&mut lists.had_backlog) {
                lists.purge_deadline = Some(Deadline::after(PURGE_DELAY_NS));
                lists.min_empty_len = lists.empty.len();
            }
            lists.purge_deadline
        };
        let deadline = self.classes().filter_map(schedule).min();
        deadline.inspect(|_| self.may_need_purge.store(true, Release)).unwrap_or(Deadline::NEVER)
    }

    /// Unmaps the slabs that were kept in vain, in the classes whose purges are due by `now`.
    pub fn purge(&self, now: Deadline) {
        for class in self.classes() {
            let mut lists = class.lock();
            if lists.purge_deadline.take_if(|deadline| *deadline <= now).is_none() {
                continue;
            }
            let excess_count = lists.empty.len().saturating_sub(RETAINED_SLAB_COUNT);
            // While backlogs keep coming, another purge follows.
            let has_next = lists.had_backlog && now != Deadline::NEVER;
            for _ in 0..if has_next { excess_count.min(lists.min_empty_len) } else { excess_count }
            {
                let Some(slab) = lists.empty.pop() else { break };
                lists.slab_count -= 1;
                drop(lists);
                // SAFETY: the slab is empty, and has just been unlisted.
                unsafe { slab.unmap() };
                lists = class.lock();
            }
        }
    }

    /// Returns `size` bytes, aligned as `malloc` aligns, or `None` if memory is exhausted.
    #[inline]
    pub fn allocate(&self, size: usize) -> Option<(NonNull<u8>, SlabOffset)> {
        // AddressSanitizer checks only `malloc`'s blocks. loom checks slabs apart from the pool.
        let uses_slabs = !cfg!(loom) && !sanitizer::checks_addresses();
        let slot = if uses_slabs { self.try_allocate_slot(size) } else { None };
        slot.or_else(|| Self::allocate_unpooled(size))
    }

    /// As [`Self::allocate`], always from `malloc`.
    #[inline]
    pub fn allocate_unpooled(size: usize) -> Option<(NonNull<u8>, SlabOffset)> {
        Some((memory::allocate(size)?, SlabOffset(0)))
    }

    /// Returns `None` rather than wait for another thread, since `malloc` scales better than that.
    #[inline]
    pub fn try_allocate_slot(&self, size: usize) -> Option<(NonNull<u8>, SlabOffset)> {
        const PREFETCH_DISTANCE: usize = 8;
        let class_index = SLOT_SIZES.iter().position(|&slot_size| size <= slot_size)?;
        let (mut cursor, slot_size) =
            (self.cursors[class_index].try_lock()?, SLOT_SIZES[class_index]);
        if cursor.remaining_count == 0 {
            cursor.refill(slot_size, &self.may_need_purge)?;
        }
        let offset = cursor.next_offset;
        let slot = cursor.slab?.slot(offset);
        cursor.remaining_count -= 1;
        cursor.next_offset = if cursor.is_linked {
            // SAFETY: a slot in a free list starts with the offset of the next.
            usize::from(unsafe { slot.cast::<u16>().read() })
        } else {
            offset + slot_size
        };
        drop(cursor);
        // The threads that freed the following slots still hold their cache lines.
        memory::prefetch_for_write(slot.wrapping_add(PREFETCH_DISTANCE * slot_size));
        memory::prefetch_for_write(slot.wrapping_add(PREFETCH_DISTANCE * slot_size + 64));
        Some((NonNull::new(slot)?, SlabOffset(offset as u16)))
    }
}

/// # Safety
/// `block` and `offset` must come from one allocation, and must not be used again.
#[inline]
pub unsafe fn free(block: NonNull<u8>, offset: SlabOffset) {
    let offset = usize::from(offset.0);
    // SAFETY: guaranteed by the caller; the slab starts `offset` bytes before the block.
    unsafe {
        if offset == 0 {
            return memory::free(block);
        }
        let header = ptr::with_exposed_provenance_mut(block.addr().get() - offset);
        let slab = Slab(NonNull::new_unchecked(header));
        if slab.free(offset, 1, false).is_none() {
            slab.free_locked(offset, 1);
        }
    }
}
