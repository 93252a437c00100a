//! Futures: waiting for one task or for the first of several, callbacks, and cancelling a task.

use std::ops::ControlFlow;

use crate::{
    error::{Ending, Error, Result, ensure, error},
    heap::{Arc, try_collect},
    pool::{
        cancel_task, current,
        wait::{Needs, wait_for},
    },
    promise,
    scheduler::blocked::Awaited,
    sync::{EventCount, Key, Mutex},
    sys::{clock::Deadline, sanitizer},
    task::{
        Phase, PoolId, TaskHeader, TaskRef, context,
        listener::{Event, Listener, Registration, Subscription},
    },
};

/// Returns the task's final status, once it has one.
#[inline]
pub fn wait(task: &TaskHeader, deadline: Deadline) -> Result<Ending> {
    task.generation.check()?;
    if task.state.phase() != Phase::Finished {
        wait_unfinished(task, deadline)?;
    }
    let ending = task.state.ending().ok_or(Error::TIMEOUT)?;
    sanitizer::acquire(task);
    Ok(ending)
}

#[inline(never)]
fn wait_unfinished(task: &TaskHeader, deadline: Deadline) -> Result<()> {
    if deadline == Deadline::NEVER && is_current(task) {
        return Err(error!(Deadlock, "a task cannot wait for its own future"));
    }
    wait_for(task, Needs::All, deadline)
}

/// Returns whether this thread is inside the task or its callbacks.
fn is_current(task: &TaskHeader) -> bool {
    context::is_inside_task(|current| std::ptr::eq(current, task))
}

/// Finishes the task as cancelled, on this thread, unless it has started.
#[inline]
pub fn cancel(task: &TaskHeader, interrupt: bool) -> Result<()> {
    task.generation.check()?;
    if task.pool() == PoolId::NONE {
        return promise::cancel(task);
    }
    cancel_task(task, interrupt).ok_or(error!(Started, "the task has already started or finished"))
}

/// Has `callback` called once, with the task's final status: by the thread that finishes the task,
/// or by this one if it has finished, in which case the result is `None`. `callback` must not unwind.
pub fn add_callback(
    task: &TaskHeader,
    callback: impl Fn(Ending) + Send + Sync + 'static,
) -> Result<Option<Registration>> {
    task.generation.check()?;
    let callback = Arc::try_new(Callback(callback));
    let callback = callback.ok_or(error!(NoMemory, "out of memory for a callback"))?;
    sanitizer::release(&*callback);
    // SAFETY: no other code has the listener.
    let registration = unsafe { Registration::new(task, Subscription::new(&callback, 0)) }?;
    if registration.is_none() {
        let ending = wait(task, Deadline::PASSED)?;
        current::enter_callback(None, &|| callback.0(ending));
    }
    Ok(registration)
}

/// Has `callback` called once, with the index and final status of the first of `tasks` to finish
/// with a status that `is_decisive`. After an error it is never called. It must not unwind.
pub fn add_first_callback(
    tasks: &[&TaskHeader],
    is_decisive: impl Fn(Ending) -> bool + Send + Sync + 'static,
    callback: impl FnOnce(usize, Ending) + Send + 'static,
) -> Result<()> {
    const NO_MEMORY: Error = error!(NoMemory, "out of memory for a callback");
    tasks.iter().try_for_each(|task| task.generation.check())?;
    // The callback may free the caller's handles.
    let tasks = try_collect(tasks.iter().map(|task| task.to_ref())).ok_or(NO_MEMORY)?;
    let mut registrations = Vec::new();
    registrations.try_reserve_exact(tasks.len()).map_err(|_| NO_MEMORY)?;
    let shared = Arc::try_new((is_decisive, Mutex::new(Some((callback, registrations)))));
    let shared = shared.ok_or(NO_MEMORY)?;
    // A task that stays pending may be passed again any number of times, so it must keep nothing.
    let take_callback = |pending: &Mutex<Option<(_, Vec<Registration>)>>| {
        let (callback, registrations) = pending.lock().take()?;
        registrations.into_iter().for_each(Registration::remove);
        Some(callback)
    };
    for (index, task) in tasks.iter().enumerate() {
        let captured = shared.clone();
        let result = add_callback(task, move |ending| {
            let (is_decisive, pending) = &*captured;
            if let Some(callback) = is_decisive(ending).then(|| take_callback(pending)).flatten() {
                callback(index, ending);
            }
        });
        let registration = match result {
            Ok(registration) => registration,
            Err(error) => return take_callback(&shared.1).map_or(Ok(()), |_| Err(error)),
        };
        if let Some((_, registrations)) = &mut *shared.1.lock() {
            registrations.extend(registration);
        } else {
            registration.into_iter().for_each(Registration::remove);
            break;
        }
    }
    Ok(())
}

