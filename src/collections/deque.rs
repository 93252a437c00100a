//! A fixed-size work-stealing deque for strictly nested fork-join.
//!
//! The owner pushes and pops at the bottom, and thieves take from the top. Because the owner waits
//! for a stolen job before it pops the one above, the slots form a stack with three regions:
//!
//! ```text
//! 0 .. top        stolen: each slot holds its thief's deque, and then DONE
//! top .. split    public: taken by the owner or a thief under the mutex
//! split .. len    private: pushed and popped by the owner with plain stores
//! ```
//!
//! The owner keeps its oldest few jobs public, so a thief normally needs only the mutex. If the owner
//! is blocked or busy and only private jobs are left, a thief publishes them itself:
//!
//! | owner | thief, under the mutex |
//! |---|---|
//! | writes `len` | raises `split` and sets `must_publish` |
//! | light fence | heavy fence |
//! | reads `split` (pop) or `must_publish` (push) | reads `len` |
//!
//! Either the thief sees the new `len`, or the owner sees the request and takes the mutex.
//!
//! A thief steals only while none of its own jobs is stealable. So until it completes the stolen
//! job, every stealable job in its deque descends from that job. An owner that waits steals only
//! from its thief ("leapfrogging"), and therefore never runs unrelated work.

use std::ptr::{self, NonNull};

use crate::{
    heap::{Arc, try_collect},
    sync::{
        AtomicBool, AtomicPtr, AtomicUsize, CachePadded, EventCount, Mutex, Ordering::*,
        inject_delay,
    },
    sys::barrier,
};

/// The most pending forks on one thread. Deeper ones run sequentially.
pub const CAPACITY: usize = if cfg!(loom) { 2 } else { 1024 };

/// The owner publishes each push while fewer jobs than this are public.
const PUBLIC_JOB_COUNT: usize = if cfg!(loom) { 1 } else { 2 };
/// If it has not been yet, the heavy fence is registered after this many pushes would have been
/// private with it, which together cost about as much as the registration.
const PUSHES_BEFORE_REGISTRATION: u32 = 100_000;

/// Set in a slot that holds the address of a thief's deque. Alone, it is `DONE`.
const STOLEN: usize = 1;
const DONE: *mut () = ptr::without_provenance_mut(STOLEN);

/// The shared side of a deque.
pub struct Deque {
    /// Written only by the owner.
    len: AtomicUsize,
    /// This and `must_publish` are written under the mutex.
    split: AtomicUsize,
    must_publish: AtomicBool,
    slots: Vec<AtomicPtr<()>>,
    shared: Mutex<Shared>,
    /// Notified when the owner reports a push, or completes a job that it stole.
    pub progress: CachePadded<EventCount>,
}

#[derive(Default)]
struct Shared {
    top: usize,
    /// A push may have skipped the mutex since `split` was last brought up to date.
    may_have_private_jobs: bool,
    /// A thread found nothing to steal, so the owner must report its next push.
    must_notify: bool,
    unregistered_push_count: u32,
}

/// A job that a thief has taken, and must pass to [`Owner::complete`].
pub struct Stolen {
    pub job: NonNull<()>,
    victim_slot: NonNull<AtomicPtr<()>>,
}

/// The result of [`Owner::push`].
#[derive(PartialEq)]
pub enum Pushed {
    Quietly,
    /// The owner must wake a thief.
    MustNotify,
    Full,
}

impl Deque {
    pub fn new() -> Option<Self> {
        Some(Self {
            len: AtomicUsize::new(0),
            split: AtomicUsize::new(0),
            must_publish: AtomicBool::new(true),
            slots: try_collect((0..CAPACITY).map(|_| AtomicPtr::default()))?,
            shared: Mutex::default(),
            progress: CachePadded::default(),
        })
    }

    /// Returns whether there is a public job, after publishing the private ones if there is none.
    fn find_public_job(&self, shared: &mut Shared) -> bool {
        if shared.top == self.split.load(Relaxed) && shared.may_have_private_jobs {
            self.split.store(usize::MAX, Relaxed);
            self.must_publish.store(true, Relaxed);
            inject_delay();
            shared.may_have_private_jobs = !barrier::heavy();
            let len = if shared.may_have_private_jobs { 0 } else { self.len.load(Acquire) };
            self.split.store(len.max(shared.top), Relaxed);
        }
        shared.top < self.split.load(Relaxed)
    }

    /// Makes the owner report its next push, and then returns whether a job may be stealable.
    pub fn request_push_notification(&self) -> bool {
        let mut shared = self.shared.lock();
        shared.must_notify = true;
        self.find_public_job(&mut shared) || shared.may_have_private_jobs
    }

    /// Takes the oldest job for `thief`, if `is_allowed` holds under the mutex.
    fn steal_if(&self, thief: &Self, is_allowed: impl FnOnce() -> bool) -> Option<Stolen> {
        let mut shared = self.shared.lock();
        if !is_allowed() || !self.find_public_job(&mut shared) {
            return None;
        }
        let slot = &self.slots[shared.top];
        let job = NonNull::new(slot.load(Relaxed))?;
        let marker = ptr::from_ref(thief).cast_mut().map_addr(|address| address | STOLEN);
        slot.store(marker.cast(), Release);
        shared.top += 1;
        // Have the owner replace it, so that the next thief needs no heavy fence.
        self.must_publish.store(true, Relaxed);
        Some(Stolen { job, victim_slot: slot.into() })
    }

