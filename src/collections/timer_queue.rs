//! A min-heap of timers in which any entry can be removed, so that every operation is logarithmic.

use crate::{heap::shrink_if_sparse, sys::clock::Deadline};

/// Four children share a cache line, and halve the depth of a binary heap.
const ARITY: usize = 4;

/// An item that remembers its index in a [`TimerQueue`]. The index of an item that is in no queue
/// may be any value.
pub trait Indexed: PartialEq {
    fn heap_index(&self) -> u32;
    fn set_heap_index(&self, index: u32);
}

pub struct TimerQueue<T>(Vec<(Deadline, T)>);

impl<T> Default for TimerQueue<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Indexed> TimerQueue<T> {
    /// Makes the next `push` infallible. Returns false if memory is exhausted.
    pub fn reserve(&mut self) -> bool {
        self.0.len() < u32::MAX as usize && self.0.try_reserve(1).is_ok()
    }

    pub fn push(&mut self, due: Deadline, item: T) {
        self.0.push((due, item));
        self.sift_up(self.0.len() - 1);
    }

    pub fn first_due(&self) -> Deadline {
        self.0.first().map_or(Deadline::NEVER, |&(due, _)| due)
    }

    /// Removes the earliest item, if it is due by `now`.
    pub fn pop_due(&mut self, now: Deadline) -> Option<T> {
        (self.0.first()?.0 <= now).then(|| self.remove_at(0))
    }

    pub fn contains(&self, item: &T) -> bool {
        self.0.get(item.heap_index() as usize).is_some_and(|(_, found)| found == item)
    }

    pub fn remove(&mut self, item: &T) -> Option<T> {
        self.contains(item).then(|| self.remove_at(item.heap_index() as usize))
    }

    /// Returns every item, earliest first.
    pub fn into_sorted(mut self) -> impl Iterator<Item = T> {
        self.0.sort_unstable_by_key(|&(due, _)| due);
        self.0.into_iter().map(|(_, item)| item)
    }

    fn remove_at(&mut self, index: usize) -> T {
        let (_, item) = self.0.swap_remove(index);
        if index < self.0.len() {
            let index = self.sift_down(index);
            self.sift_up(index);
        }
        shrink_if_sparse(&mut self.0, 0);
        item
    }

    fn sift_up(&mut self, mut index: usize) {
        while index > 0 && self.0[index].0 < self.0[(index - 1) / ARITY].0 {
            index = self.move_into(index, (index - 1) / ARITY);
        }
        self.0[index].1.set_heap_index(index as u32);
    }

    fn sift_down(&mut self, mut index: usize) -> usize {
        loop {
            let children = ARITY * index + 1..(ARITY * (index + 1) + 1).min(self.0.len());
            match children.min_by_key(|&child| self.0[child].0) {
                Some(child) if self.0[child].0 < self.0[index].0 => {
                    index = self.move_into(index, child);
                }
                _ => return index,
            }
        }
    }

    /// Swaps the entry at `source` into its final index, `target`. Returns `source`.
    fn move_into(&mut self, target: usize, source: usize) -> usize {
        self.0.swap(target, source);
        self.0[target].1.set_heap_index(target as u32);
        source
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::{cell::Cell, collections::BTreeSet, iter};

    use super::*;

    type Item<'a> = (i64, &'a Cell<u32>);

    impl Indexed for Item<'_> {
        fn heap_index(&self) -> u32 {
            self.1.get()
        }

        fn set_heap_index(&self, index: u32) {
            self.1.set(index);
        }
    }

    #[test]
    fn items_pop_in_due_order_after_arbitrary_removals() {
        const COUNT: i64 = 5003;
        let indices = vec![Cell::new(0); COUNT as usize];
        let get_item = |due: i64| (due, &indices[due as usize]);
        let (mut queue, mut expected) = (TimerQueue::default(), BTreeSet::new());
        for step in 0..COUNT {
            let (added, removed) = (step * 2741 % COUNT, step * 3571 % COUNT);
            queue.push(Deadline(added), get_item(added));
            expected.insert(added);
            assert_eq!(queue.remove(&get_item(removed)).is_some(), expected.remove(&removed));
        }
        let popped = iter::from_fn(|| queue.pop_due(Deadline(COUNT)));
        assert!(popped.map(|(due, _)| due).eq(expected));
    }
}
