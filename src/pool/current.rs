//! The calling thread's relation to pools: the typed view of `task::context`.

use std::{cell::Cell, ptr};

use super::{Pool, activity::Worker, state::TimerKind};
use crate::{
    error::Ending,
    sync::{EventCount, Spin, const_thread_local},
    sys::{cancellation::without_cancellation, clock::Deadline},
    task::{
        PoolId, TaskHeader,
        context::{self, Context, Stage},
    },
};

const_thread_local! {
    static OWNER: Cell<Option<(u64, Option<TimerKind>)>> = Cell::new(None);
}

/// Marks this thread as one that the library started for `pool`: a timer thread, or else a worker.
/// That lasts through the thread-local destructors, which must not wait for it to be joined.
pub(super) fn mark_library_thread(pool: &Pool, timer: Option<TimerKind>) {
    OWNER.with(|owner| owner.set(Some((pool.serial_number, timer))));
}

pub(super) fn is_library_thread_of(pool: &Pool) -> bool {
    OWNER.with(Cell::get).is_some_and(|(serial_number, _)| serial_number == pool.serial_number)
}

/// Returns which of `pool`'s timer threads this is.
pub(super) fn get_timer_kind(pool: &Pool) -> Option<TimerKind> {
    OWNER.with(Cell::get).filter(|_| is_library_thread_of(pool))?.1
}

/// Returns the pool whose task, hook or callback `context` belongs to.
pub fn get_pool(context: &Context) -> Option<&Pool> {
    // SAFETY: only `enter_as` creates contexts, from a pool that it borrows.
    unsafe { context.pool().0.cast::<Pool>().as_ref() }
}

/// Returns this thread's record in that pool, if it is one of its workers.
pub fn get_worker(context: &Context) -> Option<&Worker> {
    // SAFETY: as in `get_pool`.
    unsafe { context.worker().cast::<Worker>().as_ref() }
}

/// Returns the pool that this thread is a worker of, and its record there.
pub(super) fn find_own_worker(context: &Context) -> Option<(&Pool, &Worker)> {
    context.chain().find_map(|context| get_pool(context).zip(get_worker(context)))
}

/// Returns this thread's record in `pool`, if it is one of its workers.
pub fn find_worker_in<'a>(context: &'a Context, pool: &Pool) -> Option<&'a Worker> {
    context.chain().filter(|context| context.pool() == pool.id()).find_map(get_worker)
}

/// Returns whether this is one of `pool`'s workers or timer threads.
pub(super) fn is_thread_of(pool: &Pool) -> bool {
    is_library_thread_of(pool)
        || context::with_current(|context| find_worker_in(context, pool).is_some())
}

/// Returns whether the pool's idleness or termination waits for this thread.
pub(super) fn is_inside(pool: &Pool) -> bool {
    is_library_thread_of(pool)
        || context::with_current(|current| current.chain().any(|outer| outer.pool() == pool.id()))
}

pub(super) fn is_in_thread_factory_of(pool: &Pool) -> bool {
    context::with_current(|current| {
        current
            .chain()
            .any(|outer| outer.pool() == pool.id() && outer.stage.get() == Stage::Spawning)
    })
}

/// Runs user code inline, in a new context for `pool`.
pub(super) fn enter<R>(pool: &Pool, work: impl FnOnce(&Context) -> R) -> R {
    context::with_current(|current| {
        let worker = find_worker_in(current, pool);
        without_cancellation(|| enter_as(pool, worker, work))
    })
}

/// Runs a future's callback in a new context. `pool` is that of a task that has yet to retire.
pub fn enter_callback(pool: Option<&Pool>, callback: &dyn Fn()) {
    let run = |context: &Context| {
        context.stage.set(Stage::Finishing);
        callback();
    };
    match pool {
        Some(pool) => enter(pool, run),
        // SAFETY: null stands for no pool and no worker, and user code catches its own panics.
        None => without_cancellation(|| unsafe { context::enter(PoolId::NONE, ptr::null(), run) }),
    }
}

/// As [`enter`], with thread cancellation left as it is.
#[inline]
pub(super) fn enter_as<R>(
    pool: &Pool,
    worker: Option<&Worker>,
    work: impl FnOnce(&Context) -> R,
) -> R {
    // SAFETY: the pointers have the types that `get_pool` and `get_worker` read, and user code
    // catches its own panics.
    unsafe { context::enter(pool.id(), worker.map_or(ptr::null(), ptr::from_ref).cast(), work) }
}

/// Returns whether the current task has been interrupted, and if so records that it has seen that.
pub fn observe_interrupt() -> bool {
    context::with_current(|context| {
        let is_interrupted = context
            .interrupt_source()
            .is_some_and(|task| task.state.load().is_interrupted() || task.deadline().has_passed())
            || get_pool(context).is_some_and(Pool::is_stopping);
        if is_interrupted {
            context.merge_outcome(Ending::Interrupted);
        }
        is_interrupted
    })
}

/// Blocks until `deadline`, or until the current task is interrupted.
pub fn sleep_until(deadline: Deadline) {
    context::with_current(|context| {
        let Some(pool) = get_pool(context).filter(|pool| !pool.generation.has_forked()) else {
            let event = EventCount::default();
            event.wait(event.prepare_wait(), deadline, Spin::NEVER);
            return;
        };
        let key = pool.events.stop.prepare_wait();
        match context.interrupt_source().filter(|_| context.stage.get() == Stage::Running) {
            Some(task) => sleep_on_task(pool, task, deadline.min(task.deadline())),
            None if pool.is_stopping() => {}
            None => _ = pool.events.stop.wait(key, deadline, Spin::NEVER),
        }
    });
}

/// Blocks on the task's state word, which a cancel wakes, and lists it for `shutdown_now` to wake.
fn sleep_on_task(pool: &Pool, task: &TaskHeader, deadline: Deadline) {
    /// How often to check for `shutdown_now` if there is no memory to list the task.
    const POLL_INTERVAL_NS: i64 = 10_000_000;
    let must_wake = || task.state.load().is_interrupted() || pool.is_stopping();
    while !must_wake() && !deadline.has_passed() {
        let mut state = pool.lock();
        if state.sleeping_tasks.try_reserve(1).is_err() {
            drop(state);
            let deadline = deadline.min(Deadline::after(POLL_INTERVAL_NS));
            task.state.wait(deadline, Spin::NEVER, |_| must_wake());
            continue;
        }
        state.sleeping_tasks.push(task.to_ref());
        drop(state);
        task.state.wait(deadline, Spin::NEVER, |_| must_wake());
        let mut state = pool.lock();
        let index = state.sleeping_tasks.iter().position(|other| ptr::eq(&**other, task));
        state.sleeping_tasks.swap_remove(index.expect("the task was listed above"));
    }
}
