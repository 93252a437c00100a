//! loom's models of the items in `primitives.rs`, and of the mutex. No wait times out here.

use std::{ops::Deref, sync::atomic::Ordering};

use loom::sync::Condvar;
pub use loom::{
    hint::spin_loop,
    sync::{
        MutexGuard,
        atomic::{
            AtomicBool, AtomicI32, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence,
        },
    },
    thread::yield_now,
};

use crate::sys::clock::Deadline;

macro_rules! const_thread_local {
    (static $name:ident: $type:ty = $value:expr;) => {
        loom::thread_local! { static $name: $type = $value; }
    };
}
pub(crate) use const_thread_local;

pub fn fence_after_rmw() {
    fence(Ordering::SeqCst);
}

#[derive(Default)]
pub struct Futex {
    word: AtomicU32,
    kernel: loom::sync::Mutex<()>,
    waiters: Condvar,
}

impl Futex {
    pub fn wait(&self, expected: u32, _deadline: Deadline) {
        let kernel = self.kernel.lock().unwrap();
        if self.word.load(Ordering::Relaxed) == expected {
            drop(self.waiters.wait(kernel));
        }
    }

    pub fn wake_one(&self) {
        let _kernel = self.kernel.lock().unwrap();
        self.waiters.notify_one();
    }

    pub fn wake_all(&self) {
        let _kernel = self.kernel.lock().unwrap();
        self.waiters.notify_all();
    }
}

impl Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.word
    }
}

/// The real lock's steps would multiply the size of every model, so loom checks it separately.
#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}
