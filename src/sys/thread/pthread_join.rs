//! Joining a pthread, with a timeout on the monotonic clock.

use std::{ptr, sync::atomic::AtomicU32};

use crate::sys::{
    cancellation::without_cancellation, clock::Deadline, futex, os::try_join::TryJoin,
};

const MIN_POLL_INTERVAL_NS: i64 = 10_000;
const MAX_POLL_INTERVAL_NS: i64 = 5_000_000;

/// The right to join one thread. Dropping it detaches the thread.
pub struct JoinHandle(Option<(libc::pthread_t, TryJoin)>);

// SAFETY: any thread may join or detach another.
unsafe impl Send for JoinHandle {}

impl JoinHandle {
    /// # Safety
    /// This thread must come from `Runnable::spawn`, and call this only once, from `ThreadMain::finish`.
    pub unsafe fn for_this_thread() -> Self {
        // SAFETY: always succeeds.
        Self(Some((unsafe { libc::pthread_self() }, TryJoin::for_this_thread())))
    }

    /// Returns false if the thread is still running at `deadline`, or is the calling thread.
    ///
    /// A timed join polls, because `pthread_timedjoin_np` follows the wall clock, and not every
    /// system has it. The thread is already exiting, so the wait is normally short.
    pub fn join(&mut self, deadline: Deadline) -> bool {
        // SAFETY: the thread is joinable, and this is its only handle.
        let join = |thread, try_join: &TryJoin| unsafe {
            if thread == libc::pthread_self() {
                return false;
            }
            if deadline == Deadline::NEVER {
                return libc::pthread_join(thread, ptr::null_mut()) == 0;
            }
            let mut interval_ns = MIN_POLL_INTERVAL_NS;
            while !try_join.join_if_exited(thread) {
                if deadline.has_passed() {
                    return false;
                }
                futex::wait(&AtomicU32::new(0), 0, deadline.min(Deadline::after(interval_ns)));
                interval_ns = MAX_POLL_INTERVAL_NS.min(2 * interval_ns);
            }
            true
        };
        self.0.take_if(|(thread, try_join)| without_cancellation(|| join(*thread, try_join)));
        self.0.is_none()
    }
}

impl Drop for JoinHandle {
    fn drop(&mut self) {
        if let Some((thread, _)) = self.0 {
            // SAFETY: the thread is joinable, and this is its only handle.
            unsafe { libc::pthread_detach(thread) };
        }
    }
}
