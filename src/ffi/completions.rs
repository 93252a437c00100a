//! Completion queues.

use std::{
    ffi::{c_int, c_void},
    ptr,
};

use super::{
    boundary::{
        Handle, Out, borrow, catch_ffi_panic, catch_ffi_panic_or, export, free, null_error,
        parse_enum, share,
    },
    status::bobbin_status,
};
use crate::{
    completion_queue::{CompletionQueue, Order},
    error::{Error, error},
    sys::{clock::Deadline, fork::ForkGeneration},
};

/// A completion queue returns its tasks in the order in which they finished.
pub const BOBBIN_ORDER_COMPLETION: i32 = 0;
/// A completion queue returns its tasks in the order in which they were submitted.
pub const BOBBIN_ORDER_SUBMIT: i32 = 1;
const ORDERS: [Order; 2] = [Order::Completion, Order::Submit];

/// A queue of finished tasks, from any pools.
pub struct bobbin_completions {
    _opaque: [u8; 0],
}

impl Handle for bobbin_completions {
    type Target = CompletionQueue;
    const NULL_ERROR: Error = error!(Invalid, "the completion queue is NULL");

    fn generation(queue: &CompletionQueue) -> ForkGeneration {
        queue.generation
    }
}

/// Creates an empty queue. Tasks report to it through `bobbin_task_options.completions`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_new(
    out: *mut *mut bobbin_completions,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { export(out, || CompletionQueue::new(None, Order::Completion)) })
}

/// Creates an empty queue that holds at most `capacity` tasks that are unfinished or unread;
/// `capacity` may be `BOBBIN_UNBOUNDED`. A further submit waits for a reader. If its
/// `admit_timeout_ns` is not 0, it returns `BOBBIN_ERR_FULL` after that time. `order` is a
/// `BOBBIN_ORDER_` value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_new_bounded(
    capacity: usize,
    order: i32,
    out: *mut *mut bobbin_completions,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        export(out, || {
            let capacity = Some(capacity).filter(|&capacity| capacity != usize::MAX);
            CompletionQueue::new(capacity, parse_enum!(order, ORDERS, "order", "BOBBIN_ORDER_")?)
        })
    })
}

/// Makes submits to the queue return `BOBBIN_ERR_SHUTDOWN`, including those that are waiting. Once
/// every task has been read, `bobbin_completions_next` returns that too, and the queue's file
/// descriptor stays readable, or its event signaled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_close(queue: *mut bobbin_completions) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe { share(queue) }?.close())
}

/// Removes the oldest entry. Stores the task's `arg`, which the caller now owns, its final status
/// in `ending`, and the value that it passed to `bobbin_task_fail` in `code`, which is optional. A
/// worker that waits with `BOBBIN_FOREVER` runs one of the queue's tasks itself only if no other
/// worker ever could.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_next(
    queue: *mut bobbin_completions,
    timeout_ns: i64,
    arg: *mut *mut c_void,
    ending: *mut bobbin_status,
    code: *mut i32,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let queue = share(queue)?;
        let (arg, ending) = (
            Out::required(arg, null_error!("arg"))?,
            Out::required(ending, null_error!("ending"))?,
        );
        let completion = queue.next(Deadline::after(timeout_ns))?;
        arg.set(ptr::with_exposed_provenance_mut(completion.token));
        ending.set(completion.ending.to_status());
        Out::optional(code).set(completion.code);
        Ok(())
    })
}

/// Stores a file descriptor for poll or epoll that is readable while the queue is not empty, or -1
/// after an error. The queue owns it: do not read or close it. On Windows it returns
/// `BOBBIN_ERR_INVALID`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_fd(
    queue: *mut bobbin_completions,
    fd: *mut c_int,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let fd = Out::required(fd, null_error!("fd"))?;
        fd.set(-1);
        let queue = borrow(queue)?;
        cfg_select! {
            unix => queue.get_raw_event().map(|value| fd.set(value)),
            _ => queue.generation.check().and(Err(error!(
                Invalid,
                "bobbin_completions_fd is not available on Windows; use bobbin_completions_get_handle"
            ))),
        }
    })
}

/// On Windows, stores the `HANDLE` of a manual-reset event that is signaled while the queue is not
/// empty, or NULL after an error. The queue owns it: do not set, reset or close it. On other systems
/// it returns `BOBBIN_ERR_INVALID`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_get_handle(
    queue: *mut bobbin_completions,
    handle: *mut *mut c_void,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let handle = Out::required(handle, null_error!("handle"))?;
        handle.set(ptr::null_mut());
        let queue = borrow(queue)?;
        cfg_select! {
            windows => queue.get_raw_event().map(|value| handle.set(value)),
            _ => queue.generation.check().and(Err(error!(
                Invalid,
                "bobbin_completions_get_handle is available only on Windows; use bobbin_completions_fd"
            ))),
        }
    })
}

/// Frees the queue and closes its file descriptor or event. Unread entries, and those of tasks that
/// finish later, are dropped; their `arg` is not freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_free(queue: *mut bobbin_completions) {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic_or((), || unsafe { free(queue, CompletionQueue::release) })
}

/// As `bobbin_completions_free`, and calls `free_arg` with the `arg` of each task that is unfinished
/// or unread, after they have all finished: on the thread that finishes the last one, or before this
/// returns. `free_arg` must return. After `BOBBIN_ERR_NO_MEMORY` the queue is freed without any call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_completions_free_with(
    queue: *mut bobbin_completions,
    free_arg: Option<unsafe extern "C" fn(arg: *mut c_void)>,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let (shared, free_arg) = (share(queue)?, free_arg.ok_or(null_error!("free_arg"))?);
        free(queue, |_| {})?;
        CompletionQueue::release_with(shared, move |token| {
            free_arg(ptr::with_exposed_provenance_mut(token));
        })
    })
}
