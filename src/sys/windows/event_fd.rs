//! A manual-reset event, which takes the role of a readable file descriptor.

use std::{
    os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle},
    ptr,
};

use windows_sys::Win32::System::Threading::{CreateEventW, ResetEvent, SetEvent};

pub type RawEvent = RawHandle;

pub struct EventFd {
    event: OwnedHandle,
    is_signaled: bool,
}

/// Returns a manual-reset event that is not signaled, and that child processes do not inherit.
pub fn create_event() -> Option<OwnedHandle> {
    // SAFETY: both pointers are optional, and the result is null or a new handle.
    unsafe { HandleOrNull::from_raw_handle(CreateEventW(ptr::null(), 1, 0, ptr::null())) }
        .try_into()
        .ok()
}

impl EventFd {
    pub fn open() -> Option<Self> {
        Some(Self { event: create_event()?, is_signaled: false })
    }

    pub fn as_raw(&self) -> RawEvent {
        self.event.as_raw_handle()
    }

    pub fn set_readable(&mut self, is_readable: bool) {
        if std::mem::replace(&mut self.is_signaled, is_readable) != is_readable {
            // SAFETY: `self` owns the event.
            unsafe {
                if is_readable { SetEvent(self.as_raw()) } else { ResetEvent(self.as_raw()) }
            };
        }
    }
}
