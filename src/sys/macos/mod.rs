//! The macOS back end, for macOS 14.4 and later.

pub mod futex;
pub mod scheduling;
pub mod thread;

pub(super) use super::no_sanitizer as sanitizer;
pub use super::unix::{
    cancellation, event_pipe as event_fd, exit_key, fork, memory, no_barrier as barrier,
    output_file, signals, try_join,
};
