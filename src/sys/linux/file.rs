//! Reading the small files of `/proc` and `/sys` without allocating.

use std::{
    ffi::CStr,
    fs::File,
    io::{Read, Write},
    os::fd::FromRawFd,
};

use super::cancellation::without_cancellation;

/// Returns as much of the file as fits in `buffer`.
pub fn read_file<'a>(path: std::fmt::Arguments, buffer: &'a mut [u8]) -> Option<&'a str> {
    let mut name = [0; libc::PATH_MAX as usize];
    write!(&mut name[..], "{path}\0").ok()?;
    let name = CStr::from_bytes_until_nul(&name).ok()?;
    let length = without_cancellation(|| {
        // SAFETY: the name ends in a NUL. `File::open` would allocate for a long one.
        let fd = unsafe { libc::open(name.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
        // SAFETY: the file descriptor is new, and has no other owner.
        (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })?.read(buffer).ok()
    })?;
    str::from_utf8(&buffer[..length]).ok()
}
