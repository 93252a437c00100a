//! A task's name in the worker listing and in traces.

use std::{
    ffi::{CStr, c_char},
    ptr,
};

use crate::sync::{AtomicPtr, Ordering};

/// An `Option<&'static CStr>` in one word.
#[derive(Clone, Copy, Debug)]
pub struct Label(*const c_char);

// SAFETY: it points to an immutable string.
unsafe impl Send for Label {}
// SAFETY: as above.
unsafe impl Sync for Label {}

impl Label {
    pub const NONE: Self = Self(ptr::null());

    pub const fn new(text: &'static CStr) -> Self {
        Self(text.as_ptr())
    }

    /// # Safety
    /// `text` must be null, or a string that is valid wherever [`Label::text`] is used.
    pub unsafe fn from_ptr(text: *const c_char) -> Self {
        Self(text)
    }

    pub fn as_ptr(self) -> *const c_char {
        self.0
    }

    pub fn text(self) -> Option<&'static CStr> {
        // SAFETY: guaranteed by the constructors.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

#[derive(Default)]
pub struct AtomicLabel(AtomicPtr<c_char>);

impl AtomicLabel {
    pub fn load(&self) -> Label {
        Label(self.0.load(Ordering::Acquire))
    }

    #[inline]
    pub fn store(&self, label: Label) {
        self.0.store(label.0.cast_mut(), Ordering::Release);
    }
}
