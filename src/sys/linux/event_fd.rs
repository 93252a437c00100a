//! A file descriptor whose readability the library controls.

use std::ffi::c_int;

use super::cancellation::without_cancellation;

pub type RawEvent = c_int;

pub struct EventFd {
    fd: c_int,
    is_readable: bool,
}

impl EventFd {
    pub fn open() -> Option<Self> {
        // SAFETY: takes no pointer.
        let fd = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
        (fd >= 0).then(|| Self { fd, is_readable: false })
    }

    pub fn as_raw(&self) -> RawEvent {
        self.fd
    }

    pub fn set_readable(&mut self, is_readable: bool) {
        if std::mem::replace(&mut self.is_readable, is_readable) == is_readable {
            return;
        }
        // SAFETY: `self` owns the descriptor, and the counter is writable. Neither call blocks.
        without_cancellation(|| unsafe {
            if is_readable {
                libc::eventfd_write(self.fd, 1)
            } else {
                libc::eventfd_read(self.fd, &mut 0)
            }
        });
    }
}

impl Drop for EventFd {
    fn drop(&mut self) {
        // SAFETY: `self` owns the descriptor, which is not used again.
        without_cancellation(|| unsafe { libc::close(self.fd) });
    }
}
