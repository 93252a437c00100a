//! The workers that are blocked in an untimed wait, and what to do once all of them are.

use std::ops::ControlFlow;

use crate::{
    sync::Key,
    sys::clock::Deadline,
    task::{Phase, PoolId, TaskRef, context::Context},
};

/// Something that a thread can wait for. Other workers call these methods too, under the pool's
/// mutex, while a worker is blocked on it.
pub trait Awaited: Sync {
    fn is_ready(&self) -> bool;

    /// Returns a key for [`Self::wait`]. It must be called before the condition is checked.
    fn prepare_wait(&self) -> Key;

    /// Blocks until [`Self::is_ready`] or [`Self::find_queued`] may have changed since `key`, or
    /// until [`Self::wake`] or `deadline`.
    fn wait(&self, key: Key, deadline: Deadline);

    fn wake(&self);

    /// Passes `visit` each task that the wait may be for, with no lock held.
    fn visit_tasks(&self, visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>);

    /// Returns one of those tasks that is queued in `pool`.
    fn find_queued(&self, pool: PoolId) -> Option<TaskRef> {
        self.find_task(&|task| task.pool() == pool && task.state.phase() == Phase::Queued)
    }

    /// Returns the next of those tasks that waits for dependencies or in a strand. `cursor` starts
    /// at 0, and records which have been passed.
    fn find_waiting(&self, _cursor: &mut u64) -> Option<TaskRef> {
        None
    }

    /// Returns false if no worker of `pool` could ever end this wait.
    fn may_depend_on(&self, _pool: PoolId) -> bool {
        true
    }

    fn find_task(&self, predicate: &dyn Fn(&TaskRef) -> bool) -> Option<TaskRef> {
        let mut found = None;
        self.visit_tasks(&mut |task| {
            found = predicate(task).then(|| task.clone());
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }
}

/// The context of a blocked worker.
#[derive(Clone, Copy)]
struct BlockedContext(&'static Context);

// SAFETY: by the contract of `BlockedWorkers::insert`, nothing writes it while others can read it.
unsafe impl Send for BlockedContext {}

struct Waiter {
    context: BlockedContext,
    awaited: &'static dyn Awaited,
    /// The worker is below its nesting limit, so it can run a task inline.
    can_nest: bool,
    /// A task that another worker has asked this one to run.
    delegated: Option<TaskRef>,
}

/// What the worker that has just blocked must do.
pub enum Decision {
    Block,
    StartWorker,
    RunInline(TaskRef),
    /// Its task is queued, and no worker can ever run it.
    Fail,
}

/// Under the pool's mutex.
#[derive(Default)]
pub struct BlockedWorkers {
    /// Has capacity for every worker.
    waiters: Vec<Waiter>,
}

impl BlockedWorkers {
    /// Makes `insert` infallible for `worker_count` workers. Returns false if memory is exhausted.
    pub fn reserve(&mut self, worker_count: usize) -> bool {
        self.waiters.try_reserve(worker_count).is_ok()
    }

    pub fn count(&self) -> usize {
        self.waiters.len()
    }

    /// # Safety
    /// Until the matching [`Self::remove`], `awaited` must stay alive, and `context` must not change
    /// while [`Self::resolve_stall`] may be called.
    pub unsafe fn insert(&mut self, context: &Context, awaited: &dyn Awaited, can_nest: bool) {
        // SAFETY: guaranteed by the caller.
        let (context, awaited) = unsafe {
            std::mem::transmute::<(&Context, &dyn Awaited), (&Context, &dyn Awaited)>((
                context, awaited,
            ))
        };
        self.waiters.push(Waiter {
            context: BlockedContext(context),
            awaited,
            can_nest,
            delegated: None,
        });
    }

    /// Returns the task that has been delegated to the worker meanwhile.
    pub fn remove(&mut self, context: &Context, awaited: &dyn Awaited) -> Option<TaskRef> {
        let index = self.waiters.iter().rposition(|other| {
            std::ptr::eq(other.context.0, context) && std::ptr::addr_eq(other.awaited, awaited)
        });
        self.waiters.swap_remove(index.expect("the waiter was inserted")).delegated
    }

    /// Makes every blocked worker decide again.
    pub fn wake_all(&self) {
        self.waiters.iter().for_each(|waiter| waiter.awaited.wake());
    }

    /// Decides for the newest waiter, given that every worker is blocked. If another waiter must
    /// act instead, this wakes it, and it then reaches the same decision for itself.
    pub fn resolve_stall(&mut self, pool: PoolId, can_grow: bool) -> Decision {
        if let Some(waiter) = self.waiters.iter().find(|waiter| waiter.awaited.is_ready()) {
            // A completion queue wakes one reader, which may be another thread that then empties it.
            waiter.awaited.wake();
            return Decision::Block;
        }
        // The age of a waiter is 0 for the newest.
        let find_runnable = |can_nest: bool| {
            let mut waiters = self.waiters.iter().rev().enumerate();
            waiters.find_map(|(age, waiter)| {
                let task = (waiter.can_nest == can_nest).then(|| waiter.awaited.find_queued(pool));
                Some((age, waiter, task??))
            })
        };
        let Some((age, waiter, task)) = find_runnable(true).or_else(|| find_runnable(false)) else {
            return Decision::Block;
        };
        let decision = if can_grow {
            return Decision::StartWorker;
        } else if waiter.can_nest {
            Decision::RunInline(task.clone())
        } else if self.has_external_wait(pool) {
            return Decision::Block;
        } else {
            Decision::Fail
        };
        if age > 0 {
            waiter.awaited.wake();
            return Decision::Block;
        }
        if matches!(decision, Decision::Fail) && self.try_delegate(task) {
            return Decision::Block;
        }
        decision
    }

    /// Passes `task`, which the newest waiter needs and cannot nest, to a worker that waits for that
    /// waiter, directly or through others. That worker could not have continued before `task` anyway.
    fn try_delegate(&mut self, task: TaskRef) -> bool {
        // A breadth-first search. The waiters from `boundary` onwards are known to need `task`.
        let mut boundary = self.waiters.len() - 1;
        for needed_index in (0..self.waiters.len()).rev() {
            if needed_index < boundary {
                break;
            }
            let context = self.waiters[needed_index].context;
            let is_on_stack = |other: &TaskRef| {
                other.state.phase() == Phase::Claimed
                    && context.0.is_inside_task(|own| std::ptr::eq(own, &**other))
            };
            for index in (0..boundary).rev() {
                let waiter = &mut self.waiters[index];
                if waiter.awaited.find_task(&is_on_stack).is_none() {
                    continue;
                }
                if waiter.can_nest {
                    waiter.delegated = Some(task);
                    waiter.awaited.wake();
                    return true;
                }
                boundary -= 1;
                self.waiters.swap(index, boundary);
            }
        }
        false
    }

    /// Returns whether some worker waits only for a timer or another pool, and so will continue.
    fn has_external_wait(&self, pool: PoolId) -> bool {
        let needs_worker = |task: &TaskRef| {
            task.pool() == pool && matches!(task.state.phase(), Phase::Queued | Phase::Claimed)
        };
        let is_pending = |task: &TaskRef| task.state.phase() != Phase::Finished;
        self.waiters.iter().any(|Waiter { awaited, .. }| {
            awaited.find_task(&needs_worker).is_none() && awaited.find_task(&is_pending).is_some()
        })
    }
}
