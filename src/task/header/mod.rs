//! The heap allocation of a task that can be awaited, cancelled or timed:
//!
//! ```text
//! | TaskHeader | listener nodes (0 to 3) | Trailer | Prerequisites | copied argument or closure |
//! ```
//!
//! Only the header is always present.

pub mod listener;
pub mod prerequisites;

use std::{
    ffi::c_void,
    mem::{ManuallyDrop, MaybeUninit},
    num::NonZeroUsize,
    ops::Deref,
    ptr::{self, NonNull},
};

use self::{
    listener::{Event, Followers, LateListeners, Link, Node, Subscription, Subscriptions},
    prerequisites::Prerequisites,
};
use super::{
    label::Label,
    options::{Options, Priority},
    state::{Phase, Snapshot, TaskState},
};
use crate::{
    collections::timer_queue::Indexed,
    error::{Ending, Result, error},
    slab::{self, SlabAllocator, SlabOffset},
    sync::{AtomicI32, AtomicI64, AtomicU32, Ordering::*, Spin, inject_delay},
    sys::{
        clock::{self, Deadline, FOREVER},
        fork::ForkGeneration,
        memory, sanitizer,
    },
};

/// May unwind, which is how `pthread_exit` leaves it.
pub type TaskFn = unsafe extern "C-unwind" fn(*mut c_void);
pub type DoneFn = unsafe extern "C-unwind" fn(*mut c_void, i32);

pub const MAX_COPY_SIZE: usize = 64 << 10;

/// The status that [`Callbacks::done_is_destructor`] asks for when a submit fails.
const WITHDRAWN: i32 = 1;

/// The address of a pool, which this layer only stores and compares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PoolId(pub *const ());

impl PoolId {
    /// That of a promise.
    pub const NONE: Self = Self(ptr::null());
}

/// What a new task takes from its pool.
pub struct Origin<'a> {
    pub pool: PoolId,
    /// `None` for `malloc`.
    pub allocator: Option<&'a SlabAllocator>,
    pub generation: ForkGeneration,
    pub spin: Spin,
    pub measures_latency: bool,
}

#[derive(Clone, Copy)]
pub struct Callbacks {
    pub function: TaskFn,
    /// Receives [`Ending::to_status`].
    pub done: Option<DoneFn>,
    /// What `done` receives instead of the task's argument.
    pub done_arg: Option<NonNull<c_void>>,
    /// `done` drops a Rust closure, so it is also called, with no valid status, if the submit fails.
    pub done_is_destructor: bool,
}

impl Callbacks {
    pub fn new(function: TaskFn) -> Self {
        Self { function, done: None, done_arg: None, done_is_destructor: false }
    }
}

/// One cache line.
#[repr(C, align(16))]
pub struct TaskHeader {
    pub state: TaskState,
    reference_count: AtomicU32,
    failure_code: AtomicI32,
    /// The task's index in a timer queue. It is in at most one at a time.
    timer_index: std::sync::atomic::AtomicU32,
    function: TaskFn,
    arg: *mut c_void,
    done: Option<DoneFn>,
    /// Alive until the task has finished, since a pool keeps itself alive until it terminates.
    pool: PoolId,
    late_listeners: LateListeners,
    pub generation: ForkGeneration,
    slab_offset: SlabOffset,
    packed_spin: i16,
    pub priority: Priority,
    flags: u8,
}

const NODE_COUNT_MASK: u8 = 0b11;
const HAS_TRAILER: u8 = 1 << 2;
const DONE_IS_DESTRUCTOR: u8 = 1 << 3;
const FIXED_DELAY: u8 = 1 << 4;
const HAS_PREREQUISITES: u8 = 1 << 5;
const RUN_AFTER_FAILURE: u8 = 1 << 6;
/// The last node is that of a strand.
const IS_IN_STRAND: u8 = 1 << 7;

const _: () = assert!(size_of::<TaskHeader>() <= 64 || cfg!(loom));

/// The fields that most tasks do not need.
#[repr(C, align(16))]
struct Trailer {
    done_arg: Option<NonNull<c_void>>,
    label: Label,
    /// When the current run became due; 0 if nothing needs it.
    due_ns: AtomicI64,
    deadline_ns: i64,
    period_ns: i64,
    /// Recorded if the pool times its tasks.
    creation_time: i64,
}

/// Identifies a task within a trace. An address can be reused, but only by a task that is created
/// later, and so has another creation time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId(NonZeroUsize, i64);

