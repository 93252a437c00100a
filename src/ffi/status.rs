//! Statuses, and the library's version.

use std::{
    ffi::{CStr, c_char},
    fmt::Write,
};

use super::boundary::{LastError, TextBuffer, catch_ffi_panic_or};
use crate::error::{Ending, ErrorKind};

/// `BOBBIN_OK`, or one of the negative `BOBBIN_ERR_` values. The numbers never change.
pub type bobbin_status = i32;

/// The call succeeded, or the task completed.
pub const BOBBIN_OK: bobbin_status = 0;
/// An argument or setting is NULL, is out of range, or conflicts with another.
pub const BOBBIN_ERR_INVALID: bobbin_status = -1;
/// The pool has no capacity for the task, or the buffer is too small for the text.
pub const BOBBIN_ERR_FULL: bobbin_status = -2;
/// The pool has been shut down.
pub const BOBBIN_ERR_SHUTDOWN: bobbin_status = -3;
/// The timeout elapsed.
pub const BOBBIN_ERR_TIMEOUT: bobbin_status = -4;
/// A required thread could not be started.
pub const BOBBIN_ERR_THREAD: bobbin_status = -5;
/// Only the calling thread could satisfy the wait, or the wait is at the nesting limit and no other
/// worker can make progress.
pub const BOBBIN_ERR_DEADLOCK: bobbin_status = -6;
/// The task has started or finished, so it cannot be cancelled.
pub const BOBBIN_ERR_STARTED: bobbin_status = -7;
/// Memory or file descriptors are exhausted.
pub const BOBBIN_ERR_NO_MEMORY: bobbin_status = -8;
/// The handle was inherited through fork.
pub const BOBBIN_ERR_FORKED: bobbin_status = -9;
/// An internal error in the library.
pub const BOBBIN_ERR_INTERNAL: bobbin_status = -10;
/// Final status: the task called `bobbin_task_fail`, or terminated its thread.
pub const BOBBIN_ERR_FAILED: bobbin_status = -11;
/// Final status: the task ran, and observed an interrupt.
pub const BOBBIN_ERR_INTERRUPTED: bobbin_status = -12;
/// Final status: the task was cancelled before it started.
pub const BOBBIN_ERR_CANCELLED: bobbin_status = -13;
/// Final status: a discard policy dropped the task, or no worker or memory was available for it.
pub const BOBBIN_ERR_DISCARDED: bobbin_status = -14;
/// Final status: the task's deadline passed before it started.
pub const BOBBIN_ERR_EXPIRED: bobbin_status = -15;

/// Indexed by the negated status.
const NAMES: [&CStr; 16] = [
    c"BOBBIN_OK",
    c"BOBBIN_ERR_INVALID",
    c"BOBBIN_ERR_FULL",
    c"BOBBIN_ERR_SHUTDOWN",
    c"BOBBIN_ERR_TIMEOUT",
    c"BOBBIN_ERR_THREAD",
    c"BOBBIN_ERR_DEADLOCK",
    c"BOBBIN_ERR_STARTED",
    c"BOBBIN_ERR_NO_MEMORY",
    c"BOBBIN_ERR_FORKED",
    c"BOBBIN_ERR_INTERNAL",
    c"BOBBIN_ERR_FAILED",
    c"BOBBIN_ERR_INTERRUPTED",
    c"BOBBIN_ERR_CANCELLED",
    c"BOBBIN_ERR_DISCARDED",
    c"BOBBIN_ERR_EXPIRED",
];

// The core produces these numbers, and cbindgen needs them as literals.
const _: () = {
    let statuses = [
        (ErrorKind::Ended(Ending::Completed), BOBBIN_OK),
        (ErrorKind::Invalid, BOBBIN_ERR_INVALID),
        (ErrorKind::Full, BOBBIN_ERR_FULL),
        (ErrorKind::Shutdown, BOBBIN_ERR_SHUTDOWN),
        (ErrorKind::Timeout, BOBBIN_ERR_TIMEOUT),
        (ErrorKind::Thread, BOBBIN_ERR_THREAD),
        (ErrorKind::Deadlock, BOBBIN_ERR_DEADLOCK),
        (ErrorKind::Started, BOBBIN_ERR_STARTED),
        (ErrorKind::NoMemory, BOBBIN_ERR_NO_MEMORY),
        (ErrorKind::Forked, BOBBIN_ERR_FORKED),
        (ErrorKind::Internal, BOBBIN_ERR_INTERNAL),
        (ErrorKind::Ended(Ending::Failed), BOBBIN_ERR_FAILED),
        (ErrorKind::Ended(Ending::Interrupted), BOBBIN_ERR_INTERRUPTED),
        (ErrorKind::Ended(Ending::Cancelled), BOBBIN_ERR_CANCELLED),
        (ErrorKind::Ended(Ending::Discarded), BOBBIN_ERR_DISCARDED),
        (ErrorKind::Ended(Ending::Expired), BOBBIN_ERR_EXPIRED),
    ];
    let mut remaining = statuses.as_slice();
    while let [(kind, status), rest @ ..] = remaining {
        assert!(kind.to_status() == *status);
        remaining = rest;
    }
};

/// Returns the name of `status`, such as "BOBBIN_ERR_FULL". It is a static string for any integer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_status_name(status: bobbin_status) -> *const c_char {
    catch_ffi_panic_or(c"".as_ptr(), || {
        let name = usize::try_from(-i64::from(status)).ok().and_then(|index| NAMES.get(index));
        Ok(name.unwrap_or(&c"unknown status").as_ptr())
    })
}

/// Returns the error message of this thread's last failing call, without parameter values. It is a
/// static string. A call that succeeds leaves it unchanged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_last_error() -> *const c_char {
    catch_ffi_panic_or(c"".as_ptr(), || Ok(LastError::get().error.summary().as_ptr()))
}

/// Writes the message of `bobbin_last_error` with the values of the parameters that it names. Like
/// snprintf, it truncates the text to fit in `size` bytes with its NUL, and returns the full length.
/// `buffer` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_format_last_error(buffer: *mut c_char, size: usize) -> usize {
    catch_ffi_panic_or(0, || {
        // SAFETY: the contract in `bobbin.h`.
        let mut text = unsafe { TextBuffer::new(buffer, if buffer.is_null() { 0 } else { size }) };
        let _ = write!(text, "{}", LastError::get());
        text.terminate_at(text.text_len());
        Ok(text.text_len())
    })
}

/// Returns the library's version as a static string, "major.minor.patch".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_version() -> *const c_char {
    catch_ffi_panic_or(c"".as_ptr(), || {
        Ok(concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast())
    })
}
