//! The calling thread's name, identifier and stack.

use std::{mem::MaybeUninit, ptr};

use super::cancellation::without_cancellation;

pub const MAX_NAME_LEN: usize = 15;

/// `name` is padded with NULs.
pub fn set_name(name: &[u8; MAX_NAME_LEN + 1]) {
    // SAFETY: the kernel reads no more than the array.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Returns the kernel's identifier for this thread, as `top` and `gdb` show it.
pub fn current_id() -> u64 {
    // SAFETY: takes no argument. glibc has a wrapper only from 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// Returns the range of addresses that this thread's stack can grow to, which is empty if unknown.
pub fn get_stack_bounds() -> (usize, usize) {
    let (mut start, mut size) = (ptr::null_mut(), 0);
    let mut attributes = MaybeUninit::uninit();
    // SAFETY: the attributes are read and destroyed only if they were initialized.
    without_cancellation(|| unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    });
    let end = start.addr() + size;
    // For the initial stack, musl reports the part that is mapped so far.
    if cfg!(target_env = "musl") && is_initial_stack(end) {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
        size = size.max(usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)).min(end);
    }
    (end - size, end)
}

/// Returns whether the stack that ends at `end` is the one on which the kernel put the auxiliary
/// vector's data. The thread's identifier cannot tell, since any thread may have forked the process.
fn is_initial_stack(end: usize) -> bool {
    // SAFETY: takes no pointer.
    let [random_bytes, page_size] =
        [libc::AT_RANDOM, libc::AT_PAGESZ].map(|key| unsafe { libc::getauxval(key) } as usize);
    end.abs_diff(random_bytes) < 2 * page_size
}
