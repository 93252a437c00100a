//! Listeners: the one mechanism through which anything learns that a task has finished.
//!
//! A submit's own listeners, such as its group, are nodes inside the task's allocation and receive
//! every [`Event`]. A listener that is added later, such as a callback, is in a linked list and
//! receives [`Event::Finished`]. The edges of the task's dependents are in the same list.

use std::{cell::Cell, marker::PhantomData, mem, ptr, ptr::NonNull};

use super::{TaskHeader, TaskRef};
use crate::{
    error::{Ending, Result, error},
    heap::{Arc, ArcInner, try_box},
    sync::{AtomicPtr, Backoff, Ordering::*},
    task::options::Options,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// The submit failed, after [`Listener::reserve`] had succeeded.
    Withdrawn,
    /// The task is about to leave `Phase::New`. The pool's mutex may be held.
    Accepted,
    /// A scheduled or waiting task has entered the queue. The pool's mutex may be held.
    Queued,
    /// No lock is held.
    Finished(Ending),
}

pub trait Listener: Send + Sync {
    /// Allocates whatever the events of one more submit will need, since they cannot fail.
    fn reserve(&self, _task: &TaskHeader, _options: &Options) -> Result<()> {
        Ok(())
    }

    /// Returns whether a task submitted now must be cancelled instead of queued.
    fn cancels_new_tasks(&self) -> bool {
        false
    }

    /// Returns whether this is a late listener that runs user code.
    fn is_callback(&self) -> bool {
        false
    }

    /// Must not unwind. Only a callback may block or run user code.
    fn notify(&self, task: &TaskHeader, token: usize, event: Event);
}

/// A borrowed listener, with the token that its notifications about one task carry.
#[derive(Clone, Copy)]
pub struct Subscription<'a> {
    listener: NonNull<ArcInner<dyn Listener>>,
    token: usize,
    borrow: PhantomData<&'a ()>,
}

impl<'a> Subscription<'a> {
    #[inline]
    pub fn new<L: Listener + 'static>(listener: &'a Arc<L>, token: usize) -> Self {
        Self { listener: Arc::<L>::as_raw(listener), token, borrow: PhantomData }
    }

    #[inline]
    pub(super) fn into_node(self) -> Node {
        // SAFETY: the borrow keeps the listener alive.
        let listener = Arc::clone(&*unsafe { Arc::borrow_raw(self.listener) });
        Node { listener, token: self.token }
    }

    /// Allocates a late node, and frees it again unless `add` takes it. Returns it if `add` did.
    pub(super) fn try_link(
        self,
        add: impl FnOnce(NonNull<Link>) -> bool,
    ) -> Result<Option<NonNull<Link>>> {
        let node = try_box(LateNode { link: Link::new(ptr::null_mut()), node: self.into_node() });
        let node = Box::into_raw(node.ok_or(error!(NoMemory, "out of memory for a listener"))?);
        // SAFETY: the pointer is that of a box, which is still ours if `add` declines it.
        unsafe {
            let link = Some(NonNull::new_unchecked(node).cast()).filter(|&link| add(link));
            if link.is_none() {
                drop(Box::from_raw(node));
            }
            Ok(link)
        }
    }
}

/// A late listener that can be removed in constant time. Dropping this leaves the listener in place.
pub struct Registration {
    task: TaskRef,
    /// Valid until the task's list is closed.
    link: NonNull<Link>,
}

// SAFETY: the link is used only under the lock bit of its list, and listeners are `Send`.
unsafe impl Send for Registration {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for Registration {}

impl Registration {
    /// Adds a listener to `task`. Returns `None`, without notifying it, if the task has finished.
    ///
    /// # Safety
    /// The listener must not be passed to [`TaskHeader::remove_listener`].
    pub unsafe fn new(task: &TaskHeader, subscription: Subscription) -> Result<Option<Self>> {
        let link = subscription.try_link(|link| task.add_link(link))?;
        Ok(link.map(|link| Self { task: task.to_ref(), link }))
    }

