//! Groups of tasks.

use super::{
    boundary::{Handle, catch_ffi_panic, catch_ffi_panic_or, export, free, parse_bool, share},
    status::bobbin_status,
};
use crate::{
    error::{Error, error},
    group::Group,
    sys::{clock::Deadline, fork::ForkGeneration},
};

/// A set of tasks, of any pools, to wait for or cancel together. It may be freed before they
/// finish.
pub struct bobbin_group {
    _opaque: [u8; 0],
}

impl Handle for bobbin_group {
    type Target = Group;
    const NULL_ERROR: Error = error!(Invalid, "group is NULL");

    fn generation(group: &Group) -> ForkGeneration {
        group.generation
    }
}

/// Creates an empty group. Tasks are added to it through `bobbin_task_options.group`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_group_new(out: *mut *mut bobbin_group) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { export(out, Group::new) })
}

/// Waits for every member, including those added meanwhile. Returns the first final status that was
/// not `BOBBIN_OK`, but prefers a failure, discard or expiry to a cancellation or interrupt. The
/// group is then ready for reuse. A worker runs the members that are queued in its own pool, as
/// `bobbin_future_wait` describes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_group_wait(
    group: *mut bobbin_group,
    timeout_ns: i64,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(group) }?.wait(Deadline::after(timeout_ns))?.into_result())
}

/// As `bobbin_future_cancel` for each member. Members added before the next completed wait are
/// accepted, and finish with `BOBBIN_ERR_CANCELLED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_group_cancel(
    group: *mut bobbin_group,
    interrupt: i32,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(group) }?.cancel(parse_bool!(interrupt, "interrupt")?))
}

/// Frees the handle. It neither waits for the members nor cancels them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_group_free(group: *mut bobbin_group) {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or((), || unsafe { free(group, Group::close) })
}
