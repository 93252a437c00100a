//! Pointers, panics, enumerations and size-versioned structs, each handled once.

use std::{
    any,
    cell::Cell,
    fmt,
    mem::ManuallyDrop,
    panic::{self, AssertUnwindSafe},
    ptr::{self, NonNull},
};

use crate::{
    error::{Error, Result, ensure, error},
    heap::Arc,
    sys::{fork::ForkGeneration, thread_local::const_thread_local},
};

/// `BOBBIN_AUTO`.
pub(super) const AUTO: i32 = i32::MIN;

const MIN_STRUCT_SIZE: usize = 16;
const MAX_STRUCT_SIZE: usize = 4096;

/// The error of this thread's last failing call.
#[derive(Clone, Copy)]
pub(super) struct LastError {
    pub error: Error,
    /// The exported function that panicked.
    function: Option<&'static str>,
}

const_thread_local! {
    static LAST_ERROR: Cell<LastError> =
        Cell::new(LastError { error: error!(Invalid, "no call has failed on this thread"), function: None });
}

impl LastError {
    pub fn get() -> Self {
        LAST_ERROR.get()
    }
}

impl fmt::Display for LastError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.error)?;
        self.function.map_or(Ok(()), |function| write!(f, " in {function}"))
    }
}

#[cold]
fn set_last_error(error: Error, function: Option<&'static str>) -> i32 {
    LAST_ERROR.set(LastError { error, function });
    error.kind().to_status()
}

/// Runs the body of an export that returns a status.
#[inline(always)]
pub(super) fn catch_ffi_panic<F: FnOnce() -> Result<()>>(body: F) -> i32 {
    let run = || body().map_or_else(|error| set_last_error(error, None), |()| 0);
    panic::catch_unwind(AssertUnwindSafe(run))
        .unwrap_or_else(|_| report_panic(any::type_name::<F>()))
}

/// `closure_path` is the type name of the export's body, which includes the export's own name.
#[cold]
fn report_panic(closure_path: &'static str) -> i32 {
    let function = closure_path.split("::").find(|segment| segment.starts_with("bobbin_"));
    set_last_error(error!(Internal, "internal error: panic"), function)
}

/// Runs the body of an export that returns no status.
#[inline(always)]
pub(super) fn catch_ffi_panic_or<T>(mut fallback: T, body: impl FnOnce() -> Result<T>) -> T {
    catch_ffi_panic(|| body().map(|value| fallback = value));
    // No tail call: ThreadSanitizer must see that a last `free` came from this library.
    std::hint::black_box(());
    fallback
}

/// Creates the error for a parameter that is NULL.
macro_rules! null_error {
    ($name:literal) => {
        $crate::error::error!(Invalid, concat!($name, " is NULL"))
    };
}

/// Converts a parameter that must be 0 or 1.
macro_rules! parse_bool {
    ($value:expr, $name:literal) => {
        match $value {
            0 => Ok(false),
            1 => Ok(true),
            value => {
                Err($crate::error::error!(Invalid, concat!($name, " ({}) must be 0 or 1"), value))
            }
        }
    };
}

/// Converts a parameter that must be an index into `variants`.
macro_rules! parse_enum {
    ($value:expr, $variants:expr, $name:literal, $prefix:literal) => {{
        let value: i32 = $value;
        $variants.get(value as usize).copied().ok_or_else(|| {
            $crate::error::error!(
                Invalid,
                concat!($name, " ({}) is not a ", $prefix, " value"),
                value
            )
        })
    }};
}

pub(super) use {null_error, parse_bool, parse_enum};

/// The inverse of [`parse_enum`].
pub(super) fn to_c_enum<T: PartialEq>(value: T, variants: &[T]) -> i32 {
    variants.iter().position(|variant| *variant == value).expect("every variant is listed") as i32
}

/// An opaque C type, whose pointers are really those of an `Arc<Target>`.
pub(super) trait Handle {
    type Target;
    const NULL_ERROR: Error;

    fn generation(target: &Self::Target) -> ForkGeneration;
}

/// # Safety
/// `handle` must be null, or come from [`export`] and stay alive while the result is used.
#[inline]
pub(super) unsafe fn borrow<H: Handle>(handle: *mut H) -> Result<ManuallyDrop<Arc<H::Target>>> {
    let handle = NonNull::new(handle).ok_or(H::NULL_ERROR)?;
    // SAFETY: guaranteed by the caller. The reference stays the handle's.
    Ok(unsafe { Arc::borrow_raw(handle.cast()) })
}

/// Returns a reference of the call's own, since user code may free the handle before it returns.
///
/// # Safety
/// `handle` must be null, or come from [`export`] and be alive.
pub(super) unsafe fn share<H: Handle>(handle: *mut H) -> Result<Arc<H::Target>> {
    // SAFETY: guaranteed by the caller.
    unsafe { borrow(handle) }.map(|target| Arc::clone(&target))
}

/// Stores a handle to the result of `create`, or NULL.
///
/// # Safety
/// `out` must be null or writable.
pub(super) unsafe fn export<H: Handle>(
    out: *mut *mut H,
    create: impl FnOnce() -> Result<Arc<H::Target>>,
) -> Result<()> {
    // SAFETY: guaranteed by the caller.
    let out = unsafe { Out::required(out, null_error!("out")) }?;
    out.set(ptr::null_mut());
    create().map(|target| out.set(Arc::into_raw(target).as_ptr().cast()))
}

