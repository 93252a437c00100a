//! The heap memory that repeated operations leave attached to a future that stays pending.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    pin::pin,
    task::{Context, Waker},
};

use bobbin::{Promise, SharedFuture, when_any};

thread_local! {
    /// The allocations of this thread, less its deallocations.
    static BLOCK_COUNT: Cell<isize> = const { Cell::new(0) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: each call is forwarded to `System`.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BLOCK_COUNT.set(BLOCK_COUNT.get() + 1);
        // SAFETY: guaranteed by the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BLOCK_COUNT.set(BLOCK_COUNT.get() - 1);
        // SAFETY: guaranteed by the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Returns how many blocks 100 calls of `operation` leave allocated.
fn count_retained_blocks(mut operation: impl FnMut()) -> isize {
    let initial_count = BLOCK_COUNT.get();
    (0..100).for_each(|_| operation());
    BLOCK_COUNT.get() - initial_count
}

#[test]
fn dropped_await_retains_no_memory() {
    let (_promise, future) = Promise::<()>::new().unwrap();
    let shared = SharedFuture::from(future);
    let retained_count = count_retained_blocks(|| {
        let awaiting = pin!(shared.clone().into_future());
        assert!(awaiting.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    });
    assert_eq!(retained_count, 0);
}

#[test]
fn completed_when_any_retains_no_memory_in_pending_input() {
    for (index, is_finished_first) in [(0, false), (0, true), (1, false), (1, true)] {
        let (_promise, pending) = Promise::<()>::new().unwrap();
        let mut pending = Some(pending);
        let retained_count = count_retained_blocks(|| {
            let (promise, input) = Promise::new().unwrap();
            let (mut promise, mut inputs) = (Some(promise), Vec::from_iter(pending.take()));
            inputs.insert(index, input);
            drop(promise.take_if(|_| is_finished_first));
            let any = when_any(inputs).unwrap();
            drop(promise);
            pending = Some(any.get().unwrap().1.swap_remove(1 - index));
        });
        assert_eq!(retained_count, 0, "index {index}, is_finished_first {is_finished_first}");
    }
}
