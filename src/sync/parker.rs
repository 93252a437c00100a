//! Blocking one worker until another thread notifies it.
//!
//! Unlike `std::thread::park`, it needs no thread handle, whose thread-local destructor would keep a
//! plugin from being unloaded.

use std::sync::atomic::Ordering::*;

use super::primitives::Futex;
use crate::sys::clock::Deadline;

const EMPTY: u32 = 0;
const NOTIFIED: u32 = 1;

#[derive(Default)]
pub struct Parker(Futex);

impl Parker {
    /// Blocks until a notification is pending or `deadline` passes. May return spuriously.
    pub fn park(&self, deadline: Deadline) {
        self.0.wait(EMPTY, deadline);
    }

    /// Consumes the pending notification, and returns whether there was one.
    pub fn take_notification(&self) -> bool {
        let is_notified = self.0.load(Acquire) == NOTIFIED;
        if is_notified {
            self.0.store(EMPTY, Relaxed);
        }
        is_notified
    }

    /// Makes a notification pending. [`Self::unpark`] must follow, preferably with no lock held.
    pub fn notify(&self) {
        self.0.store(NOTIFIED, Release);
    }

    pub fn unpark(&self) {
        self.0.wake_one();
    }
}