/// Calls `close` and frees the handle. One that is NULL or inherited through `fork` is ignored.
///
/// # Safety
/// As for [`borrow`], and the handle must not be freed again.
pub(super) unsafe fn free<H: Handle>(handle: *mut H, close: impl FnOnce(&H::Target)) -> Result<()> {
    // SAFETY: guaranteed by the caller.
    if let Ok(target) = unsafe { borrow(handle) }
        && !H::generation(&target).has_forked()
    {
        let owned: Arc<H::Target> = ManuallyDrop::into_inner(target);
        close(&owned);
    }
    Ok(())
}

/// An output parameter.
pub(super) struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    /// # Safety
    /// `pointer` must be null, or writable while the result lives.
    pub unsafe fn optional(pointer: *mut T) -> Self {
        Self(NonNull::new(pointer))
    }

    /// # Safety
    /// As for [`Out::optional`].
    pub unsafe fn required(pointer: *mut T, null_error: Error) -> Result<Self> {
        NonNull::new(pointer).map(|pointer| Self(Some(pointer))).ok_or(null_error)
    }

    pub fn is_present(&self) -> bool {
        self.0.is_some()
    }

    pub fn set(&self, value: T) {
        if let Some(pointer) = self.0 {
            // SAFETY: guaranteed by the constructors.
            unsafe { pointer.write(value) }
        }
    }
}

/// Writes into a caller's buffer as `snprintf` does: it truncates, and counts the full length.
pub(super) struct TextBuffer {
    start: *mut u8,
    size: usize,
    text_len: usize,
}

impl TextBuffer {
    /// # Safety
    /// `start` must be writable for `size` bytes while the result lives.
    pub unsafe fn new(start: *mut std::ffi::c_char, size: usize) -> Self {
        Self { start: start.cast(), size, text_len: 0 }
    }

    pub fn text_len(&self) -> usize {
        self.text_len
    }

    /// Terminates the string after `len` bytes, or as many as fit.
    pub fn terminate_at(&mut self, len: usize) {
        if self.size > 0 {
            // SAFETY: the index is within the buffer.
            unsafe { self.start.add(len.min(self.size - 1)).write(0) };
        }
    }
}

impl fmt::Write for TextBuffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let len = text.len().min(self.size.saturating_sub(self.text_len));
        if len > 0 {
            // SAFETY: the range is within the buffer.
            unsafe { ptr::copy_nonoverlapping(text.as_ptr(), self.start.add(self.text_len), len) };
        }
        self.text_len += text.len();
        Ok(())
    }
}

/// A C struct that starts with its size, and that the caller may know in a shorter or longer form.
///
/// # Safety
/// It must start with a `usize`, not end in padding, and be valid for any bits.
pub(super) unsafe trait Versioned: Copy {
    fn size_error(size: usize) -> Error;

    fn check_size(size: usize) -> Result<()> {
        let is_plausible = (MIN_STRUCT_SIZE..=MAX_STRUCT_SIZE).contains(&size)
            && size.is_multiple_of(align_of::<Self>());
        is_plausible.ok_or_else(|| Self::size_error(size))
    }

    /// Overwrites the fields that the caller's struct has.
    ///
    /// # Safety
    /// `given` must be valid for as many bytes as its first field says.
    #[inline]
    unsafe fn overlaid_with(mut self, given: *const Self) -> Result<Self> {
        // SAFETY: guaranteed by the caller, and by the implementation.
        unsafe {
            let size = given.cast::<usize>().read();
            if size == size_of::<Self>() {
                return Ok(given.read());
            }
            Self::check_size(size)?;
            let known = size.min(size_of::<Self>());
            let newer = std::slice::from_raw_parts(given.cast::<u8>().add(known), size - known);
            ensure!(
                newer.iter().all(|&byte| byte == 0),
                "size ({}) exceeds the size that this library knows ({}), and the extra fields are set",
                size,
                size_of::<Self>()
            );
            ptr::copy_nonoverlapping(given.cast::<u8>(), (&raw mut self).cast(), known);
        }
        Ok(self)
    }

    /// Fills the caller's struct, with zeros for any fields newer than this library. `self` must hold
    /// its own size.
    ///
    /// # Safety
    /// `out` must be null, or valid for writing `size` bytes.
    #[inline]
    unsafe fn fill(&self, out: *mut Self, size: usize) -> Result<()> {
        ensure!(!out.is_null(), "out is NULL");
        // SAFETY: guaranteed by the caller, and by the implementation.
        unsafe {
            if size == size_of::<Self>() {
                out.write(*self);
            } else {
                Self::check_size(size)?;
                let known = size.min(size_of::<Self>());
                ptr::copy_nonoverlapping(ptr::from_ref(self).cast::<u8>(), out.cast(), known);
                out.cast::<u8>().add(known).write_bytes(0, size - known);
                out.cast::<usize>().write(size);
            }
        }
        Ok(())
    }

    /// As [`Self::fill`], for a call that returns no status. An invalid size is stored too, so that the
    /// struct is rejected where it is used.
    ///
    /// # Safety
    /// As for [`Self::fill`].
    #[inline]
    unsafe fn initialize(&self, out: *mut Self, size: usize) -> Result<()> {
        // SAFETY: guaranteed by the caller, and by the implementation.
        unsafe {
            if size != size_of::<Self>() && size >= size_of::<usize>() {
                Out::optional(out.cast()).set(size);
            }
            self.fill(out, size)
        }
    }
}
