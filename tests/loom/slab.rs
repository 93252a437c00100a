//! The slab allocator in isolation. A slot is reused, and a slab unmapped, only after its last use,
//! and no slab is leaked.

use std::ptr::NonNull;

use bobbin::internals::{SlabAllocator, SlabOffset, free_block};
use loom::thread::JoinHandle;

use crate::{
    explore,
    memory::{SLOT_SIZE, count_mappings, record_write, track_mappings},
    set_up, spawn,
};

/// The slots per slab under loom, where a size class also retains only one empty slab.
const SLOT_COUNT: usize = 4;

struct Slot(NonNull<u8>, SlabOffset);

// SAFETY: any thread may free a slot.
unsafe impl Send for Slot {}

impl Slot {
    fn new(allocator: &SlabAllocator) -> Self {
        let (block, offset) = allocator.try_allocate_slot(SLOT_SIZE).unwrap();
        record_write(block.addr().get());
        Self(block, offset)
    }

    /// Returns the address of the slab's header. A write to it represents the allocator's accesses.
    fn get_header_address(&self) -> usize {
        self.0.addr().get() & !4095
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            record_write(self.0.addr().get());
            // SAFETY: both values came from one allocation.
            unsafe { free_block(self.0, self.1) }
        }
    }
}

fn allocate_slots(allocator: &SlabAllocator, count: usize) -> Vec<Slot> {
    (0..count).map(|_| Slot::new(allocator)).collect()
}

fn spawn_drop(value: impl Send + 'static) -> JoinHandle<()> {
    spawn(|| drop(value))
}

fn join_all(threads: [JoinHandle<()>; 2]) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

fn check_model(scenario: impl Fn(SlabAllocator) + Copy + Send + Sync + 'static) {
    track_mappings();
    explore(2, move || {
        scenario(SlabAllocator::default());
        assert_eq!(count_mappings(), 0);
    });
}

/// Returns all slots of one slab, and the only used slot of the allocator's current slab. A third
/// slab fills the empty list, so the next slab to become empty is unmapped.
fn allocate_retired_slab(allocator: &SlabAllocator) -> (Vec<Slot>, Slot) {
    let _retained = allocate_slots(allocator, SLOT_COUNT);
    let (slots, current) = (allocate_slots(allocator, SLOT_COUNT), Slot::new(allocator));
    assert_eq!(count_mappings(), 3);
    (slots, current)
}

#[test]
fn slot_is_reused_only_after_last_use() {
    for used_count in 1..SLOT_COUNT {
        check_model(move |allocator| {
            let mut slots = allocate_slots(&allocator, SLOT_COUNT);
            slots.truncate(used_count);
            let freeing_thread = spawn_drop(slots.pop());
            join_all([freeing_thread, spawn(move || drop(allocate_slots(&allocator, SLOT_COUNT)))]);
        });
    }
}

#[test]
fn current_slab_outlives_allocator_until_last_slot_is_freed() {
    for used_count in 2..=SLOT_COUNT {
        check_model(move |allocator| {
            let mut slots = allocate_slots(&allocator, used_count);
            let header_address = slots[0].get_header_address();
            let threads = [spawn_drop(slots.split_off(used_count / 2)), spawn_drop(slots)];
            record_write(header_address);
            drop(allocator);
            join_all(threads);
        });
    }
}

#[test]
fn partial_slab_outlives_allocator_until_last_slot_is_freed() {
    check_model(|allocator| {
        let mut slots = allocate_slots(&allocator, SLOT_COUNT);
        let header_address = slots[0].get_header_address();
        drop(Slot::new(&allocator));
        slots.truncate(1);
        record_write(header_address);
        join_all([spawn_drop(allocator), spawn_drop(slots)]);
    });
}

#[test]
fn slab_can_become_empty_during_refill() {
    check_model(|allocator| {
        let (slots, _current_slots) = set_up(|| {
            let (slots, current) = allocate_retired_slab(&allocator);
            (slots, (current, allocate_slots(&allocator, SLOT_COUNT - 1)))
        });
        let freeing_thread = spawn_drop(slots);
        // The first refill takes the retained slab, and the second may take the one being freed.
        let _more_slots = allocate_slots(&allocator, SLOT_COUNT + 1);
        freeing_thread.join().unwrap();
    });
}

#[test]
fn half_free_slab_is_reused() {
    check_model(|allocator| {
        let (mut slots, _current) = allocate_retired_slab(&allocator);
        slots.truncate(SLOT_COUNT / 2);
        let _more_slots = allocate_slots(&allocator, SLOT_COUNT - 1 + SLOT_COUNT + SLOT_COUNT / 2);
        assert_eq!(count_mappings(), 3);
    });
}

#[test]
fn slab_emptied_while_entering_partial_list_is_unmapped() {
    check_model(|allocator| {
        let (mut slots, _current) = allocate_retired_slab(&allocator);
        slots.truncate(SLOT_COUNT / 2 + 1);
        join_all([spawn_drop(slots.pop()), spawn_drop(slots)]);
        assert_eq!(count_mappings(), 2);
    });
}
