//! Finding the queued tasks that a worker's wait needs indirectly: the *ancestors* of the awaited
//! tasks, through dependencies and strands.
//!
//! The search visits each ancestor once in the whole wait. It listens to those that may enter the
//! worker's queue later, so it never has to look at them again.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasherDefault, DefaultHasher},
    ops::ControlFlow,
    ptr,
};

use super::strand::Strand;
use crate::{
    error::{Result, error},
    heap::Arc,
    scheduler::blocked::Awaited,
    sync::{Key, Mutex},
    sys::clock::Deadline,
    task::{
        Phase, PoolId, TaskHeader, TaskRef, context,
        listener::{Event, Listener, Subscription},
    },
};

/// An [`Awaited`] whose tasks include their ancestors.
pub struct WithAncestors<'a> {
    awaited: &'a dyn Awaited,
    /// That of the waiting worker.
    pool: PoolId,
    /// Taken after the pool's mutex, and before a strand's.
    search: Mutex<Search>,
}

#[derive(Default)]
struct Search {
    /// For [`Awaited::find_waiting`].
    cursor: u64,
    /// Keyed by address, which the reference keeps from being reused.
    visited: HashMap<usize, TaskRef, BuildHasherDefault<DefaultHasher>>,
    /// Tasks in `visited` whose own ancestors are not.
    stack: Vec<TaskRef>,
    watcher: Option<Arc<Watcher>>,
    /// The wait can end although some ancestor has not finished.
    has_alternatives: bool,
    /// A visited promise needs only the first of its inputs.
    needs_any_input: bool,
    is_out_of_memory: bool,
}

/// Collects the ancestors that enter the queue.
#[derive(Default)]
struct Watcher(Mutex<Queued>);

#[derive(Default)]
struct Queued {
    tasks: VecDeque<TaskRef>,
    is_out_of_memory: bool,
}

impl Listener for Watcher {
    fn notify(&self, task: &TaskHeader, _token: usize, event: Event) {
        if event == Event::Queued {
            let mut queued = self.0.lock();
            match queued.tasks.try_reserve(1) {
                Ok(()) => queued.tasks.push_back(task.to_ref()),
                Err(_) => queued.is_out_of_memory = true,
            }
        }
    }
}

fn is_queued(task: &TaskHeader) -> bool {
    task.state.phase() == Phase::Queued
}

impl Search {
    fn find_queued(&mut self, awaited: &dyn Awaited, pool: PoolId) -> Option<TaskRef> {
        if let Some(task) = self.find_newly_queued() {
            return Some(task);
        }
        while !self.is_out_of_memory {
            let Some(task) = self.stack.pop() else {
                let root = awaited.find_waiting(&mut self.cursor)?;
                self.push(&root);
                continue;
            };
            if task.pool() == pool && !is_queued(&task) {
                self.is_out_of_memory |= self.watch(&task).is_none();
            }
            if task.pool() == pool && is_queued(&task) {
                self.stack.push(task.clone());
                return Some(task);
            }
            self.push_parents(&task);
        }
        None
    }

    fn find_newly_queued(&mut self) -> Option<TaskRef> {
        let mut queued = self.watcher.as_ref()?.0.lock();
        self.is_out_of_memory |= queued.is_out_of_memory;
        while queued.tasks.pop_front_if(|task| !is_queued(task)).is_some() {}
        queued.tasks.front().cloned()
    }

    /// Returns `None` if memory is exhausted.
    fn watch(&mut self, task: &TaskHeader) -> Option<()> {
        if task.state.phase() != Phase::Finished {
            self.watcher = self.watcher.take().or_else(|| Arc::try_new(Watcher::default()));
            task.add_listener(Subscription::new(self.watcher.as_ref()?, 0)).ok()?;
            task.state.mark_watched();
        }
        Some(())
    }

