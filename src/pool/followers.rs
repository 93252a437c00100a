//! Notifying whatever follows a task that has finished: its strand, its waiters, its dependents and
//! then its callbacks, which may take any time.

use super::{
    Pool, current,
    deferred::{self, Deferred},
    dependencies,
    strand::Strand,
};
use crate::{
    error::Ending,
    task::{
        FinishedTask, TaskHeader,
        prerequisites::{Dependent, remove_dependencies},
    },
};

impl Pool {
    /// Follows the finish of one of this pool's tasks, which has yet to retire.
    pub(super) fn notify_followers(&self, task: FinishedTask) {
        notify(Some(self), task);
    }

    /// Follows the claim of a waiting task that will never run. It precedes the task's callbacks,
    /// which may wait for a task that is behind it in its strand.
    pub(super) fn remove_waiting_task(&self, task: &TaskHeader) {
        self.waiting.count_removal();
        self.waiting.release_excess_memory();
        remove_dependencies(task);
        if let Some(ready) = Strand::of(task).and_then(Strand::advance) {
            ready.enqueue();
        }
    }
}

/// Follows the completion of a promise. If callbacks are nested deeply, it returns at once, and the
/// followers are notified after the innermost callback has returned.
pub fn notify_promise_followers(promise: FinishedTask) {
    Deferred::Followers(promise, |promise| notify(None, promise)).run_or_defer();
}

#[inline(never)]
fn notify(pool: Option<&Pool>, task: FinishedTask) {
    let header = task.header();
    if let Some(ready) = Strand::of(header).and_then(|strand| strand.hand_over(header)) {
        ready.enqueue();
    }
    let (mut followers, ending) = (task.take_followers(), task.ending());
    let mut resolve_dependents = || {
        while let Some(dependent) = Dependent::take_next(&mut followers) {
            if let Some(ready) = dependencies::resolve(dependent, ending) {
                ready.enqueue();
            }
        }
    };
    match ending {
        Ending::Completed => resolve_dependents(),
        // The callbacks of one cancelled dependent may wait for another dependent.
        _ => deferred::defer_during(resolve_dependents),
    }
    while let Some(callback) = followers.next_callback() {
        current::enter_callback(pool, &callback);
    }
}