    /// Removes the listener. If the task has finished, the listener may still be notified.
    pub fn remove(self) {
        let (task, link) = (&self.task, self.link.as_ptr());
        // SAFETY: nothing else removes the link from an open list. Once unlinked, its box is ours.
        unsafe {
            if !task.generation.has_forked() && task.late_listeners.unlink(link) {
                drop(Box::from_raw(link.cast::<LateNode>()));
            }
        }
    }
}

/// The listeners of one submit: a completion queue, a group and a strand, each optional.
pub type Subscriptions<'a> = [Option<Subscription<'a>>; 3];

#[repr(C, align(16))]
pub struct Node {
    pub(super) listener: Arc<dyn Listener>,
    token: usize,
}

impl Node {
    #[inline]
    pub(super) fn notify(&self, task: &TaskHeader, event: Event) {
        self.listener.notify(task, self.token, event);
    }

    pub(super) fn is_for<L>(&self, listener: &L) -> bool {
        ptr::addr_eq(&*self.listener, listener)
    }
}

/// The start of an element of [`LateListeners`]: an edge, or else a boxed [`LateNode`].
pub(super) struct Link {
    next: Cell<*mut Link>,
    /// Meaningful only in a list that is open, and not at its head.
    previous: Cell<*mut Link>,
    /// The task that contains the edge; null in a `LateNode`.
    pub dependent: *mut TaskHeader,
}

impl Link {
    pub fn new(dependent: *mut TaskHeader) -> Self {
        Self { next: Cell::default(), previous: Cell::default(), dependent }
    }

    /// # Safety
    /// `link` must be in the locked list that starts at `head`.
    unsafe fn unlink(link: *mut Self, head: &Cell<*mut Self>) {
        // SAFETY: guaranteed by the caller; the neighbours are in the list too.
        unsafe {
            let (previous, next) = ((*link).previous.get(), (*link).next.get());
            if head.get() == link { head } else { &(*previous).next }.set(next);
            next.as_ref().inspect(|next| next.previous.set(previous));
        }
    }
}

#[repr(C)]
struct LateNode {
    link: Link,
    node: Node,
}

impl LateNode {
    /// # Safety
    /// `link` must be in a list that the caller has locked or detached, for `'a`.
    unsafe fn from_link<'a>(link: *mut Link) -> Option<&'a Node> {
        // SAFETY: guaranteed by the caller; a link without a dependent starts a `LateNode`.
        unsafe { (*link).dependent.is_null().then(|| &(*link.cast::<Self>()).node) }
    }
}

/// The detached listeners of a finished task whose notification may run user code. Each list is
/// oldest first. In a forked child both end at once, since they belong to the parent.
#[must_use]
pub struct Followers<'a> {
    task: &'a TaskHeader,
    ending: Ending,
    edges: *mut Link,
    callbacks: *mut Link,
}

impl<'a> Followers<'a> {
    #[inline]
    pub fn empty(task: &'a TaskHeader, ending: Ending) -> Self {
        Self { task, ending, edges: ptr::null_mut(), callbacks: ptr::null_mut() }
    }

    /// Gives up the next edge.
    #[inline]
    pub(super) fn next_edge(&mut self) -> Option<NonNull<Link>> {
        let link = NonNull::new(self.edges).filter(|_| !self.task.generation.has_forked())?;
        // SAFETY: this list owns the edge.
        self.edges = unsafe { link.as_ref() }.next.get();
        Some(link)
    }

    /// Returns a closure that calls the next callback.
    #[inline]
    pub fn next_callback(&mut self) -> Option<impl Fn() + use<'a>> {
        let link = NonNull::new(self.callbacks).filter(|_| !self.task.generation.has_forked())?;
        // SAFETY: this list owns the box.
        let callback = unsafe { Box::from_raw(link.as_ptr().cast::<LateNode>()) };
        self.callbacks = callback.link.next.get();
        let (task, event) = (self.task, Event::Finished(self.ending));
        Some(move || callback.node.notify(task, event))
    }
}

/// The lowest bit of the list's head.
const LOCKED: usize = 1;
/// The head of a list that has been detached.
const CLOSED: *mut Link = ptr::without_provenance_mut(2);

