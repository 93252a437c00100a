//! A Rust task's return value, stored in the task's allocation.
//!
//! Freeing a task runs no user code, so a value that is never taken is dropped by whichever of the
//! writer and the reader is dropped last.

use std::{cell::UnsafeCell, mem, ptr::NonNull};

use super::{
    closure::{TaskBuilder, Work},
    header::{TaskHeader, TaskRef},
};
use crate::{
    error::{Ending, Result},
    sync::{AtomicBool, Ordering::AcqRel},
};

struct Slot<T> {
    has_one_owner: AtomicBool,
    value: UnsafeCell<Option<T>>,
}

/// One of the two owners of a slot. Each is dropped while the task is still allocated.
struct SlotOwner<T>(NonNull<Slot<T>>);

// SAFETY: the value moves from one thread to another, and is never used by two at once.
unsafe impl<T: Send> Send for SlotOwner<T> {}
// SAFETY: a shared reference gives access to the value only if that is `Sync`.
unsafe impl<T: Send> Sync for SlotOwner<T> {}

impl<T> SlotOwner<T> {
    /// # Safety
    /// The other owner must not be using the value.
    unsafe fn replace(&mut self, value: Option<T>) -> Option<T> {
        // SAFETY: guaranteed by the caller, and the task is allocated.
        unsafe { self.0.as_ref().value.get().replace(value) }
    }
}

impl<T> Drop for SlotOwner<T> {
    fn drop(&mut self) {
        // SAFETY: the task is allocated, and after the other owner's swap the value is ours alone.
        unsafe {
            if mem::needs_drop::<T>() && self.0.as_ref().has_one_owner.swap(true, AcqRel) {
                self.replace(None);
            }
        }
    }
}

/// The task's side of the slot.
pub struct Writer<T>(SlotOwner<T>);

impl<T> Writer<T> {
    pub fn set(&mut self, value: T) {
        // SAFETY: the reader waits until the task has finished or this writer has been dropped.
        unsafe { self.0.replace(Some(value)) };
    }
}

/// The future's side of the slot. Its fields drop in order.
pub struct Reader<T> {
    owner: SlotOwner<T>,
    task: TaskRef,
}

impl<T> Reader<T> {
    /// Creates a task for the work that `make_work` returns, and the reader of its value.
    ///
    /// # Safety
    /// The writer must not outlive the task's allocation, as it cannot inside that work.
    #[inline]
    pub unsafe fn with_task<W: Work>(
        builder: TaskBuilder,
        make_work: impl FnOnce(Writer<T>) -> W,
    ) -> Result<(TaskRef, Self)> {
        let slot = Slot { has_one_owner: AtomicBool::new(false), value: UnsafeCell::new(None) };
        let (mut task, slot) =
            builder.build_with(slot, |slot| make_work(Writer(SlotOwner(slot))))?;
        Ok((task.clone_unshared(), Self { owner: SlotOwner(slot), task }))
    }

    pub fn task(&self) -> &TaskHeader {
        &self.task
    }

    /// As [`Self::take`], by reference.
    pub fn get(&self) -> Option<&T>
    where
        T: Sync,
    {
        self.task.state.ending()?;
        // SAFETY: as in `take`, and the value stays in the slot while this reader exists.
        unsafe { &*self.owner.0.as_ref().value.get() }.as_ref()
    }

    /// Returns the value, if the task has finished and set one.
    pub fn take(mut self) -> Option<T> {
        self.task.state.ending()?;
        // SAFETY: the task has finished, so the writer no longer uses the value.
        unsafe { self.owner.replace(None) }
    }
}

/// A promise's side of the slot. Its fields drop in order.
pub struct PromiseWriter<T> {
    writer: Writer<T>,
    task: TaskRef,
}

/// The work of a promise.
struct NoWork;

impl Work for NoWork {
    fn run(&mut self) {}

    fn done(&mut self, _ending: Ending) {}
}

impl<T> PromiseWriter<T> {
    /// Creates a task that is never run, with the writer and the reader of its value.
    pub fn new(builder: TaskBuilder) -> Result<(Self, Reader<T>)> {
        let mut writer = None;
        // SAFETY: the writer is instead kept beside a reference to the task.
        let (task, reader) = unsafe {
            Reader::with_task(builder, |new_writer| {
                writer = Some(new_writer);
                NoWork
            })
        }?;
        Ok((Self { writer: writer.expect("a task that was created has its work"), task }, reader))
    }

    /// The writer may be used only while its caller has claimed the task.
    pub fn split(&mut self) -> (&TaskHeader, &mut Writer<T>) {
        (&self.task, &mut self.writer)
    }
}
