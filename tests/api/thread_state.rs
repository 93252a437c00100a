//! The signal mask and the floating-point mode under which tasks run.

use std::{
    ffi::c_int,
    fs,
    os::unix::process::ExitStatusExt,
    sync::{Barrier, Mutex},
    thread,
};

use bobbin::{Builder, ErrorKind};

use crate::support::*;

const TO_NEAREST: c_int = 0;
#[cfg(target_arch = "x86_64")]
const TOWARD_ZERO: c_int = 0xC00;
#[cfg(target_arch = "aarch64")]
const TOWARD_ZERO: c_int = 0xC0_0000;

unsafe extern "C" {
    safe fn fegetround() -> c_int;
    safe fn fesetround(mode: c_int) -> c_int;
}

/// Calls `function` in rounding mode `mode`. Rust code must do no floating-point arithmetic there.
fn with_rounding_mode<T>(mode: c_int, function: impl FnOnce() -> T) -> T {
    assert_eq!(fesetround(mode), 0);
    let result = function();
    fesetround(TO_NEAREST);
    result
}

fn get_signal_bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

fn read_signal_mask() -> u64 {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
    u64::from_str_radix(mask, 16).unwrap()
}

fn read_task_signal_mask(builder: Builder) -> u64 {
    builder.build().unwrap().submit(read_signal_mask).unwrap().get().unwrap()
}

#[test]
fn default_task_mask_is_creator_mask_plus_sigpipe() {
    let _watchdog = start_watchdog();
    let expected = read_signal_mask() | get_signal_bit(libc::SIGPIPE);
    assert_eq!(read_task_signal_mask(create_single_worker_builder()), expected);
}

#[test]
fn inherit_signals_preserves_creator_mask() {
    let _watchdog = start_watchdog();
    let builder = create_single_worker_builder().inherit_signals();
    assert_eq!(read_task_signal_mask(builder), read_signal_mask());
}

#[test]
fn block_signals_blocks_all_but_fault_and_profiling_signals() {
    let _watchdog = start_watchdog();
    let mask = read_task_signal_mask(create_single_worker_builder().block_signals());
    let signals = [libc::SIGTERM, libc::SIGCHLD, libc::SIGSEGV, libc::SIGPROF];
    assert_eq!(
        signals.map(|signal| mask & get_signal_bit(signal) != 0),
        [true, true, false, false]
    );
}

#[test]
fn block_signals_with_inherit_signals_is_invalid() {
    let builder = create_single_worker_builder().block_signals().inherit_signals();
    assert_eq!(get_error_kind(builder.build()), Some(ErrorKind::Invalid));
}

#[test]
fn shell_started_by_task_receives_sigterm() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    // SAFETY: the argument is a C string.
    let future = pool.submit(|| unsafe { libc::system(c"kill -TERM $$".as_ptr()) });
    let status = std::process::ExitStatus::from_raw(future.unwrap().get().unwrap());
    assert_eq!(status.signal(), Some(libc::SIGTERM));
}

#[test]
fn worker_starts_in_rounding_mode_of_pool_creator() {
    let _watchdog = start_watchdog();
    for (creator_mode, submitter_mode) in [(TO_NEAREST, TOWARD_ZERO), (TOWARD_ZERO, TO_NEAREST)] {
        let pool = with_rounding_mode(creator_mode, || create_single_worker_builder().build());
        let pool = pool.unwrap();
        let future = with_rounding_mode(submitter_mode, || pool.submit(|| fegetround()));
        assert_eq!(future.unwrap().get(), Ok(creator_mode));
    }
}

#[test]
fn loop_uses_caller_rounding_mode_and_restores_worker_mode() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let (barrier, observed) = (Barrier::new(2), Mutex::new(Vec::new()));
    let record_mode = |_| {
        barrier.wait();
        observed.lock().unwrap().push((thread::current().id(), fegetround()));
    };
    with_rounding_mode(TOWARD_ZERO, || pool.parallel_for(0..2, 1, record_mode)).unwrap();
    let [first, second] = observed.into_inner().unwrap().try_into().unwrap();
    assert_ne!(first.0, second.0);
    assert_eq!([first.1, second.1], [TOWARD_ZERO; 2]);
    assert_eq!(pool.submit(|| fegetround()).unwrap().get(), Ok(TO_NEAREST));
}
