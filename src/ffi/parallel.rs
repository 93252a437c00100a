//! Fork-join and parallel loops.

use std::{ffi::c_void, ops::Range};

use super::{
    boundary::{borrow, catch_ffi_panic, null_error},
    config::bobbin_task_fn,
    pool::bobbin_pool,
    status::bobbin_status,
    submit::check_array,
};
use crate::{
    error::ensure, fork_join::join_raw, parallel_for::parallel_for, pool::hooks::UserData,
};

/// Calls `left_fn(left_arg)` and `right_fn(right_arg)` once each, possibly in parallel, and returns
/// after both have returned, so the arguments may be on the stack. It may be called from any thread,
/// and nests. Like `bobbin_parallel_for`, it uses only idle workers, ignores the rejection policy and
/// the task hooks, and shares the caller's interrupt state and floating-point mode. Returns
/// `BOBBIN_ERR_FAILED` if either side called `bobbin_task_fail`, or else `BOBBIN_ERR_INTERRUPTED` if
/// either observed an interrupt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_join(
    pool: *mut bobbin_pool,
    left_fn: bobbin_task_fn,
    left_arg: *mut c_void,
    right_fn: bobbin_task_fn,
    right_arg: *mut c_void,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let pool = borrow(pool)?;
        let left_fn = left_fn.ok_or(null_error!("left_fn"))?;
        let right_fn = right_fn.ok_or(null_error!("right_fn"))?;
        join_raw(&pool, move || left_fn(left_arg), right_fn, right_arg)?.into_result()
    })
}

/// Calls `body` on chunks that together cover `[begin, end)` once, on this thread and on idle
/// workers; it ignores the rejection policy. Each chunk but the last has `grain` items; with 0,
/// chunks are sized by their run time. Never returns while a body runs. Bodies run in the caller's
/// floating-point mode, and are interrupted by `bobbin_pool_shutdown_now` on `pool` and by a cancel
/// or deadline of the calling task. If a body calls `bobbin_task_fail` or observes an interrupt, no
/// new chunk starts, and the loop returns that status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_parallel_for(
    pool: *mut bobbin_pool,
    begin: usize,
    end: usize,
    grain: usize,
    body: Option<unsafe extern "C-unwind" fn(arg: *mut c_void, begin: usize, end: usize)>,
    arg: *mut c_void,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let (pool, body, arg) = (borrow(pool)?, body.ok_or(null_error!("body"))?, &UserData(arg));
        let body = move |_, chunk: Range<usize>| body({ *arg }.0, chunk.start, chunk.end);
        parallel_for(&pool, begin..end, grain, usize::MAX, &body)?.into_result()
    })
}

/// As `bobbin_parallel_for`, and passes `body` a slot in `[0, slot_count)`. No two bodies run with
/// the same slot at once, so it both indexes scratch memory and caps the loop's concurrency.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_parallel_for_slots(
    pool: *mut bobbin_pool,
    begin: usize,
    end: usize,
    grain: usize,
    slot_count: i32,
    body: Option<
        unsafe extern "C-unwind" fn(arg: *mut c_void, slot: i32, begin: usize, end: usize),
    >,
    arg: *mut c_void,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let (pool, body, arg) = (borrow(pool)?, body.ok_or(null_error!("body"))?, &UserData(arg));
        ensure!(slot_count >= 1, "slot_count ({}) must be at least 1", slot_count);
        let body =
            move |slot, chunk: Range<usize>| body({ *arg }.0, slot as i32, chunk.start, chunk.end);
        parallel_for(&pool, begin..end, grain, slot_count as usize, &body)?.into_result()
    })
}

/// As `bobbin_parallel_for` over `[0, count)`, with a body that calls `fn(args[index])` for each
/// index of its chunk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bobbin_parallel_each(
    pool: *mut bobbin_pool,
    r#fn: bobbin_task_fn,
    args: *const *mut c_void,
    count: usize,
    grain: usize,
) -> bobbin_status {
    // SAFETY: the contract in `bobbin.h`.
    catch_ffi_panic(|| unsafe {
        let (pool, function) = (borrow(pool)?, r#fn.ok_or(null_error!("fn"))?);
        check_array(args, count)?;
        let args = &UserData(args.cast_mut().cast());
        let get_arg = move |index| { *args }.0.cast::<*mut c_void>().add(index).read();
        let body = |_, chunk: Range<usize>| chunk.for_each(|index| function(get_arg(index)));
        parallel_for(&pool, 0..count, grain, usize::MAX, &body)?.into_result()
    })
}