// SAFETY: the fields are atomic or constant, and the constructors require callbacks that any thread
// may call.
unsafe impl Sync for TaskHeader {}

impl TaskHeader {
    /// Creates a task whose argument is a copy of `bytes`.
    ///
    /// # Safety
    /// As for [`Self::allocate`].
    #[inline]
    pub unsafe fn from_bytes(
        origin: Origin,
        callbacks: Callbacks,
        bytes: &[MaybeUninit<u8>],
        options: &Options,
        subscriptions: Subscriptions,
    ) -> Result<TaskRef> {
        // SAFETY: guaranteed by the caller; the payload is new, and as long as `bytes`.
        unsafe {
            Self::allocate(origin, callbacks, options, subscriptions, bytes.len(), |payload| {
                ptr::copy_nonoverlapping(bytes.as_ptr(), payload.cast(), bytes.len());
                payload
            })
        }
    }

    /// Creates a task. `initialize` receives `payload_size` bytes, aligned as `malloc` aligns, and
    /// returns the task's argument. It is not called if this fails.
    ///
    /// # Safety
    /// The callbacks must be sound to call with that argument, on any thread, until the task finishes.
    #[inline(always)]
    pub unsafe fn allocate(
        origin: Origin,
        callbacks: Callbacks,
        options: &Options,
        subscriptions: Subscriptions,
        payload_size: usize,
        initialize: impl FnOnce(*mut c_void) -> *mut c_void,
    ) -> Result<TaskRef> {
        origin.generation.check()?;
        let node_count = subscriptions.iter().filter(|slot| slot.is_some()).count();
        let has_trailer =
            options.needs_trailer() || callbacks.done_arg.is_some() || origin.measures_latency;
        let trailer_offset = size_of::<Self>() + node_count * size_of::<Node>();
        let trailer_end = trailer_offset + if has_trailer { size_of::<Trailer>() } else { 0 };
        let payload_offset = match options.has_prerequisites() {
            true => trailer_end + Prerequisites::size_with_edges(options.dependency_count),
            false => trailer_end,
        };
        let size = payload_offset + payload_size;
        let block = match origin.allocator {
            Some(allocator) => allocator.allocate(size),
            None => SlabAllocator::allocate_unpooled(size),
        };
        let Some((block, slab_offset)) = block else {
            return Err(error!(NoMemory, "out of memory for a task of this size ({})", size));
        };
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let header = block.cast::<Self>();
        // For `as_ptr`, since a reference to the header covers only the start of the block.
        header.as_ptr().expose_provenance();
        // SAFETY: the block is new, aligned, and large enough for each part.
        unsafe {
            header.write(Self {
                state: TaskState::default(),
                reference_count: AtomicU32::new(1),
                failure_code: AtomicI32::new(0),
                timer_index: 0.into(),
                function: callbacks.function,
                arg: ptr::null_mut(),
                done: callbacks.done,
                pool: origin.pool,
                late_listeners: LateListeners::default(),
                generation: origin.generation,
                slab_offset,
                packed_spin: origin.spin.pack(),
                priority: options.priority,
                flags: flag(has_trailer, HAS_TRAILER)
                    | flag(callbacks.done_is_destructor, DONE_IS_DESTRUCTOR)
                    | flag(options.fixed_delay, FIXED_DELAY),
            });
            let task = TaskRef(header);
            if node_count > 0 {
                Self::write_nodes(header, &subscriptions, options)?;
            }
            if has_trailer {
                // A delayed task gets its due time when it is scheduled.
                let is_due = options.delay_ns <= 0;
                let needs_time = origin.measures_latency || is_due && options.needs_timer();
                let now = if needs_time { clock::now() } else { 0 };
                block.add(trailer_offset).cast().write(Trailer {
                    done_arg: callbacks.done_arg,
                    label: options.label,
                    due_ns: AtomicI64::new(if is_due { now } else { 0 }),
                    deadline_ns: options.deadline_ns.max(0),
                    period_ns: options.period_ns,
                    creation_time: now,
                });
            }
            if options.has_prerequisites() {
                block.add(trailer_end).cast().write(Prerequisites::new(options.dependency_count));
                (*header.as_ptr()).flags |= HAS_PREREQUISITES
                    | flag(options.run_after_failure, RUN_AFTER_FAILURE)
                    | flag(options.is_in_strand, IS_IN_STRAND);
            }
            (*header.as_ptr()).arg = initialize(block.add(payload_offset).as_ptr().cast());
            Ok(task)
        }
    }

