//! Scopes: any number of closures that borrow from the caller's stack, and may run in parallel.
//!
//! The closures wait in a lock-free queue. A spawn offers other threads one fork, which drains that
//! queue, so the deque holds a few entries however many closures there are.

use std::{
    any::Any,
    cell::Cell,
    ffi::c_void,
    fmt,
    panic::{self, AssertUnwindSafe},
};

use crossbeam_queue::SegQueue;

use crate::{
    error::Result,
    fork_join::AbortOnUnwind,
    pool::{
        Pool,
        fork_scope::{ForkScope, with_fork_scope},
    },
    sync::{Mutex, const_thread_local},
    task::{closure::catch_panic, context::Context, fork::Fork},
};

const_thread_local! { static SCOPE_DEPTH: Cell<usize> = Cell::new(0); }

type Closure<'env> = Box<dyn FnOnce(&Scope<'_, 'env>) + Send + 'env>;

struct Shared<'env> {
    closures: SegQueue<Closure<'env>>,
    first_panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Spawns closures that may borrow for `'env`; see [`Executor::scope`](crate::Executor::scope).
///
/// It is not `Sync`: each spawned closure receives the scope of the thread that runs it.
pub struct Scope<'a, 'env> {
    pool: &'a Pool,
    shared: &'a Shared<'env>,
    fork_scope: &'a ForkScope,
    fork: &'a Fork<'a>,
    /// The depth of the deque when this scope's own offers are its newest entries.
    deque_len: Cell<usize>,
    offered_count: Cell<usize>,
    /// The value of `SCOPE_DEPTH` while no other scope is open inside this one.
    depth: usize,
}

impl<'env> Scope<'_, 'env> {
    /// Has `closure` run before the scope returns, possibly on another thread.
    pub fn spawn(&self, closure: impl FnOnce(&Scope<'_, 'env>) + Send + 'env) {
        self.shared.closures.push(Box::new(closure));
        let deque = self.fork_scope;
        // Inside a nested join, an offer would break the deque's stack order. In a forked child, a
        // thread that no longer exists may hold the deque's mutex or the pool's.
        if deque.pending_count() != self.deque_len.get() || self.pool.generation.has_forked() {
            return;
        }
        let mut offered_count = self.offered_count.get();
        // If the deque shrank below an inner scope's `deque_len`, a join could restore that length.
        let is_innermost = SCOPE_DEPTH.with(Cell::get) == self.depth;
        while is_innermost && offered_count > 0 && deque.try_join_completed() {
            offered_count -= 1;
        }
        if deque.stealable_count().min(offered_count) < deque.worker_limit {
            // SAFETY: `participate` joins the offers.
            offered_count += usize::from(unsafe { deque.push(self.pool, self.fork) });
        }
        self.offered_count.set(offered_count);
        self.deque_len.set(deque.pending_count());
    }

    fn run<R>(&self, closure: impl FnOnce(&Self) -> R) -> Option<R> {
        let result = panic::catch_unwind(AssertUnwindSafe(|| closure(self)));
        let keep_first = |payload| {
            let mut first_panic = self.shared.first_panic.lock();
            let later = first_panic.replace(payload).and_then(|first| first_panic.replace(first));
            drop(first_panic);
            catch_panic(|| drop(later));
        };
        result.map_err(keep_first).ok()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// Runs `body`, then the queued closures until there are none, and joins the offers that they made.
/// A thread that spawns is in this function, and drains the queue afterwards, so none is left over.
fn participate<'env>(
    context: &Context,
    fork_scope: &ForkScope,
    pool: &Pool,
    shared: &Shared<'env>,
    body: impl FnOnce(&Scope<'_, 'env>),
) {
    let (mut arg, mut storage) = ((pool, shared), std::mem::MaybeUninit::uninit());
    // SAFETY: the pool and the queue are `Sync`, and `arg` outlives the fork.
    let fork =
        unsafe { Fork::new_in(&mut storage, context, run_participant, (&raw mut arg).cast()) };
    let (deque_len, offered_count) = (Cell::new(fork_scope.pending_count()), Cell::new(0));
    let depth = SCOPE_DEPTH.with(Cell::get) + 1;
    SCOPE_DEPTH.with(|current| current.set(depth));
    let scope = Scope { pool, shared, fork_scope, fork, deque_len, offered_count, depth };
    AbortOnUnwind::run(|| {
        body(&scope);
        while !pool.generation.has_forked()
            && let Some(closure) = shared.closures.pop()
        {
            scope.run(closure);
        }
        for _ in 0..scope.offered_count.get() {
            fork_scope.join(pool, context, fork);
        }
    });
    SCOPE_DEPTH.with(|current| current.set(depth - 1));
    fork.merge_outcomes(context);
}

unsafe extern "C-unwind" fn run_participant(arg: *mut c_void) {
    // SAFETY: this is the argument that `participate` gave its fork.
    let (pool, shared) = unsafe { *arg.cast::<(&Pool, &Shared)>() };
    ForkScope::with_current(|context, scope| participate(context, scope, pool, shared, |_| ()));
}

/// Runs `body` and every closure that is spawned. The first panic resumes once all have returned.
pub fn scope<'env, R>(pool: &Pool, body: impl FnOnce(&Scope<'_, 'env>) -> R) -> Result<R> {
    let shared = Shared { closures: SegQueue::new(), first_panic: Mutex::default() };
    let mut value = None;
    let outcome = with_fork_scope(pool, |context, fork_scope| {
        participate(context, fork_scope, pool, &shared, |scope| value = scope.run(body));
    })?;
    if let Some(payload) = shared.first_panic.lock().take() {
        panic::resume_unwind(payload);
    }
    outcome.into_result().map(|()| value.expect("the body did not panic"))
}
