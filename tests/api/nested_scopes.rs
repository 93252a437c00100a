//! Scopes that nest inside each other, directly or through stolen closures.

use std::{
    sync::{Barrier, mpsc},
    thread,
    time::Duration,
};

use bobbin::{Config, Scope, ThreadPool};

use crate::support::{create_blocking_task, start_watchdog};

/// The outer spawn reclaims two completed offers and makes one, so that inside the join the deque
/// has the length that it had when the inner scope began.
#[test]
fn join_awaits_stolen_side_when_other_side_spawns_into_inner_scope() {
    let _watchdog = start_watchdog();
    let (pool, barrier) = (ThreadPool::new(2).unwrap(), Barrier::new(3));
    let result = pool.scope(|outer| {
        outer.spawn(|_| _ = barrier.wait());
        outer.spawn(|_| _ = barrier.wait());
        barrier.wait();
        let [first_latch, _second_latch] = [(); 2].map(|()| {
            let (task, latch) = create_blocking_task();
            pool.execute(task).unwrap();
            latch.wait_until_started();
            latch
        });
        pool.scope(|inner| {
            outer.spawn(|_| ());
            let (start_sender, start_receiver) = mpsc::channel();
            let left = || {
                inner.spawn(|_| ());
                drop(first_latch);
                start_receiver.recv().unwrap();
            };
            let right = move || {
                start_sender.send(()).unwrap();
                thread::sleep(Duration::from_millis(50));
                7
            };
            pool.join(left, right)
        })
    });
    assert_eq!(result.flatten().flatten(), Ok(((), 7)));
}

/// Each closure waits for its successor to start, which makes the two workers steal from each other
/// in turn. That stops once one of them declines to steal.
fn spawn_chain(scope: &Scope, remaining_count: u32, finish_sender: mpsc::Sender<()>) {
    if remaining_count == 0 {
        return finish_sender.send(()).unwrap();
    }
    let (start_sender, start_receiver) = mpsc::channel();
    scope.spawn(move |scope| {
        let was_stolen = start_sender.send(()).is_ok();
        spawn_chain(scope, if was_stolen { remaining_count - 1 } else { 0 }, finish_sender);
    });
    let _ = start_receiver.recv_timeout(Duration::from_millis(500));
}

#[test]
fn chain_of_stolen_spawns_does_not_overflow_small_stack() {
    let _watchdog = start_watchdog();
    let config = Config { max_threads: Some(2), ..Config::default() };
    let pool = ThreadPool::builder(config).stack_size(128 << 10).build().unwrap();
    let (executor, (finish_sender, finish_receiver)) = (pool.executor(), mpsc::channel());
    let task = move || executor.scope(|scope| spawn_chain(scope, 2000, finish_sender));
    assert_eq!(pool.submit(task).unwrap().get().flatten(), Ok(()));
    assert_eq!(finish_receiver.try_recv(), Ok(()));
}
