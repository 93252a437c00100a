//! Bounding the recursion of callbacks that cancel tasks or complete promises, whose own callbacks
//! and dependents do the same.
//!
//! Such callbacks nest up to a small depth. The innermost then collects those tasks in a list, and
//! its caller finishes them in a loop after it has returned.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    ptr,
};

use super::Pool;
use crate::{
    error::{Ending, Result},
    heap::Arc,
    sync::const_thread_local,
    task::{ClaimedTask, FinishedTask, Phase, TaskHeader, context},
};

const MAX_DEPTH: u32 = 8;

/// A claimed task that will never run.
pub struct Unrun {
    pub pool: Arc<Pool>,
    pub task: ClaimedTask,
    pub ending: Ending,
    /// Runs its callbacks and finishes it.
    pub finish: fn(&Pool, ClaimedTask, Ending),
}

pub enum Deferred {
    Unrun(Unrun),
    /// A promise that has been completed, and the function that notifies its followers.
    Followers(FinishedTask, fn(FinishedTask)),
}

type List = RefCell<VecDeque<Deferred>>;

const_thread_local! { static DEPTH: Cell<u32> = Cell::new(0); }
const_thread_local! { static LIST: Cell<*const List> = Cell::new(ptr::null()); }

fn with_list<R>(work: impl FnOnce(&mut VecDeque<Deferred>) -> R) -> Option<R> {
    // SAFETY: the pointer is null, or to a local of a `with_new_list` that has not returned.
    Some(work(&mut unsafe { LIST.with(Cell::get).as_ref() }?.borrow_mut()))
}

impl Deferred {
    fn header(&self) -> Option<&TaskHeader> {
        match self {
            Self::Unrun(unrun) => unrun.task.header(),
            Self::Followers(promise, _) => Some(promise.header()),
        }
    }

    fn run(self) {
        match self {
            Self::Unrun(Unrun { pool, task, ending, finish }) => finish(&pool, task, ending),
            Self::Followers(promise, notify) => notify(promise),
        }
    }

    /// Finishes the task now, or else before the outermost such call on this thread returns.
    pub fn run_or_defer(self) {
        if with_list(|list| list.try_reserve(1).is_ok()) == Some(true) {
            with_list(|list| list.push_back(self));
            return;
        }
        let depth = DEPTH.with(|depth| depth.replace(depth.get() + 1));
        if depth < MAX_DEPTH {
            self.run();
        } else {
            with_new_list(|| self.run());
        }
        DEPTH.with(|current| current.set(depth));
    }
}

/// Runs `work`, and then whatever it has deferred.
fn with_new_list(work: impl FnOnce()) {
    let list = List::default();
    let outer_list = LIST.with(|current| current.replace(&list));
    work();
    while let Some(next) = with_list(VecDeque::pop_front).flatten() {
        next.run();
    }
    LIST.with(|current| current.set(outer_list));
}

/// Runs `work`, and none of the callbacks of the tasks that it cancels until it has returned.
pub fn defer_during(work: impl FnOnce()) {
    if with_list(|_| ()).is_some() { work() } else { with_new_list(work) }
}

/// Returns whether this thread has deferred tasks.
pub fn has_tasks() -> bool {
    with_list(|list| !list.is_empty()) == Some(true)
}

/// Finishes `header` ahead of the others if this thread has deferred it. Fails at the nesting limit.
pub fn finish_task(header: &TaskHeader) -> Result<()> {
    let find_index = |list: &mut VecDeque<Deferred>| {
        // An awaited task is usually the next one, or the one that the callback has just cancelled.
        let mut indices = (0..list.len()).flat_map(|index| [index, list.len() - 1 - index]);
        indices.find(|&index| list[index].header().is_some_and(|task| ptr::eq(task, header)))
    };
    if header.state.phase() == Phase::Claimed
        && let Some(index) = with_list(find_index).flatten()
    {
        context::check_nesting()?;
        with_list(|list| list.remove(index)).flatten().into_iter().for_each(Deferred::run);
    }
    Ok(())
}

/// Finishes deferred tasks until `is_done`, for a callback whose wait may depend on them. Fails at
/// the nesting limit.
pub fn finish_until(is_done: impl Fn() -> bool) -> Result<()> {
    while has_tasks() && !is_done() {
        context::check_nesting()?;
        with_list(VecDeque::pop_front).flatten().into_iter().for_each(Deferred::run);
    }
    Ok(())
}
