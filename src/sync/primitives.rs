//! The real atomics, futex and thread-locals. `primitives_loom.rs` has their models.

pub use std::{
    hint::spin_loop,
    sync::atomic::{
        AtomicBool, AtomicI32, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence,
    },
    thread::yield_now,
};
use std::{ops::Deref, sync::atomic::Ordering};

pub(crate) use crate::sys::thread_local::const_thread_local;
use crate::sys::{clock::Deadline, futex};

/// A `SeqCst` fence that directly follows a read-modify-write, which on x86 is one already.
#[inline]
pub fn fence_after_rmw() {
    if cfg!(target_arch = "x86_64") {
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
    } else {
        fence(Ordering::SeqCst);
    }
}

/// An atomic word that threads can block on.
#[derive(Default)]
pub struct Futex(AtomicU32);

impl Futex {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Blocks if the word holds `expected`. May return spuriously.
    pub fn wait(&self, expected: u32, deadline: Deadline) {
        futex::wait(&self.0, expected, deadline);
    }

    pub fn wake_one(&self) {
        futex::wake(&self.0, 1);
    }

    pub fn wake_all(&self) {
        futex::wake(&self.0, i32::MAX);
    }
}

impl Deref for Futex {
    type Target = AtomicU32;

    #[inline]
    fn deref(&self) -> &AtomicU32 {
        &self.0
    }
}