    /// # Safety
    /// `header` must be new, and be followed by space for the nodes.
    #[inline(never)]
    unsafe fn write_nodes(
        header: NonNull<Self>,
        subscriptions: &Subscriptions,
        options: &Options,
    ) -> Result<()> {
        for subscription in subscriptions.iter().flatten() {
            // SAFETY: guaranteed by the caller.
            unsafe {
                let (task, node) = (header.as_ref(), subscription.into_node());
                node.listener
                    .reserve(task, options)
                    .inspect_err(|_| task.notify_own(Event::Withdrawn))?;
                header.add(1).cast::<Node>().add(task.nodes().len()).write(node);
                (*header.as_ptr()).flags += 1;
            }
        }
        Ok(())
    }

    /// Returns a pointer that is valid for the whole allocation.
    #[inline]
    fn as_ptr(&self) -> *mut Self {
        ptr::with_exposed_provenance_mut(ptr::from_ref(self).addr())
    }

    #[inline]
    fn nodes(&self) -> &[Node] {
        let count = usize::from(self.flags & NODE_COUNT_MASK);
        // SAFETY: `allocate` wrote that many nodes after the header.
        unsafe { std::slice::from_raw_parts(self.as_ptr().add(1).cast(), count) }
    }

    #[inline]
    fn trailer(&self) -> Option<&Trailer> {
        let offset = size_of::<Self>() + size_of_val(self.nodes());
        // SAFETY: the flag says that `allocate` wrote a trailer after the nodes.
        (self.flags & HAS_TRAILER != 0).then(|| unsafe { &*self.as_ptr().byte_add(offset).cast() })
    }

    #[inline]
    pub fn prerequisites(&self) -> Option<&Prerequisites> {
        let trailer_size = if self.flags & HAS_TRAILER != 0 { size_of::<Trailer>() } else { 0 };
        let offset = size_of::<Self>() + size_of_val(self.nodes()) + trailer_size;
        // SAFETY: the flag says that `allocate` wrote them there.
        (self.flags & HAS_PREREQUISITES != 0)
            .then(|| unsafe { &*self.as_ptr().byte_add(offset).cast() })
    }

    /// Returns whether every dependency has finished.
    #[inline]
    pub fn is_resolved(&self) -> bool {
        self.prerequisites().is_none_or(Prerequisites::is_resolved)
    }

    /// Returns whether a dependency that finishes with `ending` cancels this task.
    #[inline]
    pub fn is_cancelled_by(&self, ending: Ending) -> bool {
        ending != Ending::Completed && self.flags & RUN_AFTER_FAILURE == 0
    }

    /// Returns the address of the listener that is the task's strand.
    #[inline]
    pub fn strand(&self) -> Option<NonNull<()>> {
        let node = (self.flags & IS_IN_STRAND != 0).then(|| self.nodes().last())??;
        Some(NonNull::from(&*node.listener).cast())
    }

    /// Returns whether anything must be notified after the final status has been published.
    #[inline]
    pub fn has_followers(&self, state: Snapshot) -> bool {
        state.has_late_listeners() | (self.flags & IS_IN_STRAND != 0)
    }

    /// Starts to fetch the first two cache lines of a task for writing. Any address is allowed.
    #[inline]
    pub fn prefetch(header: *const Self) {
        memory::prefetch_for_write(header);
        memory::prefetch_for_write(header.wrapping_add(1));
    }

    #[inline]
    pub fn to_ref(&self) -> TaskRef {
        self.reference_count.fetch_add(1, Relaxed);
        // SAFETY: the reference has just been counted.
        unsafe { TaskRef::from_raw(self.as_ptr()) }
    }

    /// Returns a view of this task as a [`TaskRef`], without counting a reference.
    #[inline]
    pub fn as_task_ref(&self) -> impl Deref<Target = TaskRef> {
        // SAFETY: the result is never dropped, and borrows `self`.
        ManuallyDrop::new(unsafe { TaskRef::from_raw(self.as_ptr()) })
    }

    #[inline]
    pub fn pool(&self) -> PoolId {
        self.pool
    }

    #[inline]
    pub fn function(&self) -> TaskFn {
        self.function
    }

    #[inline]
    pub fn arg(&self) -> *mut c_void {
        self.arg
    }

