//! A condition variable for lock-free conditions: get a key, check the condition, wait on the key.

use std::sync::atomic::Ordering::*;

use super::{
    primitives::{AtomicU32, Futex, fence_after_rmw},
    spin::Spin,
};
use crate::sys::clock::Deadline;

#[derive(Default)]
pub struct EventCount {
    epoch: Futex,
    /// Lets a notification skip the system call. The fences in `wait` and `advance_epoch` pair up,
    /// so either the notifier sees the waiter or the waiter sees the new epoch.
    waiter_count: AtomicU32,
}

/// The value of a futex word before a condition was checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(pub u32);

impl EventCount {
    pub fn prepare_wait(&self) -> Key {
        Key(self.epoch.load(Acquire))
    }

    /// Returns true once there has been a notification since `key`, or false at `deadline`.
    pub fn wait(&self, key: Key, deadline: Deadline, spin: Spin) -> bool {
        let block = || {
            self.waiter_count.fetch_add(1, Relaxed);
            fence_after_rmw();
            self.epoch.wait(key.0, deadline);
            self.waiter_count.fetch_sub(1, Relaxed);
        };
        spin.wait_until(deadline, || self.prepare_wait() != key, block)
    }

    /// Wakes at least one waiter, if there is one.
    pub fn notify_one(&self) {
        if self.advance_epoch() {
            self.epoch.wake_one();
        }
    }

    pub fn notify_all(&self) {
        if self.advance_epoch() {
            self.epoch.wake_all();
        }
    }

    /// Returns whether a thread may be blocked.
    fn advance_epoch(&self) -> bool {
        self.epoch.fetch_add(1, Release);
        fence_after_rmw();
        self.waiter_count.load(Relaxed) != 0
    }
}
