//! Every call into the operating system.
//!
//! The public modules are portable. They call the *back end*, `os`, which is one directory per
//! operating system; `unix` holds what the POSIX ones share. Reading the clock, which a back end
//! needs, and starting and joining a thread, which need a back end, are in `clock/` and `thread/`.
//! A back end has these modules:
//!
//! | Module | Contents |
//! |---|---|
//! | `barrier` | `register`, `is_registration_cheap`, `fence_all_threads` |
//! | `cancellation` | `without_cancellation` |
//! | `event_fd` | `EventFd`, `RawEvent` |
//! | `exit_key` | `ExitKey`, `ExitHandler` |
//! | `fork` | `ForkGeneration` |
//! | `futex` | `wait`, `wake` |
//! | `memory` | `map`, `unmap`, `allocate`, `free` |
//! | `output_file` | `create` |
//! | `sanitizer` | `ANNOTATIONS` |
//! | `scheduling` | `Scheduling`, `MAX_CPU_COUNT`, `get_cpu_quota` |
//! | `signals` | `SignalMask`, `HAS_MASKS` |
//! | `thread` | `set_name`, `MAX_NAME_LEN`, `current_id`, `get_stack_bounds` |

#![cfg_attr(loom, allow(dead_code))]

pub mod barrier;
pub mod clock;
pub mod float_mode;
pub mod memory;
pub mod sanitizer;
pub mod thread;
pub mod thread_local;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(not(target_os = "linux"), bobbin_posix))]
mod no_sanitizer;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

cfg_select! {
    target_os = "linux" => { use linux as os; }
    target_os = "macos" => { use macos as os; }
    all(windows, target_arch = "x86_64") => { use windows as os; }
    _ => { compile_error!("bobbin has no back end for this target"); }
}

pub use os::{cancellation, event_fd, exit_key, fork, futex, output_file, scheduling, signals};

/// `ANNOTATIONS` holds `__tsan_acquire`, `__tsan_release` and `__lsan_do_leak_check`, if present.
type Annotation = Option<unsafe extern "C" fn(*const std::ffi::c_void)>;
