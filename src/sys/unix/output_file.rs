//! Creating a file without allocating. `File::create` copies a long path, and aborts if it cannot.

use std::{ffi::CStr, fs::File, io, os::fd::FromRawFd};

/// Creates or truncates the file at `path`, for writing.
pub fn create(path: &CStr) -> io::Result<File> {
    const FLAGS: i32 = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_CLOEXEC;
    // SAFETY: `path` is NUL-terminated, and nothing else owns the new descriptor.
    unsafe {
        match libc::open(path.as_ptr(), FLAGS, 0o666) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}
