use std::sync::mpsc::{self, Sender};

use bobbin::{ErrorKind, Rejection, ThreadPool};

use crate::support::*;

/// Returns `count` tasks that each send their index. Each owns a clone of `sender`, so the channel
/// closes only after all of them are dropped.
fn create_numbered_tasks(
    count: usize,
    sender: Sender<usize>,
) -> Vec<impl FnOnce() + Send + 'static> {
    let task = |number| {
        let sender = sender.clone();
        move || sender.send(number).unwrap()
    };
    (0..count).map(task).collect()
}

#[test]
fn batch_runs_in_submission_order() {
    let _watchdog = start_watchdog();
    let blocking_pool = ThreadPool::with_config(create_bounded_config(7, Rejection::Block));
    for pool in [create_single_worker_builder().build().unwrap(), blocking_pool.unwrap()] {
        for count in [0, 1, 5_000] {
            let (sender, receiver) = mpsc::channel();
            assert_eq!(pool.execute_batch(create_numbered_tasks(count, sender)), (count, Ok(())));
            assert_eq!(Vec::from_iter(receiver), Vec::from_iter(0..count));
        }
    }
}

#[test]
fn full_pool_accepts_batch_prefix_and_drops_remainder() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::with_config(create_bounded_config(3, Rejection::Abort)).unwrap();
    let latch = block_worker(&pool);
    let (sender, receiver) = mpsc::channel();
    let (accepted_count, result) = pool.execute_batch(create_numbered_tasks(10, sender));
    assert_eq!((accepted_count, get_error_kind(result)), (3, Some(ErrorKind::Full)));
    drop(latch);
    assert_eq!(Vec::from_iter(receiver), [0, 1, 2]);
}

#[test]
fn batch_accepts_boxed_closures_of_different_types() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let (sender, receiver) = mpsc::channel();
    let last_sender = sender.clone();
    let tasks: Vec<Box<dyn FnOnce() + Send>> = vec![
        Box::new(move || sender.send("first").unwrap()),
        Box::new(raise_panic),
        Box::new(move || last_sender.send("last").unwrap()),
    ];
    assert_eq!(pool.execute_batch(tasks), (3, Ok(())));
    assert_eq!(Vec::from_iter(receiver), ["first", "last"]);
}
