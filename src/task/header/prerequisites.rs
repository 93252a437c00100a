//! What a task waits for before it is queued: its dependencies, and its turn in a strand.
//!
//! Each dependency has an [`Edge`] inside the dependent's allocation, which is linked into that
//! dependency's listener list. Together, the unresolved edges own one reference to the dependent.
//! An edge owns no reference to its dependency, so freeing a chain of tasks does not recurse.

use std::ptr::{self, NonNull};

use super::{
    TaskHeader, TaskRef,
    listener::{Followers, Link},
};
use crate::{
    error::Ending,
    sync::{AtomicPtr, AtomicU32, AtomicU64, Backoff, Ordering::*, fence_after_rmw},
    sys::sanitizer,
};

/// In `unresolved_count`: a thread is reading the edges, so none of them can be resolved.
const LOCKED: u32 = 1 << 31;
pub const MAX_DEPENDENCY_COUNT: usize = LOCKED as usize - 1;

/// The edges follow it in memory.
#[repr(C, align(16))]
pub struct Prerequisites {
    unresolved_count: AtomicU32,
    edge_count: u32,
    /// Belongs to the task's strand, and is used under its mutex.
    pub ticket: AtomicU64,
}

#[repr(C)]
struct Edge {
    link: Link,
    /// Cleared before the edge is resolved. Until then, the dependency has yet to finish notifying
    /// its listeners, and so is alive.
    dependency: AtomicPtr<TaskHeader>,
}

impl Prerequisites {
    pub(super) fn new(edge_count: u32) -> Self {
        Self { unresolved_count: AtomicU32::new(edge_count), edge_count, ticket: AtomicU64::new(0) }
    }

    /// Returns the bytes that it takes together with its edges.
    pub(super) fn size_with_edges(edge_count: u32) -> usize {
        (size_of::<Self>() + edge_count as usize * size_of::<Edge>())
            .next_multiple_of(align_of::<Self>())
    }

    /// Returns whether every dependency has finished.
    #[inline]
    pub fn is_resolved(&self) -> bool {
        self.unresolved_count.load(Acquire) & !LOCKED == 0
    }

    fn edge(&self, index: usize) -> *mut Edge {
        let first = ptr::with_exposed_provenance_mut::<Edge>(ptr::from_ref(self).addr());
        first.wrapping_byte_add(size_of::<Self>()).wrapping_add(index)
    }

    /// Changes `unresolved_count` once it is unlocked, and returns its previous value.
    #[inline]
    fn update(&self, change: impl Fn(u32) -> u32) -> u32 {
        let mut backoff = Backoff::default();
        let change = |count| (count & LOCKED == 0).then(|| change(count));
        loop {
            match self.unresolved_count.try_update(AcqRel, Relaxed, change) {
                Ok(previous) => return previous,
                Err(_) => backoff.snooze(),
            }
        }
    }

    /// Passes `visit` each dependency that has not been resolved, last first. `visit` must not block.
    pub fn visit_dependencies(&self, mut visit: impl FnMut(&TaskHeader)) {
        let unresolved_count = self.update(|count| count | LOCKED);
        for index in (0..self.edge_count as usize).rev() {
            // SAFETY: a task is visible only after `add_dependencies`. The lock keeps the edge from
            // being resolved, and so keeps its dependency alive.
            unsafe { (*self.edge(index)).dependency.load(Relaxed).as_ref() }.map(&mut visit);
        }
        self.unresolved_count.store(unresolved_count, Release);
    }
}

/// Makes a new task wait for `dependencies`, of which it must have been created with the count. If
/// one of them has already failed, the task's start is forbidden.
#[inline]
pub fn add_dependencies(task: &TaskRef, dependencies: &[&TaskHeader]) {
    let prerequisites = task.prerequisites().expect("the task was created with prerequisites");
    assert_eq!(dependencies.len(), prerequisites.edge_count as usize);
    if dependencies.is_empty() {
        return;
    }
    let dependent = task.clone_new().into_raw();
    task.state.mark_shared();
    let mut finished_count = 0;
    for (index, dependency) in dependencies.iter().enumerate() {
        let edge = prerequisites.edge(index);
        // SAFETY: the allocation has this many edges, and `dependent` keeps it alive until they
        // have all been resolved.
        unsafe {
            let pointer = AtomicPtr::new(dependency.as_ptr());
            edge.write(Edge { link: Link::new(dependent), dependency: pointer });
            if dependency.add_link(NonNull::new_unchecked(edge).cast()) {
                continue;
            }
            (*edge).dependency.store(ptr::null_mut(), Relaxed);
        }
        finished_count += 1;
        sanitizer::acquire(*dependency);
        if dependency.state.ending().is_some_and(|ending| task.is_cancelled_by(ending)) {
            task.state.forbid_start();
        }
    }
    if finished_count > 0 && prerequisites.update(|count| count - finished_count) == finished_count
    {
        // SAFETY: this thread resolved the last edge, and so owns their reference.
        drop(unsafe { TaskRef::from_raw(dependent) });
    }
}

/// Unlinks a task that will never run from the dependencies that are still pending, each of which
/// would otherwise keep it allocated.
pub fn remove_dependencies(task: &TaskHeader) {
    let Some(prerequisites) = task.prerequisites().filter(|_| !task.is_resolved()) else { return };
    let unresolved_count = prerequisites.update(|count| count | LOCKED);
    // SAFETY: as in `visit_dependencies`. An edge that has its dependency is still in that list.
    let unlink = |&edge: &*mut Edge| unsafe {
        let dependency = (*edge).dependency.load(Relaxed).as_ref();
        dependency.is_some_and(|dependency| dependency.late_listeners.unlink(edge.cast()))
    };
    let mut remaining_count = unresolved_count;
    let edges = (0..prerequisites.edge_count as usize).map(|index| prerequisites.edge(index));
    for edge in edges.filter(unlink) {
        // SAFETY: the edge is in this task's allocation.
        unsafe { (*edge).dependency.store(ptr::null_mut(), Relaxed) };
        remaining_count -= 1;
    }
    prerequisites.unresolved_count.store(remaining_count, Release);
    if remaining_count == 0 && unresolved_count > 0 {
        // SAFETY: this thread removed the last edge, and so owns their reference.
        drop(unsafe { TaskRef::from_raw(task.as_ptr()) });
    }
}

/// An edge whose dependency has finished.
#[must_use]
pub struct Dependent(NonNull<Edge>);

impl Dependent {
    #[inline]
    pub fn take_next(followers: &mut Followers) -> Option<Self> {
        followers.next_edge().map(|link| Self(link.cast()))
    }

    fn edge(&self) -> &Edge {
        // SAFETY: an unresolved edge keeps its allocation alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn task(&self) -> &TaskHeader {
        // SAFETY: as in `edge`.
        unsafe { &*self.edge().link.dependent }
    }

    /// Returns whether the dependency's final status cancels the task.
    #[inline]
    pub fn is_cancelled_by(&self, ending: Ending) -> bool {
        self.task().is_cancelled_by(ending)
    }

    /// Resolves the edge, and returns the task if that was its last. It is also a full fence.
    #[inline]
    pub fn resolve(self) -> Option<TaskRef> {
        let dependent = self.edge().link.dependent;
        self.edge().dependency.store(ptr::null_mut(), Relaxed);
        sanitizer::release(self.task());
        let previous_count = self.task().prerequisites()?.update(|count| count - 1);
        fence_after_rmw();
        // SAFETY: the thread that resolves the last edge owns their reference.
        (previous_count == 1).then(|| unsafe { TaskRef::from_raw(dependent) })
    }
}
