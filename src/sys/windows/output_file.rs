//! Creating a file with fallible allocation. `File::create` aborts if it cannot convert the path.

use std::{ffi::CStr, fs::File, io, os::windows::io::FromRawHandle, ptr};

use windows_sys::Win32::{
    Foundation::{GENERIC_WRITE, INVALID_HANDLE_VALUE},
    Storage::FileSystem::{CREATE_ALWAYS, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_SHARE_READ},
};

/// Creates or truncates the file at `path`, which is UTF-8, for writing.
pub fn create(path: &CStr) -> io::Result<File> {
    let path = path.to_str().map_err(|_| io::ErrorKind::InvalidData)?;
    let mut wide_path = Vec::new();
    wide_path.try_reserve_exact(path.len() + 1)?;
    path.encode_utf16().chain([0]).for_each(|unit| wide_path.push(unit));
    // SAFETY: the path is NUL-terminated, and nothing else owns the new handle.
    unsafe {
        let handle = CreateFileW(
            wide_path.as_ptr(),
            GENERIC_WRITE,
            FILE_SHARE_READ,
            ptr::null(),
            CREATE_ALWAYS,
            FILE_ATTRIBUTE_NORMAL,
            ptr::null_mut(),
        );
        if handle == INVALID_HANDLE_VALUE {
            return Err(io::Error::last_os_error());
        }
        Ok(File::from_raw_handle(handle))
    }
}