    /// For the owner: makes the first `len` jobs public, and decides whether later ones may be private.
    fn publish(&self, shared: &mut Shared, len: usize, may_go_private: bool) {
        let has_enough = may_go_private && len - shared.top >= PUBLIC_JOB_COUNT;
        shared.may_have_private_jobs = has_enough && barrier::is_available();
        shared.unregistered_push_count += u32::from(has_enough && !shared.may_have_private_jobs);
        self.split.store(len, Relaxed);
        self.must_publish.store(!shared.may_have_private_jobs, Relaxed);
    }
}

/// The owner's side of a deque. Jobs are opaque pointers, aligned to at least two bytes.
pub struct Owner {
    deque: Arc<Deque>,
    not_sync: std::marker::PhantomData<std::cell::Cell<()>>,
}

impl Owner {
    /// Its first push is reported.
    ///
    /// # Safety
    /// `deque` must be empty and have no other owner. It and every deque that it steals from or is
    /// stolen from must stay alive until all of their owners are gone.
    pub unsafe fn new(deque: Arc<Deque>) -> Self {
        deque.shared.lock().must_notify = true;
        Self { deque, not_sync: std::marker::PhantomData }
    }

    pub fn deque(&self) -> &Deque {
        &self.deque
    }

    /// Returns the number of jobs that have been pushed and not popped, stolen ones included.
    #[inline]
    pub fn pending_count(&self) -> usize {
        self.deque.len.load(Relaxed)
    }

    pub fn stealable_count(&self) -> usize {
        self.pending_count() - self.deque.shared.lock().top
    }

    #[inline]
    pub fn push(&self, job: NonNull<()>) -> Pushed {
        let len = self.pending_count();
        let Some(slot) = self.deque.slots.get(len) else { return Pushed::Full };
        slot.store(job.as_ptr(), Relaxed);
        self.deque.len.store(len + 1, Release);
        barrier::light();
        if self.deque.must_publish.load(Relaxed) { self.publish(true) } else { Pushed::Quietly }
    }

    /// Pushes `job` up to `count` times as a public job. Returns how many fitted.
    pub fn push_repeated(&self, job: NonNull<()>, count: usize) -> usize {
        let len = self.pending_count();
        let slots = self.deque.slots[len..].iter().take(count);
        let count = slots.map(|slot| slot.store(job.as_ptr(), Relaxed)).count();
        self.deque.len.store(len + count, Release);
        self.publish(false);
        count
    }

    #[cold]
    fn publish(&self, may_go_private: bool) -> Pushed {
        let mut shared = self.deque.shared.lock();
        self.deque.publish(&mut shared, self.pending_count(), may_go_private);
        let must_notify = std::mem::take(&mut shared.must_notify);
        let must_register = shared.unregistered_push_count >= PUSHES_BEFORE_REGISTRATION;
        shared.unregistered_push_count %= PUSHES_BEFORE_REGISTRATION;
        drop(shared);
        if must_register {
            barrier::register();
        }
        if !must_notify {
            return Pushed::Quietly;
        }
        self.deque.progress.notify_all();
        Pushed::MustNotify
    }

    /// Takes back the newest job. Returns false, and leaves its slot, if it has been stolen.
    #[inline]
    pub fn pop(&self) -> bool {
        let index = self.pending_count() - 1;
        self.deque.len.store(index, Release);
        barrier::light();
        index >= self.deque.split.load(Relaxed) || self.pop_public(index)
    }

    #[cold]
    fn pop_public(&self, index: usize) -> bool {
        let mut shared = self.deque.shared.lock();
        let len = index.max(shared.top);
        self.deque.len.store(len, Release);
        self.deque.publish(&mut shared, len, true);
        len == index
    }

    /// Returns a view of the newest job's slot, for an owner whose `pop` has failed.
    pub fn newest_slot(&self) -> SlotView<'_> {
        SlotView(&self.deque.slots[self.pending_count() - 1])
    }

    /// Removes the newest job if its thief has completed it. Returns whether it did.
    pub fn pop_completed(&self) -> bool {
        self.newest_slot().0.load(Acquire) == DONE && {
            let (mut shared, len) = (self.deque.shared.lock(), self.pending_count() - 1);
            self.deque.len.store(len, Release);
            shared.top = len;
            self.deque.publish(&mut shared, len, false);
            true
        }
    }

    /// Takes the oldest job of `victim`. This deque must be empty.
    pub fn steal(&self, victim: &Deque) -> Option<Stolen> {
        victim.steal_if(&self.deque, || true)
    }

    /// Takes a descendant of the newest job from the thief of that job.
    pub fn steal_descendant(&self) -> Option<Stolen> {
        let slot = self.newest_slot();
        slot.thief()?.steal_if(&self.deque, || slot.thief().is_some())
    }

    /// Reports a stolen job as complete. Its owner may free it at once.
    pub fn complete(&self, stolen: Stolen) {
        // Under this mutex, so that `steal_descendant` cannot take a job that is pushed afterwards.
        let shared = self.deque.shared.lock();
        // SAFETY: the contract of `new`.
        unsafe { stolen.victim_slot.as_ref() }.store(DONE, Release);
        drop(shared);
        self.deque.progress.notify_all();
    }
}

/// A slot, as its owner sees it.
#[derive(Clone, Copy)]
pub struct SlotView<'a>(&'a AtomicPtr<()>);

impl<'a> SlotView<'a> {
    /// Returns the deque of the thread that has stolen the job and not completed it yet.
    pub fn thief(self) -> Option<&'a Deque> {
        let word = self.0.load(Acquire);
        let deque = word.map_addr(|address| address & !STOLEN).cast::<Deque>();
        // SAFETY: a tagged word is `DONE` or a deque, which the contract of `Owner::new` keeps alive.
        if word.addr() & STOLEN != 0 { unsafe { deque.as_ref() } } else { None }
    }
}
