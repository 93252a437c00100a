//! A task as the queue stores it: 24 bytes of data, and a tag that says what they mean.

use std::{
    ffi::c_void,
    mem::{self, MaybeUninit},
    ptr,
};

use super::{
    header::{TaskFn, TaskHeader, TaskRef},
    listener::Event,
    state::Phase,
};
use crate::{
    collections::segmented_queue::{Entry, WORD_COUNT},
    sys::clock,
};

const WORD_SIZE: usize = size_of::<usize>();
const PAYLOAD_SIZE: usize = WORD_COUNT * WORD_SIZE;
const TIMESTAMP_OFFSET: usize = PAYLOAD_SIZE - size_of::<i64>();

// The tag is an address with these bits above it. Code and static data are below bit 56 on every
// target; only heap and stack pointers, which go in the words, may carry hardware tags.
const ADDRESS_MASK: u64 = (1 << 56) - 1;
const KIND_MASK: u64 = 3 << 56;
/// The address is the function, and the first word is its argument.
const POINTER: u64 = 0;
/// The address is the function, and its argument points to the words.
const BYTES: u64 = 1 << 56;
/// The address is a [`Vtable`], and the words are a closure.
const CLOSURE: u64 = 2 << 56;
/// The first word is a [`TaskRef`].
const HEADER: u64 = 3 << 56;
/// The last 8 bytes are the time of the submit.
const HAS_TIMESTAMP: u64 = 1 << 58;
const OVERLAPS_TIMESTAMP: u64 = 1 << 59;

/// Each function consumes the closure.
pub struct Vtable {
    pub run: TaskFn,
    pub drop: TaskFn,
}

/// A task that has not been claimed.
///
/// It has no destructor, since it lives in frames that `pthread_exit` unwinds. Each one must be
/// queued, claimed or withdrawn.
#[must_use]
pub struct Task(Entry);

// SAFETY: each constructor requires work that can be sent to another thread.
unsafe impl Send for Task {}

impl Task {
    /// Returns the largest argument that needs no header. A timestamp takes 8 bytes.
    #[inline]
    pub const fn max_inline_size(measures_latency: bool) -> usize {
        if measures_latency { TIMESTAMP_OFFSET } else { PAYLOAD_SIZE }
    }

    /// # Safety
    /// `function(arg)` must be sound to call once, on any thread, until the task finishes.
    #[inline]
    pub unsafe fn from_pointer(function: TaskFn, arg: *mut c_void) -> Self {
        Self::new(POINTER, function as *const (), arg.cast())
    }

    /// Creates a task that calls `function` with its own copy of `bytes`, at most 24.
    ///
    /// # Safety
    /// As for [`Task::from_pointer`].
    #[inline]
    pub unsafe fn from_bytes(function: TaskFn, bytes: &[MaybeUninit<u8>]) -> Self {
        Self::with_payload(BYTES, function as *const (), bytes.len(), |payload| {
            // Whole words become plain moves, which are much faster than a `memcpy` call.
            let (words, rest) = bytes.as_chunks::<WORD_SIZE>();
            let payload = payload.cast::<[MaybeUninit<u8>; WORD_SIZE]>();
            // SAFETY: `with_payload` has checked that the bytes fit.
            unsafe {
                for (index, word) in words.iter().enumerate().take(WORD_COUNT) {
                    payload.add(index).write(*word);
                }
                if !rest.is_empty() {
                    let end = payload.add(words.len()).cast();
                    ptr::copy_nonoverlapping(rest.as_ptr(), end, rest.len());
                }
            }
        })
    }

    /// # Safety
    /// The functions of `vtable` must be sound to call with a pointer to `closure`, on any thread.
    #[inline]
    pub(super) unsafe fn from_vtable<F>(vtable: &'static Vtable, closure: F) -> Self {
        assert!(align_of::<F>() <= align_of::<Self>());
        Self::with_payload(CLOSURE, ptr::from_ref(vtable).cast(), size_of::<F>(), |payload| {
            // SAFETY: the payload is large enough, and aligned as `Self` is.
            unsafe { payload.cast::<F>().write(closure) }
        })
    }

    #[inline]
    fn with_payload(
        kind: u64,
        address: *const (),
        size: usize,
        write: impl FnOnce(*mut ()),
    ) -> Self {
        assert!(size <= PAYLOAD_SIZE);
        let flags = kind | if size > TIMESTAMP_OFFSET { OVERLAPS_TIMESTAMP } else { 0 };
        let mut task = Self::new(flags, address, ptr::null_mut());
        let words = (&raw mut task.0.words).cast::<MaybeUninit<*mut ()>>();
        write(words.cast());
        // A struct's padding is undefined, but the queue reads whole words. As far as the compiler
        // knows, the empty assembly gives every byte a value.
        for index in 0..WORD_COUNT {
            // SAFETY: the word is in the payload, and the assembly does nothing.
            unsafe {
                std::arch::asm!(
                    "/* {} */",
                    inout(reg) * words.add(index),
                    options(nomem, nostack, preserves_flags)
                );
            }
        }
        task
    }

