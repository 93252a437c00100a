//! Runs the pool under every interleaving that loom reaches within its preemption bound. A lost
//! wake-up is reported as a deadlock, and a missing memory ordering as a data race on a
//! [`RacyCounter`].

#![cfg(loom)]

mod blocked_workers;
mod c_handles;
mod capacity;
mod completion;
mod composition;
mod deque;
mod dropped_workers;
mod fork_join;
mod groups;
mod host_lock;
mod interrupts;
mod listeners;
mod memory;
mod nested_waits;
mod primitives;
mod queue_order;
mod segmented_queue;
mod shutdown;
mod slab;
mod waking;
mod worker_info;

use std::{sync::Arc, time::Duration};

use bobbin::{Builder, Config, Executor, ThreadPool};
use loom::{
    cell::UnsafeCell,
    sync::{Condvar, Mutex},
    thread,
};

const STACK_WORDS: usize = 1 << 13;
const FOREVER: Duration = Duration::MAX;

fn create_fixed_config(threads: usize) -> Config {
    Config { max_threads: Some(threads), spin: Some(Duration::ZERO), ..Config::default() }
}

fn spawn<T: Send + 'static>(
    function: impl FnOnce() -> T + Send + 'static,
) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(STACK_WORDS).spawn(function).unwrap()
}

fn check_model(config: Config, scenario: fn(&ThreadPool)) {
    check_with_preemptions(2, config, scenario);
}

/// Checks a model with one preemption, because two would take minutes.
fn check_large_model(config: Config, scenario: fn(&ThreadPool)) {
    check_with_preemptions(1, config, scenario);
}

/// Runs `scenario` on a new pool, then asserts that the pool terminates with consistent counters.
fn check_with_preemptions(preemptions: usize, config: Config, scenario: fn(&ThreadPool)) {
    explore(preemptions, move || {
        let pool = create_pool(config);
        scenario(&pool);
        shut_down_and_verify(&pool);
    });
}

fn explore(preemptions: usize, scenario: impl Fn() + Copy + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = checker.preemption_bound.or(Some(preemptions));
    checker.max_branches = 20_000;
    checker.check(move || spawn(scenario).join().unwrap());
}

fn create_pool(config: Config) -> ThreadPool {
    create_builder(config).build().unwrap()
}

/// Returns a builder whose workers run on loom threads.
fn create_builder(config: Config) -> Builder {
    let factory = |worker: bobbin::NewWorker| {
        spawn(|| worker.run());
        true
    };
    ThreadPool::builder(config).thread_factory(factory)
}

fn shut_down_and_verify(pool: &Executor) {
    // The shutdown models explore the interleavings after this point.
    loom::skip_branch();
    pool.shutdown().unwrap();
    pool.await_termination(FOREVER).unwrap();
    let stats = pool.stats().unwrap();
    let started_count = stats.completed + stats.interrupted;
    assert_eq!(stats.submitted, started_count + stats.cancelled + stats.discarded);
}

/// Runs `steps` under a single schedule, then yields until the other threads block. This reserves
/// the model's preemptions for the code that follows.
fn set_up<T>(steps: impl FnOnce() -> T) -> T {
    const YIELD_COUNT: usize = 8;
    loom::stop_exploring();
    let result = steps();
    (0..YIELD_COUNT).for_each(|_| thread::yield_now());
    loom::explore();
    result
}

/// A countdown latch: `wait` returns once the count is zero.
#[derive(Clone)]
struct Latch(Arc<(Mutex<usize>, Condvar)>);

impl Latch {
    fn new(count: usize) -> Self {
        Self(Arc::new((Mutex::new(count), Condvar::new())))
    }

    fn count_down(&self) {
        *self.0.0.lock().unwrap() -= 1;
        self.0.1.notify_all();
    }

    fn wait(&self) {
        let mut count = self.0.0.lock().unwrap();
        while *count > 0 {
            count = self.0.1.wait(count).unwrap();
        }
    }

    /// Returns a task that counts down and then waits for the count to reach zero.
    fn create_barrier_task(&self) -> impl FnOnce() + Send + 'static {
        let latch = self.clone();
        move || {
            latch.count_down();
            latch.wait();
        }
    }
}

/// An unsynchronized counter. Loom reports any pair of accesses that the pool does not order.
#[derive(Clone)]
struct RacyCounter(Arc<UnsafeCell<usize>>);

// SAFETY: loom checks each access, and panics before a racy one happens.
unsafe impl Send for RacyCounter {}

impl RacyCounter {
    #[allow(clippy::arc_with_non_send_sync)]
    fn new() -> Self {
        Self(Arc::new(UnsafeCell::new(0)))
    }

    fn add(&self, amount: usize) -> usize {
        // SAFETY: see the type.
        self.0.with_mut(|count| unsafe {
            *count += amount;
            *count
        })
    }

    fn get(&self) -> usize {
        self.add(0)
    }

    /// Returns a task that increments the counter and asserts that the result is `position`.
    fn create_step(&self, position: usize) -> impl FnOnce() + Send + 'static {
        let counter = self.clone();
        counter.record_submitter_write(position);
        move || assert_eq!(counter.add(1), position)
    }

    /// Writes the counter before the first task is submitted, so that a missing happens-before edge
    /// from submit to start is a data race.
    fn record_submitter_write(&self, position: usize) {
        if position == 1 {
            assert_eq!(self.get(), 0);
        }
    }
}
