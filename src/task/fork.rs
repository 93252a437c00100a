//! A fork: borrowed work, on its creator's stack, that other threads may steal.

use std::{
    ffi::c_void,
    mem::MaybeUninit,
    ptr::NonNull,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use super::{
    context::Context,
    header::{TaskFn, TaskHeader},
};
use crate::{
    error::Ending,
    sys::{float_mode::FloatMode, sanitizer},
};

pub struct Fork<'a> {
    function: TaskFn,
    arg: *mut c_void,
    caller: Option<&'a TaskHeader>,
    float_mode: MaybeUninit<FloatMode>,
    /// One bit for each [`Ending`] of a stolen run. The deque orders the accesses.
    outcomes: AtomicU8,
}

impl<'a> Fork<'a> {
    /// Captures the interrupt source and floating-point mode of the calling thread.
    ///
    /// # Safety
    /// `function(arg)` must be sound to call on any thread, once for each time that the fork is
    /// pushed, for as long as the fork exists.
    #[inline]
    pub unsafe fn new_in(
        storage: &'a mut MaybeUninit<Self>,
        context: &'a Context,
        function: TaskFn,
        arg: *mut c_void,
    ) -> &'a Self {
        let fork = storage.write(Self {
            function,
            arg,
            caller: context.interrupt_source(),
            float_mode: MaybeUninit::uninit(),
            outcomes: AtomicU8::new(0),
        });
        // In place, because loading the mode so soon after it is stored stalls the processor.
        FloatMode::capture(&mut fork.float_mode);
        fork
    }

    /// Returns the address that a deque stores.
    #[inline]
    pub fn as_job(&self) -> NonNull<()> {
        NonNull::from(self).cast()
    }

    /// Runs the fork on the thread that has stolen it.
    ///
    /// # Safety
    /// Each call must correspond to one push.
    pub unsafe fn run_stolen(&self, context: &Context) {
        sanitizer::acquire(self);
        // SAFETY: guaranteed by the caller, and by that of `new_in`.
        let call = || unsafe { (self.function)(self.arg) };
        // SAFETY: `new_in` has initialized it.
        let float_mode = unsafe { self.float_mode.assume_init() };
        let run = || float_mode.scope(|| context.on_behalf_of(self.caller, call));
        self.record_outcome(context.isolate_outcome(run));
    }

    /// Must be a thief's last access, before it completes the job in the deque.
    pub fn record_outcome(&self, outcome: Ending) {
        if outcome != Ending::Completed {
            self.outcomes.fetch_or(1 << outcome as u8, Relaxed);
        }
        sanitizer::release(self);
    }

    /// Merges the outcomes of the stolen runs, which must have completed, into `context`.
    pub fn merge_outcomes(&self, context: &Context) {
        sanitizer::acquire(self);
        for outcome in [Ending::Interrupted, Ending::Failed] {
            if self.outcomes.load(Relaxed) & 1 << outcome as u8 != 0 {
                context.merge_outcome(outcome);
            }
        }
    }
}
