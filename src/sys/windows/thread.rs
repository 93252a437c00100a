//! The calling thread's name, identifier and stack.

use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetCurrentThreadId, GetCurrentThreadStackLimits, SetThreadDescription,
};

/// In bytes of UTF-8. The system's own limit is far higher.
pub const MAX_NAME_LEN: usize = 63;

/// `name` is padded with NULs. An invalid UTF-8 sequence becomes U+FFFD.
pub fn set_name(name: &[u8; MAX_NAME_LEN + 1]) {
    let units = name.utf8_chunks().flat_map(|chunk| {
        let replacement = chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER as u16);
        chunk.valid().encode_utf16().chain(replacement)
    });
    let mut wide_name = [0; MAX_NAME_LEN + 1];
    wide_name.iter_mut().zip(units).for_each(|(slot, unit)| *slot = unit);
    // SAFETY: no byte yields more than one unit, so the name still ends in a NUL.
    unsafe { SetThreadDescription(GetCurrentThread(), wide_name.as_ptr()) };
}

/// Returns the system's identifier for this thread, as debuggers show it.
pub fn current_id() -> u64 {
    // SAFETY: takes no argument.
    u64::from(unsafe { GetCurrentThreadId() })
}

/// Returns the range of addresses that is reserved for the stack of this thread's current fiber.
pub fn get_stack_bounds() -> (usize, usize) {
    let (mut start, mut end) = (0, 0);
    // SAFETY: both outputs are writable.
    unsafe { GetCurrentThreadStackLimits(&mut start, &mut end) };
    (start, end)
}
