//! The Windows back end, for Windows 10 version 1803 and later on x86-64.

pub mod barrier;
pub mod cancellation;
pub mod event_fd;
pub mod exit_key;
pub mod fork;
pub mod futex;
#[cfg(target_env = "gnu")]
pub mod image_local;
pub mod loader;
pub mod memory;
pub mod output_file;
pub mod scheduling;
pub mod signals;
pub mod thread;

pub(super) use super::no_sanitizer as sanitizer;