    /// Returns how long this task's waiters may spin.
    pub fn spin(&self) -> Spin {
        Spin::unpack(self.packed_spin)
    }

    /// Returns the code that the task failed with, once it has finished; otherwise 0.
    pub fn failure_code(&self) -> i32 {
        self.failure_code.load(Relaxed)
    }

    #[inline]
    pub fn label(&self) -> Option<Label> {
        self.trailer().map(|trailer| trailer.label)
    }

    #[inline]
    pub fn id(&self) -> TaskId {
        let creation_time = self.trailer().map_or(0, |trailer| trailer.creation_time);
        TaskId(NonNull::from(self).addr(), creation_time)
    }

    /// Returns 0 unless the task is periodic.
    #[inline]
    pub fn period_ns(&self) -> i64 {
        self.trailer().map_or(0, |trailer| trailer.period_ns)
    }

    pub fn has_fixed_delay(&self) -> bool {
        self.flags & FIXED_DELAY != 0
    }

    /// Returns when the current run became due, if that is recorded.
    #[inline]
    pub fn due(&self) -> Option<Deadline> {
        let due_ns = self.trailer()?.due_ns.load(Relaxed);
        (due_ns != 0).then_some(Deadline(due_ns))
    }

    pub fn set_due(&self, due: Deadline) {
        self.trailer().inspect(|trailer| trailer.due_ns.store(due.0, Relaxed));
    }

    #[inline]
    pub fn deadline(&self) -> Deadline {
        let trailer = self.trailer().filter(|trailer| trailer.deadline_ns != FOREVER);
        trailer.map_or(Deadline::NEVER, |trailer| {
            Deadline(trailer.due_ns.load(Relaxed)).plus(trailer.deadline_ns)
        })
    }

    /// Returns whether `listener` is one of the submit's own.
    pub fn was_submitted_with<L>(&self, listener: &L) -> bool {
        self.nodes().iter().any(|node| node.is_for(listener))
    }

    /// Returns whether a listener asks for this new task to be cancelled.
    #[inline]
    pub fn is_cancelled_by_listener(&self) -> bool {
        self.nodes().iter().any(|node| node.listener.cancels_new_tasks())
    }

    /// Notifies the submit's own listeners.
    #[inline]
    pub fn notify_own(&self, event: Event) {
        self.nodes().iter().for_each(|node| node.notify(self, event));
    }

    /// Tells the listeners that the task has entered the queue after its submit. Returns whether a
    /// blocked worker may be among them.
    #[inline]
    pub fn notify_queued(&self) -> bool {
        self.notify_own(Event::Queued);
        let is_watched = self.state.load().is_watched();
        if is_watched {
            self.late_listeners.notify_queued(self);
        }
        is_watched
    }

    /// Adds a listener. Returns false, without notifying it, if the task has finished.
    pub fn add_listener(&self, subscription: Subscription) -> Result<bool> {
        subscription.try_link(|link| self.add_link(link)).map(|link| link.is_some())
    }

    /// Returns false if the task has finished. Otherwise its list owns `link`.
    #[inline]
    fn add_link(&self, link: NonNull<Link>) -> bool {
        self.state.mark_late_listener() && self.late_listeners.push(link)
    }

    /// Runs `work` unless the task has finished. The task is not retired meanwhile, so its pool is
    /// alive.
    pub fn while_pending<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        self.state.mark_late_listener().then(|| self.late_listeners.while_open(work))?
    }

    /// See [`LateListeners::close`].
    #[inline]
    pub(super) fn close_late_listeners(&self, ending: Ending) -> Followers<'_> {
        self.late_listeners.close(self, ending)
    }

    /// Undoes one [`Self::add_listener`]. If the task has finished, the listener is still notified.
    pub fn remove_listener<L>(&self, listener: &L) {
        self.late_listeners.remove(listener);
    }

    /// Makes the task claimable, now that its pool has counted it. Returns a reference if a
    /// listener has forbidden its start, in which case the submitter must cancel it.
    #[inline]
    pub fn accept(&self, phase: Phase) -> Option<TaskRef> {
        self.notify_own(Event::Accepted);
        self.state.accept(phase).then(|| self.to_ref())
    }

    #[inline]
    pub(super) fn has_done(&self) -> bool {
        self.done.is_some()
    }

    /// Calls `done`. `ending` is `None` if the submit failed.
    ///
    /// # Safety
    /// To be called once, by the thread that owns the task, which must not run afterwards.
    #[inline]
    pub(super) unsafe fn call_done(&self, ending: Option<Ending>) {
        let Some(done) = self.done else { return };
        let withdrawn = (self.flags & DONE_IS_DESTRUCTOR != 0).then_some(WITHDRAWN);
        if let Some(status) = ending.map(Ending::to_status).or(withdrawn) {
            let done_arg = self.trailer().and_then(|trailer| trailer.done_arg);
            // SAFETY: guaranteed by the caller, and by that of `allocate`.
            unsafe { done(done_arg.map_or(self.arg, NonNull::as_ptr), status) }
        }
    }

    /// Publishes the final status, notifies the submit's own listeners and wakes the waiters.
    /// Returns the previous state.
    #[inline]
    pub(super) fn finish(&self, ending: Ending, failure_code: i32) -> Snapshot {
        if failure_code != 0 {
            self.failure_code.store(failure_code, Relaxed);
        }
        sanitizer::release(self);
        inject_delay();
        let event = Event::Finished(ending);
        let notify = (!self.nodes().is_empty()).then_some(|| self.notify_own(event));
        let previous = self.state.finish(ending, notify);
        inject_delay();
        previous
    }
}

