//! The segmented queue in isolation, for races that a model of a whole pool is too large to reach.

use std::{ptr, sync::Arc};

use bobbin::internals::segmented_queue::{Cursor, Entry, SEGMENT_LEN, SegmentedQueue};

use crate::{RacyCounter, explore, spawn};

fn encode_entry(value: u64) -> Entry {
    let first_word = ptr::without_provenance_mut(value as usize);
    Entry { words: [first_word, ptr::null_mut(), ptr::null_mut()], tag: value }
}

fn decode_entry(entry: Entry) -> u64 {
    assert_eq!(entry.words[0].addr() as u64, entry.tag, "the entry mixes words of two pushes");
    entry.tag
}

/// Pushes `value` as the holder of the pool's mutex does, and grants `credits` lock-free pushes.
fn push_exclusive(queue: &SegmentedQueue, value: u64, credits: u64) {
    // SAFETY: each model calls this on one thread.
    unsafe { queue.reserve_exclusive(credits) }.unwrap().fill(encode_entry(value));
}

fn try_pop(queue: &SegmentedQueue, cursor: &mut Cursor) -> Option<u64> {
    let front = queue.peek(cursor)?;
    SegmentedQueue::peek_ahead(cursor, &front, 1);
    queue.claim(&front).then(|| decode_entry(front.entry))
}

/// Returns a queue that contains `first..=last`, and a cursor at its head.
fn create_queue(first: u64, last: u64) -> (Arc<SegmentedQueue>, Cursor) {
    let (queue, mut cursor) = (Arc::new(SegmentedQueue::default()), Cursor::default());
    (1..=last).for_each(|value| push_exclusive(&queue, value, 0));
    (1..first).for_each(|value| assert_eq!(try_pop(&queue, &mut cursor), Some(value)));
    assert!(queue.peek(&mut cursor).is_some());
    (queue, cursor)
}

/// Returns an empty queue with credits for lock-free pushes.
fn create_open_queue() -> Arc<SegmentedQueue> {
    let queue = Arc::new(SegmentedQueue::default());
    push_exclusive(&queue, 1, 2);
    assert_eq!(try_pop(&queue, &mut Cursor::default()), Some(1));
    queue
}

#[test]
fn push_never_uses_revoked_credits() {
    explore(3, || {
        let queue = create_open_queue();
        let producer_queue = queue.clone();
        let producer = spawn(move || producer_queue.reserve(1).is_some());
        let pushed_count = queue.close();
        push_exclusive(&queue, 2, 0);
        assert_eq!(producer.join().unwrap(), pushed_count == 2);
        assert_eq!(queue.pushed_count(), pushed_count + 1);
    });
}

#[test]
fn push_must_wake_exactly_if_wake_request_succeeded() {
    explore(3, || {
        let queue = create_open_queue();
        let producer_queue = queue.clone();
        let producer = spawn(move || producer_queue.reserve(1).unwrap().must_wake);
        let is_requested = queue.request_wake_on_push();
        assert_eq!(producer.join().unwrap(), is_requested);
        assert!(!queue.cancel_wake_on_push());
    });
}

#[test]
fn wake_request_is_cleared_by_either_push_or_cancel() {
    explore(3, || {
        let queue = create_open_queue();
        assert!(queue.request_wake_on_push());
        let producer_queue = queue.clone();
        let producer = spawn(move || producer_queue.reserve(1).unwrap().must_wake);
        assert_ne!(queue.cancel_wake_on_push(), producer.join().unwrap());
    });
}

#[test]
fn continuously_nonempty_queue_never_reports_zero_entries() {
    explore(3, || {
        let (queue, mut cursor) = create_queue(1, 1);
        let observer_queue = queue.clone();
        let observer = spawn(move || assert_ne!(observer_queue.entry_count(), 0));
        push_exclusive(&queue, 2, 0);
        assert_eq!(try_pop(&queue, &mut cursor), Some(1));
        observer.join().unwrap();
    });
}

#[test]
fn lagging_consumer_claims_no_entry_twice_across_segments() {
    explore(2, || {
        let (queue, mut cursor) = create_queue(SEGMENT_LEN, SEGMENT_LEN);
        let consumer_queue = queue.clone();
        let consumer = spawn(move || try_pop(&consumer_queue, &mut Cursor::default()));
        let first = try_pop(&queue, &mut cursor);
        push_exclusive(&queue, SEGMENT_LEN + 1, 0);
        let second = try_pop(&queue, &mut cursor);
        let popped = [first, second, consumer.join().unwrap(), try_pop(&queue, &mut cursor)];
        let mut popped = Vec::from_iter(popped.into_iter().flatten());
        popped.sort();
        assert_eq!(popped, [SEGMENT_LEN, SEGMENT_LEN + 1]);
    });
}

#[test]
fn reused_segment_never_returns_entry_of_previous_lap() {
    explore(3, || {
        const LAST: u64 = 2 * SEGMENT_LEN;
        let (queue, mut cursor) = create_queue(LAST, LAST);
        assert_eq!(try_pop(&queue, &mut cursor), Some(LAST));
        let producer_queue = queue.clone();
        let producer = spawn(move || push_exclusive(&producer_queue, LAST + 1, 0));
        let concurrent = try_pop(&queue, &mut cursor);
        producer.join().unwrap();
        assert_eq!(concurrent.xor(try_pop(&queue, &mut cursor)), Some(LAST + 1));
    });
}

/// Otherwise a claim's read of its slot could observe a write made after the compaction. Loom never
/// lets a load observe a later store, so a `RacyCounter` represents the slot.
#[test]
fn compaction_synchronizes_with_each_earlier_claim() {
    explore(3, || {
        let ((queue, mut cursor), slot) = (create_queue(1, 2), RacyCounter::new());
        let (compactor_queue, compactor_slot) = (queue.clone(), slot.clone());
        let compactor = spawn(move || {
            let mut kept_count = 0;
            let keep = |_| {
                kept_count += 1;
                true
            };
            compactor_queue.retain(keep, |removed_count| assert_eq!(removed_count, 0));
            if kept_count == 1 {
                compactor_slot.add(1);
            }
        });
        slot.get();
        assert!(try_pop(&queue, &mut cursor).is_none_or(|value| value == 1));
        compactor.join().unwrap();
    });
}

#[test]
fn entry_moved_by_compaction_is_popped_once() {
    explore(3, || {
        let (queue, mut cursor) = create_queue(1, 2);
        let compactor_queue = queue.clone();
        let compactor = spawn(move || {
            let keep = |entry| decode_entry(entry) == 1;
            compactor_queue.retain(keep, |removed_count| assert_eq!(removed_count, 1));
        });
        let concurrent = try_pop(&queue, &mut cursor);
        compactor.join().unwrap();
        assert_eq!(concurrent.xor(try_pop(&queue, &mut cursor)), Some(1));
        assert_eq!(queue.entry_count(), 0);
    });
}
