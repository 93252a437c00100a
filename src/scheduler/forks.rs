//! A pool's work-stealing deques. A thread leases one for its outermost join or loop, and a worker
//! for each job that it steals. They live as long as the pool, so a thief's address stays valid.

use crate::{
    collections::deque::{Deque, Owner, Stolen},
    heap::Arc,
};

/// Under the pool's mutex.
#[derive(Default)]
pub struct Forks {
    leased: Vec<Arc<Deque>>,
    /// Has capacity for every deque.
    free: Vec<Arc<Deque>>,
    /// A job may be stealable. While this is false, every leased deque reports its next push.
    has_pending: bool,
    /// Workers that are running a stolen job, and so are not free for a task.
    thief_count: usize,
}

impl Forks {
    pub fn has_leases(&self) -> bool {
        !self.leased.is_empty()
    }

    pub fn has_pending(&self) -> bool {
        self.has_pending
    }

    pub fn thief_count(&self) -> usize {
        self.thief_count
    }

    pub fn mark_pending(&mut self) {
        self.has_pending = true;
    }

    /// Returns `None` if memory is exhausted.
    pub fn lease(&mut self) -> Option<Owner> {
        self.leased.try_reserve(1).ok()?;
        self.free.try_reserve(self.leased.len() + 1).ok()?;
        let deque = self.free.pop().or_else(|| Arc::try_new(Deque::new()?))?;
        self.leased.push(deque.clone());
        // SAFETY: a free deque is empty and has no owner, and no deque is dropped before the pool.
        Some(unsafe { Owner::new(deque) })
    }

    pub fn release(&mut self, owner: Owner) {
        assert_eq!(owner.pending_count(), 0);
        let index = self.leased.iter().rposition(|deque| std::ptr::eq(&**deque, owner.deque()));
        self.free.push(self.leased.swap_remove(index.expect("the deque was leased")));
        self.has_pending &= self.has_leases();
    }

    /// Steals a job for an idle worker, with a deque for the job's own forks.
    pub fn steal(&mut self) -> Option<(Owner, Stolen)> {
        let Some(owner) = self.lease() else {
            // The owners run their jobs themselves.
            self.has_pending = false;
            return None;
        };
        let stolen = self.leased.iter().find_map(|victim| owner.steal(victim));
        self.has_pending = self.leased.iter().any(|deque| deque.request_push_notification());
        let Some(stolen) = stolen else {
            self.release(owner);
            return None;
        };
        self.thief_count += 1;
        Some((owner, stolen))
    }

    /// Completes the job from [`Self::steal`], and returns its deque.
    pub fn complete(&mut self, owner: Owner, stolen: Stolen) {
        self.thief_count -= 1;
        owner.complete(stolen);
        self.release(owner);
    }
}
