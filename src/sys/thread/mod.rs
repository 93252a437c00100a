//! The library's threads. A `std::thread` would abort the process when a task calls `pthread_exit`.

#[cfg(not(target_os = "macos"))]
mod keyed_exit;
#[cfg(unix)]
mod pthread_join;
#[cfg(unix)]
mod pthread_spawn;
#[cfg(windows)]
mod windows;

use std::{cell::Cell, ffi::c_void, io::Write};

cfg_select! {
    windows => {
        pub use windows::JoinHandle;
        use windows::spawn;
    }
    _ => {
        pub use pthread_join::JoinHandle;
        use pthread_spawn::spawn;
    }
}
cfg_select! {
    target_os = "macos" => { use super::os::thread::run_with_exit_handler; }
    _ => { use keyed_exit::run_with_exit_handler; }
}

pub use super::os::thread::current_id;
use super::{
    cancellation::without_cancellation,
    exit_key::{ExitHandler, ExitKey},
    os::{self, thread::MAX_NAME_LEN},
    thread_local::const_thread_local,
};
use crate::heap::try_box;

/// The code and state of one thread. It lives on the heap, so it survives a forced unwind.
pub trait ThreadMain: Send {
    fn exit_key(&self) -> &ExitKey;

    /// May be unwound by `pthread_exit`, so no frame between it and a task may have a destructor.
    fn run(&mut self);

    /// Called exactly once: after `run` has returned or been unwound, or instead of it.
    fn finish(self: Box<Self>);
}

/// A [`ThreadMain`] that has not been given a thread yet.
pub struct Runnable(Box<RunnableInner>);

#[repr(C)]
struct RunnableInner {
    on_exit: ExitHandler,
    main: Box<dyn ThreadMain>,
}

impl Runnable {
    pub fn new(main: impl ThreadMain + 'static) -> Option<Self> {
        try_box(RunnableInner { on_exit: finish_after_exit, main: try_box(main)? }).map(Self)
    }

    /// Runs it on this thread.
    pub fn run(self) {
        // SAFETY: the pointer is fresh from `into_raw`.
        unsafe { run_raw(Box::into_raw(self.0).cast()) }
    }

    /// Finishes it without running it.
    pub fn abandon(self) {
        without_cancellation(|| self.0.main.finish());
    }

    /// Passes `start` an argument for [`run_raw`]. Returns `self` if `start` returns false.
    ///
    /// # Safety
    /// `start` must cause exactly one call of `run_raw` if it returns true, and none otherwise.
    pub unsafe fn start_with(self, start: impl FnOnce(*mut c_void) -> bool) -> Option<Self> {
        let raw = Box::into_raw(self.0);
        // SAFETY: no thread took ownership.
        (!start(raw.cast())).then(|| Self(unsafe { Box::from_raw(raw) }))
    }

    /// Starts a joinable thread, and returns whether the system allowed it.
    pub fn spawn(self, stack_size: usize) -> bool {
        // SAFETY: the back end calls `run_raw` once exactly when it returns true.
        !cfg!(loom) && unsafe { self.start_with(|raw| spawn(raw, stack_size)) }.is_none()
    }
}

/// # Safety
/// `runnable` must come from [`Runnable::start_with`], and be used once.
pub unsafe extern "C-unwind" fn run_raw(runnable: *mut c_void) {
    // SAFETY: this thread owns the runnable until `finish_raw` consumes it, and it is registered
    // only while `run` may exit the thread. It stays a raw pointer so that this frame has nothing
    // to drop.
    unsafe {
        let inner = runnable.cast::<RunnableInner>();
        let key = std::ptr::from_ref((*inner).main.exit_key());
        run_with_exit_handler(key, inner.cast(), || (*inner).main.run());
        finish_raw(runnable);
    }
}

unsafe extern "C-unwind" fn finish_after_exit(runnable: *mut c_void) {
    // SAFETY: the thread is exiting, so `run_raw` does not continue.
    unsafe { finish_raw(runnable) };
    #[cfg(windows)]
    windows::signal_abrupt_exit();
}

unsafe fn finish_raw(runnable: *mut c_void) {
    // SAFETY: the caller gives up its ownership.
    let RunnableInner { main, .. } = *unsafe { Box::from_raw(runnable.cast()) };
    without_cancellation(|| main.finish());
}

/// Names this thread `prefix-suffix`. The system limits the length, so `prefix` is truncated at a
/// character boundary until the suffix fits.
pub fn set_name(prefix: &[u8], suffix: impl std::fmt::Display) {
    let mut tail = [0; MAX_NAME_LEN];
    let mut unused = &mut tail[..];
    let _ = write!(unused, "-{suffix}");
    let tail_len = MAX_NAME_LEN - unused.len();
    let mut prefix_len = prefix.len().min(MAX_NAME_LEN - tail_len);
    while prefix_len > 0 && prefix.get(prefix_len).is_some_and(|byte| byte & 0xC0 == 0x80) {
        prefix_len -= 1;
    }
    let mut name = [0; MAX_NAME_LEN + 1];
    name[..prefix_len].copy_from_slice(&prefix[..prefix_len]);
    name[prefix_len..][..tail_len].copy_from_slice(&tail[..tail_len]);
    os::thread::set_name(&name);
}

/// Returns whether less than a quarter of this thread's stack is left. It is false on a stack that
/// is not the thread's own, such as a coroutine's, unless that is a Windows fiber's.
pub fn is_stack_low() -> bool {
    const_thread_local! { static LOWEST_QUARTER: Cell<Option<(usize, usize)>> = Cell::new(None); }
    // Windows reports the current fiber's stack, and does so without a system call.
    let cached = LOWEST_QUARTER.get().filter(|_| !cfg!(windows));
    let (start, end) = cached.unwrap_or_else(|| {
        let (start, end) = os::thread::get_stack_bounds();
        let quarter = (start, start + (end - start) / 4);
        LOWEST_QUARTER.set(Some(quarter));
        quarter
    });
    let local = 0u8;
    (start..end).contains(&(&raw const local).addr())
}
