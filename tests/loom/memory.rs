//! Lets the models detect memory that is released too early, or never.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::RefCell,
    collections::BTreeMap,
};

use bobbin::internals::MAPPING_OBSERVER;

use crate::RacyCounter;

pub const SLOT_SIZE: usize = 64;
/// The prefix of a slab that its header and slots occupy under loom, in units of `SLOT_SIZE`.
const TRACKED_SLOT_COUNT: usize = 8;

/// Overwrites freed memory, so that a later use of an atomic or lock in it panics in loom.
struct PoisoningAllocator;

#[global_allocator]
static ALLOCATOR: PoisoningAllocator = PoisoningAllocator;

// SAFETY: it forwards to the system allocator, and writes only to a block that is being freed.
unsafe impl GlobalAlloc for PoisoningAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: guaranteed by the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: guaranteed by the caller.
        unsafe {
            block.write_bytes(0xDD, layout.size());
            System.dealloc(std::hint::black_box(block), layout);
        }
    }
}

thread_local! {
    /// A counter per slot of each mapping, by start address. A model runs on one OS thread.
    static MAPPINGS: RefCell<BTreeMap<usize, Vec<RacyCounter>>> = RefCell::default();
}

/// Starts to track the crate's mappings on this thread. An unmap counts as a write to every slot.
pub fn track_mappings() {
    MAPPING_OBSERVER.set(|start, is_mapped| {
        MAPPINGS.with_borrow_mut(|mappings| {
            if is_mapped {
                mappings
                    .insert(start, (0..TRACKED_SLOT_COUNT).map(|_| RacyCounter::new()).collect());
            } else {
                mappings.remove(&start).unwrap().iter().for_each(|counter| _ = counter.add(1));
            }
        });
    });
}

pub fn count_mappings() -> usize {
    MAPPINGS.with_borrow(BTreeMap::len)
}

/// Records a write to the slot at `address`, which must be mapped.
pub fn record_write(address: usize) {
    MAPPINGS.with_borrow(|mappings| {
        let mapping = mappings.range(..=address).next_back();
        let counter = mapping.and_then(|(start, slots)| slots.get((address - start) / SLOT_SIZE));
        counter.unwrap_or_else(|| panic!("address {address:#x} is not mapped")).add(1);
    });
}
