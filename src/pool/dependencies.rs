//! Submitting a task that has dependencies or a strand, and acting on a dependency that finishes.

use super::{
    Pool,
    complete::cancel_task,
    strand::Strand,
    submit::Submit,
    waiting::{self, ReadyTask},
};
use crate::{
    error::{Ending, Result, ensure},
    task::{
        Options, PoolId, TaskHeader, TaskRef,
        prerequisites::{Dependent, MAX_DEPENDENCY_COUNT, add_dependencies, remove_dependencies},
    },
};

/// Checks `dependencies`, and returns the value of `Options::dependency_count`.
#[inline]
pub fn count(dependencies: &[&TaskHeader]) -> Result<u32> {
    let count = dependencies.len();
    ensure!(count <= MAX_DEPENDENCY_COUNT, "dependency_count ({}) exceeds INT32_MAX", count);
    dependencies.iter().try_for_each(|dependency| dependency.generation.check())?;
    Ok(count as u32)
}

/// Accepts `task`, or withdraws it and returns why. It must have been created with the same
/// `options`, which count `dependencies`. Those are not used once any user code has run.
#[inline(always)]
pub fn submit(
    pool: &Pool,
    task: TaskRef,
    dependencies: &[&TaskHeader],
    options: &Options,
) -> Result<()> {
    match options.has_prerequisites() {
        true => submit_waiting(pool, task, dependencies, options),
        false => pool.submit(task.into(), options),
    }
}

#[inline(never)]
fn submit_waiting(
    pool: &Pool,
    task: TaskRef,
    dependencies: &[&TaskHeader],
    options: &Options,
) -> Result<()> {
    pool.trace_dependencies(&task, dependencies);
    add_dependencies(&task, dependencies);
    let strand = Strand::of(&task);
    if strand.is_none() && task.is_resolved() && !task.state.load().is_start_forbidden() {
        return pool.submit(task.into(), &Options { overflows: true, ..*options });
    }
    let submit = Submit::new(pool, options);
    let result = submit.ensure_timer_thread().and_then(|()| match strand {
        Some(strand) => strand.submit(&submit, &task),
        None => waiting::accept(pool, &task, || task.is_resolved()).map(|busy_guard| {
            if let Some(task) = busy_guard.as_ref().and_then(|_| ReadyTask::new(&task)) {
                task.enqueue();
            }
        }),
    });
    if let Err(error) = result {
        remove_dependencies(&task);
        return Err(submit.withdraw(task.into(), error));
    }
    if task.state.load().is_start_forbidden() {
        cancel_task(&task, false);
    }
    Ok(())
}

/// Tells a task that one of its dependencies has finished with `ending`. Returns the task if it is
/// ready to be queued.
#[inline]
pub fn resolve(dependent: Dependent, ending: Ending) -> Option<ReadyTask> {
    if dependent.is_cancelled_by(ending) {
        // If the task is still new, its submitter sees the flag and cancels it.
        dependent.task().state.forbid_start();
        cancel_task(dependent.task(), false);
    }
    // A promise has dependencies only so that a worker that waits for it can find them.
    let task = dependent
        .resolve()
        .filter(|task| task.pool() != PoolId::NONE && !task.generation.has_forked())?;
    match Strand::of(&task) {
        Some(strand) => strand.advance(),
        None => ReadyTask::from_ref(task),
    }
}
