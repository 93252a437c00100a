//! Joining a thread only if it has exited, without `pthread_tryjoin_np`.
//!
//! The thread sets a flag from a key's destructor, which defers itself until the host's destructors
//! have run. After that, `pthread_join` waits only for the system.

use std::{
    ffi::c_void,
    ptr,
    sync::atomic::{AtomicBool, Ordering::*},
};

use super::exit_key::{ExitHandler, ExitKey};
use crate::heap::{Arc, try_box};

/// POSIX guarantees four rounds of destructors, and the thread may already be in the first.
const DEFERRAL_COUNT: u8 = 2;

/// The flag, or `None` if there was no memory for it.
pub struct TryJoin(Option<Arc<AtomicBool>>);

#[repr(C)]
struct Destructor {
    on_exit: ExitHandler,
    key: ExitKey,
    remaining_deferrals: u8,
    has_exited: Arc<AtomicBool>,
}

impl Destructor {
    fn register(self: Box<Self>) {
        let this = Box::into_raw(self);
        // SAFETY: the box stays allocated until `run_destructor` receives it.
        unsafe { (*this).key.replace(this.cast()) };
    }
}

unsafe extern "C-unwind" fn run_destructor(destructor: *mut c_void) {
    // SAFETY: the key held the box from `register`, and has been cleared.
    let mut destructor = unsafe { Box::from_raw(destructor.cast::<Destructor>()) };
    if destructor.remaining_deferrals == 0 {
        return destructor.has_exited.store(true, Release);
    }
    destructor.remaining_deferrals -= 1;
    destructor.register();
}

impl TryJoin {
    pub fn for_this_thread() -> Self {
        let register = || {
            let has_exited = Arc::try_new(AtomicBool::new(false))?;
            try_box(Destructor {
                on_exit: run_destructor,
                key: ExitKey::acquire()?,
                remaining_deferrals: DEFERRAL_COUNT,
                has_exited: has_exited.clone(),
            })?
            .register();
            Some(has_exited)
        };
        Self(register())
    }

    /// Without a flag it detaches the thread instead, since the caller must not block.
    ///
    /// # Safety
    /// `thread` must be the joinable thread that created `self`.
    pub unsafe fn join_if_exited(&self, thread: libc::pthread_t) -> bool {
        // SAFETY: guaranteed by the caller.
        unsafe {
            match &self.0 {
                Some(flag) => {
                    flag.load(Acquire) && libc::pthread_join(thread, ptr::null_mut()) == 0
                }
                None => libc::pthread_detach(thread) == 0,
            }
        }
    }
}
