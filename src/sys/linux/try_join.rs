//! Joining a thread only if it has exited.

pub struct TryJoin;

impl TryJoin {
    pub fn for_this_thread() -> Self {
        Self
    }

    /// # Safety
    /// `thread` must be the joinable thread that created `self`.
    pub unsafe fn join_if_exited(&self, thread: libc::pthread_t) -> bool {
        // SAFETY: guaranteed by the caller.
        unsafe { libc::pthread_tryjoin_np(thread, std::ptr::null_mut()) == 0 }
    }
}
