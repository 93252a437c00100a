//! The thread factory accepts a worker and later drops it without running it.

use std::sync::Arc;

use bobbin::{Config, Ending, NewWorker, Rejection, ThreadPool};
use loom::sync::Mutex;

use crate::{Latch, create_fixed_config, explore, shut_down_and_verify, spawn};

/// Returns a prestarted pool and its first worker, for which no thread has been started.
fn create_pool_with_unstarted_worker(config: Config) -> (ThreadPool, NewWorker) {
    let (sender, unstarted_worker) = std::sync::mpsc::channel();
    let sender = Arc::new(Mutex::new(Some(sender)));
    let factory = move |worker: NewWorker| {
        let sender = sender.lock().unwrap().take();
        match sender {
            Some(sender) => sender.send(worker).unwrap(),
            None => drop(spawn(|| worker.run())),
        }
        true
    };
    let pool = ThreadPool::builder(config).thread_factory(factory).build().unwrap();
    pool.prestart().unwrap();
    (pool, unstarted_worker.try_recv().unwrap())
}

#[test]
fn dropping_only_worker_discards_queued_tasks() {
    explore(2, || {
        let (pool, unstarted_worker) = create_pool_with_unstarted_worker(create_fixed_config(1));
        let future = pool.submit(|| {}).unwrap();
        spawn(|| drop(unstarted_worker));
        assert_eq!(future.wait().unwrap(), Ending::Discarded);
        shut_down_and_verify(&pool);
    });
}

#[test]
fn blocked_submitter_replaces_dropped_worker() {
    explore(0, || {
        let config = Config {
            queue_capacity: Some(0),
            rejection: Rejection::Block,
            ..create_fixed_config(2)
        };
        let (pool, unstarted_worker) = create_pool_with_unstarted_worker(config);
        let latch = Latch::new(2);
        pool.execute(latch.create_barrier_task()).unwrap();
        pool.execute(|| {}).unwrap();
        spawn(|| drop(unstarted_worker));
        pool.execute(latch.create_barrier_task()).unwrap();
        latch.wait();
        shut_down_and_verify(&pool);
    });
}