    #[inline]
    fn new(flags: u64, address: *const (), first_word: *mut ()) -> Self {
        let tag = flags | address.expose_provenance() as u64 & ADDRESS_MASK;
        let mut words = [ptr::null_mut(); WORD_COUNT];
        words[0] = first_word;
        Self(Entry { tag, words })
    }

    #[inline]
    pub fn into_entry(self) -> Entry {
        self.0
    }

    /// # Safety
    /// `entry` must come from [`Task::into_entry`], and only one task made from it may be consumed.
    #[inline]
    pub unsafe fn from_entry(entry: Entry) -> Self {
        Self(entry)
    }

    /// Starts to fetch the header of `entry`, which may be stale, if it has one.
    #[inline]
    pub fn prefetch_header(entry: &Entry) {
        if entry.tag & KIND_MASK == HEADER {
            TaskHeader::prefetch(entry.words[0].cast());
        }
    }

    #[inline]
    pub fn header(&self) -> Option<&TaskHeader> {
        // SAFETY: the task holds a reference to its header.
        (self.0.tag & KIND_MASK == HEADER).then(|| unsafe { &*self.0.words[0].cast() })
    }

    /// Records the start of the queue wait, in a task without a header that has space for it.
    #[inline(always)]
    pub fn record_submit_time(&mut self) {
        if self.header().is_none() && self.0.tag & OVERLAPS_TIMESTAMP == 0 {
            self.0.tag |= HAS_TIMESTAMP;
            // SAFETY: the payload ends with these 8 bytes, and is aligned to 16.
            unsafe {
                (&raw mut self.0.words).byte_add(TIMESTAMP_OFFSET).cast::<i64>().write(clock::now())
            };
        }
    }

    /// Returns when the queue wait started, if that was recorded.
    pub(super) fn submit_time(&self) -> Option<i64> {
        // SAFETY: as in `record_submit_time`.
        let read =
            || unsafe { (&raw const self.0.words).byte_add(TIMESTAMP_OFFSET).cast::<i64>().read() };
        let timestamp = (self.0.tag & HAS_TIMESTAMP != 0).then(read);
        self.header().map_or(timestamp, |header| header.due().map(|due| due.0))
    }

    /// Returns the task's function and argument. The argument may point into `self`.
    #[inline]
    pub fn function_and_arg(&mut self) -> (TaskFn, *mut c_void) {
        if let Some(header) = self.header() {
            return (header.function(), header.arg());
        }
        let arg = match self.0.tag & KIND_MASK {
            POINTER => self.0.words[0].cast(),
            _ => (&raw mut self.0.words).cast(),
        };
        // SAFETY: the remaining kinds store a function's address.
        let function = || unsafe { mem::transmute::<*const (), TaskFn>(self.address()) };
        (self.vtable().map_or_else(function, |vtable| vtable.run), arg)
    }

    #[inline]
    fn address(&self) -> *const () {
        ptr::with_exposed_provenance((self.0.tag & ADDRESS_MASK) as usize)
    }

    #[inline]
    pub(super) fn vtable(&self) -> Option<&'static Vtable> {
        // SAFETY: this kind stores the address of a static vtable.
        (self.0.tag & KIND_MASK == CLOSURE).then(|| unsafe { &*self.address().cast() })
    }

    /// See [`TaskHeader::accept`].
    #[inline]
    pub fn accept(&self, phase: Phase) -> Option<TaskRef> {
        self.header()?.accept(phase)
    }

    /// Returns whether this is the queue entry of a task that was claimed through its header.
    pub fn is_tombstone(&self) -> bool {
        self.header().is_some_and(|header| header.state.phase() != Phase::Queued)
    }

    /// Disposes of a task whose submit failed, without calling any user callback.
    pub fn withdraw(mut self) {
        let (_, arg) = self.function_and_arg();
        if let Some(header) = self.header() {
            header.notify_own(Event::Withdrawn);
            // SAFETY: the task was never accepted, so this thread owns it.
            unsafe { header.call_done(None) };
        } else if let Some(vtable) = self.vtable() {
            // SAFETY: the closure has not been consumed.
            unsafe { (vtable.drop)(arg) };
        }
        self.release();
    }

    /// Drops the task's reference to its header, if it has one.
    #[inline]
    pub fn release(self) {
        drop(self.into_header());
    }

    #[inline]
    pub fn into_header(self) -> Option<TaskRef> {
        // SAFETY: this is the reference that `from` took.
        self.header().is_some().then(|| unsafe { TaskRef::from_raw(self.0.words[0].cast()) })
    }
}

impl From<TaskRef> for Task {
    #[inline]
    fn from(task: TaskRef) -> Self {
        Self::new(HEADER, ptr::null(), task.into_raw().cast())
    }
}
