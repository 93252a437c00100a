//! The POSIX calls that the Unix back ends share.

pub mod cancellation;
#[cfg(any(target_os = "macos", bobbin_posix))]
pub mod event_pipe;
pub mod exit_key;
pub mod fork;
pub mod memory;
#[cfg(any(target_os = "macos", bobbin_posix))]
pub mod no_barrier;
pub mod output_file;
pub mod signals;
#[cfg(any(target_os = "macos", bobbin_posix))]
pub mod try_join;