    fn push_parents(&mut self, task: &TaskHeader) {
        // A promise may need only one of its inputs.
        self.has_alternatives |= task.pool() == PoolId::NONE && task.prerequisites().is_some();
        self.needs_any_input |= task.state.load().needs_any_input();
        // Also for a task that has just been cancelled, since those behind it rely on this.
        if let Some(strand) = Strand::of(task) {
            self.has_alternatives |= !strand.is_serial();
            strand.visit_predecessors(task, |predecessor| self.push(predecessor));
        }
        if let Some(prerequisites) = task.prerequisites()
            && task.state.phase() == Phase::Waiting
        {
            prerequisites.visit_dependencies(|dependency| _ = self.push(dependency));
        }
    }

    /// Returns whether the task is new to the search.
    fn push(&mut self, task: &TaskHeader) -> bool {
        if self.contains(task) {
            return false;
        }
        if self.visited.try_reserve(1).is_err() || self.stack.try_reserve(1).is_err() {
            self.is_out_of_memory = true;
            return false;
        }
        self.visited.insert(ptr::from_ref(task).addr(), task.to_ref());
        self.stack.push(task.to_ref());
        true
    }

    fn contains(&self, task: &TaskHeader) -> bool {
        self.visited.contains_key(&ptr::from_ref(task).addr())
    }
}

impl Drop for Search {
    fn drop(&mut self) {
        let Some(watcher) = &self.watcher else { return };
        for task in self.visited.values() {
            if task.state.load().is_watched() && !task.generation.has_forked() {
                task.remove_listener(&**watcher);
            }
        }
    }
}

impl<'a> WithAncestors<'a> {
    #[inline]
    pub fn new(awaited: &'a dyn Awaited, pool: PoolId) -> Self {
        Self { awaited, pool, search: Mutex::default() }
    }

    /// Returns whether an ancestor has entered the queue since the search passed it.
    pub fn has_newly_queued(&self) -> bool {
        self.search.lock().find_newly_queued().is_some()
    }

    /// Returns whether the search has passed a promise that needs only the first of its inputs.
    pub fn needs_any_input(&self) -> bool {
        self.search.lock().needs_any_input
    }

    /// Fails if the search is incomplete, or if `needs_all` and it has found the calling task.
    pub fn check(&self, needs_all: bool) -> Result<()> {
        let search = self.search.lock();
        if search.is_out_of_memory {
            return Err(error!(NoMemory, "out of memory for the dependencies of a wait"));
        }
        let is_exact = needs_all && !search.has_alternatives && !search.visited.is_empty();
        if is_exact && context::is_inside_task(|task| search.contains(task)) {
            return Err(error!(
                Deadlock,
                "a task cannot wait for its own dependent, or for a later task of its strand"
            ));
        }
        Ok(())
    }
}

impl Awaited for WithAncestors<'_> {
    fn is_ready(&self) -> bool {
        self.awaited.is_ready()
    }

    fn prepare_wait(&self) -> Key {
        self.awaited.prepare_wait()
    }

    fn wait(&self, key: Key, deadline: Deadline) {
        self.awaited.wait(key, deadline);
    }

    fn wake(&self) {
        self.awaited.wake();
    }

    fn visit_tasks(&self, visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>) {
        self.awaited.visit_tasks(visit);
    }

    #[inline]
    fn find_queued(&self, pool: PoolId) -> Option<TaskRef> {
        self.awaited.find_queued(pool).or_else(|| {
            let mut search = self.search.lock();
            let found = search.find_queued(self.awaited, pool);
            if search.is_out_of_memory {
                self.awaited.wake();
            }
            found
        })
    }

    fn find_task(&self, predicate: &dyn Fn(&TaskRef) -> bool) -> Option<TaskRef> {
        // This visits every ancestor, or else stops at one that is queued.
        self.find_queued(self.pool);
        let find_ancestor =
            || self.search.lock().visited.values().find(|task| predicate(task)).cloned();
        self.awaited.find_task(predicate).or_else(find_ancestor)
    }
}

// SAFETY: the pool's address is only compared.
unsafe impl Sync for WithAncestors<'_> {}