/// The listeners that were added after the submit, newest first.
#[derive(Default)]
pub(super) struct LateListeners(AtomicPtr<Link>);

impl LateListeners {
    /// Replaces the head once it is unlocked, and returns the previous one, unless it is closed.
    #[inline]
    fn replace_head(&self, replace: impl Fn(*mut Link) -> *mut Link) -> Option<*mut Link> {
        let mut backoff = Backoff::default();
        let replace =
            |head: *mut Link| (head != CLOSED && head.addr() & LOCKED == 0).then(|| replace(head));
        loop {
            match self.0.try_update(AcqRel, Acquire, replace) {
                Ok(head) => return Some(head),
                Err(head) if head == CLOSED => return None,
                Err(_) => backoff.snooze(),
            }
        }
    }

    /// Runs `work` on the head under the lock bit, unless the list is closed.
    #[inline]
    fn with_lock<R>(&self, work: impl FnOnce(&Cell<*mut Link>) -> R) -> Option<R> {
        let head = Cell::new(self.replace_head(|head| head.map_addr(|address| address | LOCKED))?);
        let result = work(&head);
        self.0.store(head.get(), Release);
        Some(result)
    }

    /// Runs `work` while the list cannot be closed, unless it has been.
    pub fn while_open<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        self.with_lock(|_| work())
    }

    /// Returns false if the list is closed.
    #[inline]
    pub fn push(&self, link: NonNull<Link>) -> bool {
        // SAFETY: the link is the caller's to give, and the list is locked.
        let push = |head: &Cell<*mut Link>| unsafe {
            let next = head.replace(link.as_ptr());
            link.as_ref().next.set(next);
            next.as_ref().inspect(|next| next.previous.set(link.as_ptr()));
        };
        self.with_lock(push).is_some()
    }

    /// Removes `link`, unless the list is closed. Returns whether it did.
    ///
    /// # Safety
    /// `link` must have been pushed onto this list, and not removed.
    pub unsafe fn unlink(&self, link: *mut Link) -> bool {
        // SAFETY: guaranteed by the caller.
        self.with_lock(|head| unsafe { Link::unlink(link, head) }).is_some()
    }

    /// Passes `visit` each boxed node under the lock bit, newest first. Removes the first for which
    /// it returns true, and stops there.
    fn remove_first(&self, mut visit: impl FnMut(&Node) -> bool) {
        // SAFETY: the list owns its links, and is locked.
        self.with_lock(|head| unsafe {
            let mut link = NonNull::new(head.get())?;
            while !LateNode::from_link(link.as_ptr()).is_some_and(&mut visit) {
                link = NonNull::new(link.as_ref().next.get())?;
            }
            Link::unlink(link.as_ptr(), head);
            Some(Box::from_raw(link.as_ptr().cast::<LateNode>()))
        });
    }

    /// Removes the newest node of `listener`, unless the list is closed.
    pub fn remove<L>(&self, listener: &L) {
        self.remove_first(|node| node.is_for(listener));
    }

    #[cold]
    pub fn notify_queued(&self, task: &TaskHeader) {
        self.remove_first(|node| {
            node.notify(task, Event::Queued);
            false
        });
    }

    /// Closes the list of a task that has finished. Notifies the listeners that only wake a thread,
    /// and returns the others.
    #[inline]
    pub fn close<'a>(&self, task: &'a TaskHeader, ending: Ending) -> Followers<'a> {
        let mut followers = Followers::empty(task, ending);
        let mut next = self.replace_head(|_| CLOSED).unwrap_or_default();
        while !next.is_null() {
            let link = next;
            // SAFETY: no other thread can reach the detached links.
            unsafe {
                next = (*link).next.get();
                let list = match LateNode::from_link(link) {
                    None => &mut followers.edges,
                    Some(node) if node.listener.is_callback() => &mut followers.callbacks,
                    Some(node) => {
                        node.notify(task, Event::Finished(ending));
                        drop(Box::from_raw(link.cast::<LateNode>()));
                        continue;
                    }
                };
                (*link).next.set(mem::replace(list, link));
            }
        }
        followers
    }
}
