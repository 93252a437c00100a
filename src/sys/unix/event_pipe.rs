//! A file descriptor whose readability the library controls: a pipe that holds one byte or none.

use std::ffi::c_int;

use super::cancellation::without_cancellation;

pub type RawEvent = c_int;

pub struct EventFd {
    /// The read end and the write end.
    fds: [c_int; 2],
    is_readable: bool,
}

impl EventFd {
    pub fn open() -> Option<Self> {
        let mut fds = [0; 2];
        // SAFETY: `fds` is writable, and then holds two new descriptors.
        unsafe {
            if libc::pipe(fds.as_mut_ptr()) != 0 {
                return None;
            }
            for fd in fds {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
                libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK);
            }
        }
        Some(Self { fds, is_readable: false })
    }

    pub fn as_raw(&self) -> RawEvent {
        self.fds[0]
    }

    pub fn set_readable(&mut self, is_readable: bool) {
        if std::mem::replace(&mut self.is_readable, is_readable) == is_readable {
            return;
        }
        let mut byte = 1u8;
        // SAFETY: `self` owns the descriptors, and the byte is writable. Neither call blocks.
        without_cancellation(|| unsafe {
            if is_readable {
                libc::write(self.fds[1], (&raw const byte).cast(), 1)
            } else {
                libc::read(self.fds[0], (&raw mut byte).cast(), 1)
            }
        });
    }
}

impl Drop for EventFd {
    fn drop(&mut self) {
        // SAFETY: `self` owns the descriptors, which are not used again.
        without_cancellation(|| self.fds.map(|fd| unsafe { libc::close(fd) }));
    }
}
