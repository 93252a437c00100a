//! `join`: two calls that may run in parallel.

use std::{
    ffi::c_void,
    mem,
    panic::{self, AssertUnwindSafe},
    thread,
};

use crate::{
    error::{Ending, Error, Result},
    pool::{
        Pool,
        fork_scope::{ForkScope, run_nested, with_fork_scope},
    },
    task::{
        TaskFn,
        context::{self, Context},
        fork::Fork,
    },
};

/// Aborts the process if its frame is unwound while other threads may still borrow from it.
pub struct AbortOnUnwind;

impl AbortOnUnwind {
    #[inline]
    pub fn run<R>(work: impl FnOnce() -> R) -> R {
        let guard = Self;
        let result = work();
        mem::forget(guard);
        result
    }
}

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// Calls `left` on this thread, and `right(right_arg)` on whichever thread is free first. Returns
/// their merged outcome once both have returned.
///
/// # Safety
/// `right(right_arg)` must be sound to call once, on any thread, until this returns.
#[inline(always)]
pub unsafe fn join_raw(
    pool: &Pool,
    left: impl FnOnce(),
    right: TaskFn,
    right_arg: *mut c_void,
) -> Result<Ending> {
    // SAFETY: guaranteed by the caller; the context outlives this call.
    unsafe {
        let context = &*context::with_current(std::ptr::from_ref);
        let Some(scope) = ForkScope::find(context, pool) else {
            return join_outermost(pool, left, right, right_arg);
        };
        Ok(run_nested(
            context,
            #[inline(always)]
            || join_in_scope(pool, context, scope, left, right, right_arg),
        ))
    }
}

#[cold]
unsafe fn join_outermost(
    pool: &Pool,
    left: impl FnOnce(),
    right: TaskFn,
    right_arg: *mut c_void,
) -> Result<Ending> {
    // SAFETY: guaranteed by the caller of `join_raw`.
    with_fork_scope(pool, |context, scope| unsafe {
        join_in_scope(pool, context, scope, left, right, right_arg);
    })
}

#[inline(always)]
unsafe fn join_in_scope(
    pool: &Pool,
    context: &Context,
    scope: &ForkScope,
    left: impl FnOnce(),
    right: TaskFn,
    right_arg: *mut c_void,
) {
    let guard = AbortOnUnwind;
    // SAFETY: guaranteed by the caller of `join_raw`. The offer is joined before `fork` is dropped.
    unsafe {
        let mut storage = mem::MaybeUninit::uninit();
        let fork = Fork::new_in(&mut storage, context, right, right_arg);
        let is_offered = scope.push(pool, fork);
        left();
        if !is_offered || scope.join(pool, context, fork) {
            right(right_arg);
        }
    }
    mem::forget(guard);
}

/// A closure, and then its result.
struct Side<F, R> {
    closure: Option<F>,
    result: Option<thread::Result<R>>,
}

impl<F: FnOnce() -> R, R> Side<F, R> {
    #[inline]
    fn run(&mut self) {
        self.result =
            self.closure.take().map(|closure| panic::catch_unwind(AssertUnwindSafe(closure)));
    }

    #[inline]
    unsafe extern "C-unwind" fn run_raw(this: *mut c_void) {
        // SAFETY: `join` passes its side, which nothing else uses meanwhile.
        unsafe { &mut *this.cast::<Self>() }.run();
    }

    #[inline]
    fn into_value(self) -> Option<R> {
        self.result.map(|result| result.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }
}

/// As [`join_raw`], for closures. A panic resumes once both have returned.
#[inline]
pub fn join<A, B: Send, L: FnOnce() -> A, R: FnOnce() -> B + Send>(
    pool: &Pool,
    left: L,
    right: R,
) -> Result<(A, B)> {
    let mut left = Side { closure: Some(left), result: None };
    let mut right = Side { closure: Some(right), result: None };
    // SAFETY: the right side and its result are `Send`, and outlive the call.
    let outcome =
        unsafe { join_raw(pool, || left.run(), Side::<R, B>::run_raw, (&raw mut right).cast()) }?;
    let values = left.into_value().zip(right.into_value());
    outcome.into_result()?;
    // Only a forked child can be missing a side.
    values.ok_or(Error::FORKED)
}
