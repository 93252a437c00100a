//! The mutex, the event count and the parker in isolation.

use std::sync::Arc;

use bobbin::internals::{Deadline, EventCount, Parker, RawMutex, Spin};
use loom::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::JoinHandle,
};

use crate::{RacyCounter, explore, set_up, spawn};

#[derive(Clone)]
struct LockedCounter {
    mutex: Arc<RawMutex>,
    counter: RacyCounter,
}

impl LockedCounter {
    fn new() -> Self {
        Self { mutex: Arc::default(), counter: RacyCounter::new() }
    }

    fn add(&self, amount: usize) -> usize {
        self.mutex.acquire();
        let sum = self.counter.add(amount);
        self.mutex.release();
        sum
    }

    fn spawn_increment(&self) -> JoinHandle<usize> {
        let counter = self.clone();
        spawn(move || counter.add(1))
    }
}

#[test]
fn unlock_wakes_blocking_thread_and_publishes_writes() {
    explore(3, || {
        let counter = LockedCounter::new();
        let thread = counter.spawn_increment();
        assert_eq!(counter.add(1) + thread.join().unwrap(), 3);
        assert_eq!(counter.add(0), 2);
    });
}

#[test]
fn woken_mutex_waiter_wakes_next_waiter() {
    explore(2, || {
        let counter = LockedCounter::new();
        counter.mutex.acquire();
        let waiters = set_up(|| [counter.spawn_increment(), counter.spawn_increment()]);
        counter.mutex.release();
        counter.add(1);
        waiters.into_iter().for_each(|waiter| _ = waiter.join().unwrap());
        assert_eq!(counter.add(0), 3);
    });
}

#[test]
fn event_count_waiter_observes_condition_or_is_woken() {
    explore(3, || {
        let shared = Arc::new((EventCount::default(), AtomicBool::new(false)));
        let ((event_count, is_ready), waiter_shared) = (&*shared, shared.clone());
        let waiter = spawn(move || {
            let (event_count, is_ready) = &*waiter_shared;
            let key = event_count.prepare_wait();
            if !is_ready.load(Relaxed) {
                event_count.wait(key, Deadline::NEVER, Spin::NEVER);
            }
            assert!(is_ready.load(Relaxed));
        });
        is_ready.store(true, Relaxed);
        event_count.notify_one();
        waiter.join().unwrap();
    });
}

#[test]
fn notification_unparks_thread_and_publishes_writes() {
    explore(3, || {
        let (parker, counter) = (Arc::new(Parker::default()), RacyCounter::new());
        let (worker_parker, worker_counter) = (parker.clone(), counter.clone());
        let worker = spawn(move || {
            while !worker_parker.take_notification() {
                worker_parker.park(Deadline::NEVER);
            }
            assert_eq!((worker_counter.get(), worker_parker.take_notification()), (1, false));
        });
        counter.add(1);
        parker.notify();
        parker.unpark();
        worker.join().unwrap();
    });
}