struct Callback<F>(F);

impl<F: Fn(Ending) + Send + Sync> Listener for Callback<F> {
    fn is_callback(&self) -> bool {
        true
    }

    fn notify(&self, task: &TaskHeader, _token: usize, event: Event) {
        if let Event::Finished(ending) = event {
            sanitizer::acquire(self);
            sanitizer::acquire(task);
            self.0(ending);
        }
    }
}

/// Returns whether `task` waits for dependencies or in a strand, or may have done so when its waiter
/// last looked for it in the queue.
fn has_ancestors(task: &TaskHeader) -> bool {
    task.prerequisites().is_some()
        && matches!(task.state.phase(), Phase::Waiting | Phase::Releasing | Phase::Queued)
}

/// See [`Awaited::find_waiting`].
fn find_waiting(tasks: &[&TaskHeader], cursor: &mut u64) -> Option<TaskRef> {
    let mut remaining = tasks[*cursor as usize..].iter().inspect(|_| *cursor += 1);
    remaining.find(|task| has_ancestors(task)).map(|task| task.to_ref())
}

impl Awaited for TaskHeader {
    fn is_ready(&self) -> bool {
        self.state.phase() == Phase::Finished
    }

    fn prepare_wait(&self) -> Key {
        self.state.load().key()
    }

    fn wait(&self, key: Key, deadline: Deadline) {
        // A claim changes the word too, but gives a waiter nothing to do.
        self.state.wait(deadline, self.spin(), |state| state.has_news_since(key));
    }

    fn wake(&self) {
        self.state.wake_waiters();
    }

    fn visit_tasks(&self, visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>) {
        let _ = visit(&self.as_task_ref());
    }

    fn find_waiting(&self, cursor: &mut u64) -> Option<TaskRef> {
        find_waiting(&[self], cursor)
    }

    fn may_depend_on(&self, pool: PoolId) -> bool {
        self.pool() == pool || has_ancestors(self) && self.state.phase() == Phase::Waiting
    }
}

/// Returns the index of a task that has finished, and its final status.
pub fn wait_any(tasks: &[&TaskHeader], deadline: Deadline) -> Result<(usize, Ending)> {
    ensure!(!tasks.is_empty(), "count ({}) must be at least 1", tasks.len());
    tasks.iter().try_for_each(|task| task.generation.check())?;
    let find_finished = || tasks.iter().position(|task| task.is_ready());
    if find_finished().is_none() {
        if deadline == Deadline::NEVER && tasks.iter().all(|task| is_current(task)) {
            return Err(error!(Deadlock, "a task cannot wait for its own future"));
        }
        let wakeup = Arc::try_new(Wakeup::default());
        let any =
            AnyOf { tasks, wakeup: wakeup.ok_or(error!(NoMemory, "out of memory for a wait"))? };
        let subscribed = if deadline == Deadline::PASSED { &[] } else { tasks };
        let subscribe =
            |task: &&TaskHeader| task.add_listener(Subscription::new(&any.wakeup, 0)).map(drop);
        let result = subscribed
            .iter()
            .try_for_each(subscribe)
            .and_then(|()| wait_for(&any, Needs::Any, deadline));
        tasks[0].generation.check()?;
        subscribed.iter().for_each(|task| task.remove_listener(&*any.wakeup));
        result?;
    }
    let index = find_finished().expect("the wait returns once a task has finished");
    Ok((index, wait(tasks[index], deadline)?))
}

#[derive(Default)]
struct Wakeup(EventCount);

impl Listener for Wakeup {
    fn notify(&self, _task: &TaskHeader, _token: usize, _event: Event) {
        self.0.notify_all();
    }
}

struct AnyOf<'a> {
    tasks: &'a [&'a TaskHeader],
    wakeup: Arc<Wakeup>,
}

impl Awaited for AnyOf<'_> {
    fn is_ready(&self) -> bool {
        self.tasks.iter().any(|task| task.is_ready())
    }

    fn prepare_wait(&self) -> Key {
        self.wakeup.0.prepare_wait()
    }

    fn wait(&self, key: Key, deadline: Deadline) {
        self.wakeup.0.wait(key, deadline, self.tasks[0].spin());
    }

    fn wake(&self) {
        self.wakeup.0.notify_all();
    }

    fn visit_tasks(&self, visit: &mut dyn FnMut(&TaskRef) -> ControlFlow<()>) {
        let _ = self.tasks.iter().try_for_each(|task| visit(&task.as_task_ref()));
    }

    fn find_waiting(&self, cursor: &mut u64) -> Option<TaskRef> {
        find_waiting(self.tasks, cursor)
    }

    fn may_depend_on(&self, pool: PoolId) -> bool {
        self.tasks.iter().any(|task| task.may_depend_on(pool))
    }
}
