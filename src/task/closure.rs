//! Rust closures as tasks. Each catches its own panics, because a `catch_unwind` in the worker's
//! frames would turn `pthread_exit` in a C task into an abort.

use std::{
    ffi::c_void,
    mem,
    panic::{self, AssertUnwindSafe},
    ptr::NonNull,
};

use super::{
    context,
    entry::{Task, Vtable},
    header::{Callbacks, Origin, TaskHeader, TaskRef},
    listener::Subscriptions,
    options::Options,
};
use crate::error::{Ending, Result};

/// The failure code of a task that panicked.
pub const PANIC_CODE: i32 = -1;

/// Runs user code. Returns `None` if it panicked.
#[inline]
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Option<R> {
    // Dropping a panic's payload can panic too.
    let drop_payload =
        |payload| panic::catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(mem::forget);
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(drop_payload).ok()
}

/// Runs user code, and fails the current task if it panics.
#[inline]
pub fn run_or_fail(work: impl FnOnce()) {
    if catch_panic(work).is_none() {
        context::fail(PANIC_CODE);
    }
}

unsafe extern "C-unwind" fn run_closure<F: FnOnce()>(closure: *mut c_void) {
    // SAFETY: the task holds an `F`, and gives it up.
    run_or_fail(unsafe { closure.cast::<F>().read() });
}

unsafe extern "C-unwind" fn drop_value<T>(value: *mut c_void) {
    // SAFETY: the task holds a `T`, and gives it up.
    catch_panic(|| unsafe { value.cast::<T>().drop_in_place() });
}

/// Returns whether `closure` fits in a queue entry.
#[inline]
pub fn fits_inline<F>(_closure: &F, measures_latency: bool) -> bool {
    size_of::<F>() <= Task::max_inline_size(measures_latency)
        && align_of::<F>() <= align_of::<Task>()
}

/// Creates a task without a header. The closure is boxed unless it [`fits_inline`].
#[inline]
pub fn new_inline_task<F: FnOnce() + Send + 'static>(closure: F, measures_latency: bool) -> Task {
    #[inline]
    fn store<F: FnOnce() + Send + 'static>(closure: F) -> Task {
        let vtable = const { &Vtable { run: run_closure::<F>, drop: drop_value::<F> } };
        // SAFETY: the vtable is that of `F`.
        unsafe { Task::from_vtable(vtable, closure) }
    }
    if fits_inline(&closure, measures_latency) { store(closure) } else { store(Box::new(closure)) }
}

/// The payload of a Rust task that has a header.
pub trait Work: Send + 'static {
    /// Called once for each run. Must not panic.
    fn run(&mut self);

    fn done(&mut self, ending: Ending);
}

unsafe extern "C-unwind" fn run_work<W: Work>(work: *mut c_void) {
    // SAFETY: the task holds a `W`, which only its claimant uses.
    unsafe { &mut *work.cast::<W>() }.run();
}

unsafe extern "C-unwind" fn finish_work<W: Work>(work: *mut c_void, status: i32) {
    // SAFETY: as in `run_work`; this is the last call.
    unsafe {
        if let Some(ending) = Ending::from_status(status) {
            catch_panic(|| (*work.cast::<W>()).done(ending));
        }
        drop_value::<W>(work);
    }
}

/// Everything that a Rust task's header is made from, apart from its work.
pub struct TaskBuilder<'a> {
    pub origin: Origin<'a>,
    pub options: &'a Options,
    pub subscriptions: Subscriptions<'a>,
    /// If false, the work is neither told of its final status nor dropped, which is faster.
    pub needs_done: bool,
}

impl TaskBuilder<'_> {
    pub fn build(self, work: impl Work) -> Result<TaskRef> {
        self.build_with((), |_| work).map(|(task, _)| task)
    }

    /// Also stores `shared`, which is never dropped, and gives its address to `make_work` and to the
    /// caller.
    #[inline]
    pub(super) fn build_with<S, W: Work>(
        self,
        shared: S,
        make_work: impl FnOnce(NonNull<S>) -> W,
    ) -> Result<(TaskRef, NonNull<S>)> {
        let callbacks = Callbacks {
            function: run_work::<W>,
            done: self.needs_done.then_some(finish_work::<W>),
            done_arg: None,
            done_is_destructor: true,
        };
        let align = align_of::<(S, W)>();
        let size = size_of::<(S, W)>() + align.saturating_sub(align_of::<TaskHeader>());
        let mut shared_address = NonNull::dangling();
        let initialize = |payload: *mut c_void| {
            let parts = payload.map_addr(|start| start.next_multiple_of(align)).cast::<(S, W)>();
            // SAFETY: the payload is aligned as a header is, and `size` includes the padding.
            unsafe {
                shared_address = NonNull::new_unchecked(&raw mut (*parts).0);
                shared_address.write(shared);
                (&raw mut (*parts).1).write(make_work(shared_address));
                (&raw mut (*parts).1).cast()
            }
        };
        let Self { origin, options, subscriptions, .. } = self;
        // SAFETY: the callbacks are those of `W`, which is `Send` and borrows nothing.
        let task = unsafe {
            TaskHeader::allocate(origin, callbacks, options, subscriptions, size, initialize)
        }?;
        Ok((task, shared_address))
    }
}