/// A counted reference. Dropping the last runs no user code, so it may be done under a lock.
#[derive(PartialEq)]
pub struct TaskRef(NonNull<TaskHeader>);

// SAFETY: `TaskHeader` is `Sync`, and any thread may free it.
unsafe impl Send for TaskRef {}
// SAFETY: as above.
unsafe impl Sync for TaskRef {}

impl TaskRef {
    #[inline]
    pub fn into_raw(self) -> *mut TaskHeader {
        ManuallyDrop::new(self).0.as_ptr()
    }

    /// # Safety
    /// `header` must come from [`TaskRef::into_raw`], whose reference this takes over.
    #[inline]
    pub unsafe fn from_raw(header: *mut TaskHeader) -> Self {
        // SAFETY: `into_raw` never returns null.
        Self(unsafe { NonNull::new_unchecked(header) })
    }

    /// As `clone`, without a read-modify-write if this is the only reference.
    #[inline]
    pub fn clone_unshared(&mut self) -> Self {
        if self.reference_count.load(Acquire) != 1 {
            return self.to_ref();
        }
        self.reference_count.store(2, Relaxed);
        Self(self.0)
    }

    /// As `clone`, without a read-modify-write if the task is new and only its submitter can reach it.
    #[inline]
    pub fn clone_new(&self) -> Self {
        if !self.state.is_private() {
            return self.to_ref();
        }
        self.reference_count.store(self.reference_count.load(Relaxed) + 1, Relaxed);
        Self(self.0)
    }

    #[inline(never)]
    fn deallocate(&mut self) {
        // In a child, another thread may have held the allocator's lock at the fork.
        if self.generation.has_forked() {
            return;
        }
        let (slab_offset, node_count) = (self.slab_offset, self.nodes().len());
        // SAFETY: that was the last reference, and the parts are where `allocate` wrote them.
        unsafe {
            // loom checks this as a write, which every other reference's use must precede.
            #[cfg(loom)]
            self.0.as_mut().reference_count.with_mut(|_| ());
            NonNull::slice_from_raw_parts(self.0.add(1).cast::<Node>(), node_count).drop_in_place();
            self.0.drop_in_place();
            // Makes a model that uses the task again fail.
            #[cfg(loom)]
            self.0.write_bytes(0xDD, 1);
            slab::free(self.0.cast(), slab_offset);
        }
    }
}

impl Deref for TaskRef {
    type Target = TaskHeader;

    #[inline]
    fn deref(&self) -> &TaskHeader {
        // SAFETY: this reference keeps it alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for TaskRef {
    #[inline]
    fn clone(&self) -> Self {
        self.to_ref()
    }
}

impl Drop for TaskRef {
    #[inline]
    fn drop(&mut self) {
        // The next task in this memory must not appear to race with this one.
        sanitizer::release::<TaskHeader>(self);
        if self.reference_count.load(Acquire) == 1 || self.reference_count.fetch_sub(1, AcqRel) == 1
        {
            self.deallocate();
        }
    }
}

impl Indexed for TaskRef {
    fn heap_index(&self) -> u32 {
        self.timer_index.load(Relaxed)
    }

    fn set_heap_index(&self, index: u32) {
        self.timer_index.store(index, Relaxed);
    }
}
