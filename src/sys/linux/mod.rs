//! The Linux back end, for glibc and musl.
//!
//! With `--cfg bobbin_posix` it uses the same plain POSIX code as macOS, so that the tests run it.

#[cfg(not(bobbin_posix))]
pub mod barrier;
mod cgroup;
#[cfg(not(bobbin_posix))]
pub mod event_fd;
mod file;
pub mod futex;
#[cfg(not(bobbin_posix))]
pub mod sanitizer;
pub mod scheduling;
pub mod thread;
#[cfg(not(bobbin_posix))]
pub mod try_join;

#[cfg(bobbin_posix)]
pub(super) use super::no_sanitizer as sanitizer;
pub use super::unix::{cancellation, exit_key, fork, memory, output_file, signals};
#[cfg(bobbin_posix)]
pub use super::unix::{event_pipe as event_fd, no_barrier as barrier, try_join};
