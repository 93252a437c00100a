//! Tests of `parallel_for`, whose closure may borrow from the caller.

use std::{
    ops::Range,
    sync::{
        Barrier, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bobbin::{Ending, ErrorKind, ThreadPool, current};

use crate::support::*;

const FAILED: Option<ErrorKind> = Some(ErrorKind::Ended(Ending::Failed));

#[test]
fn loop_visits_each_index_of_borrowed_slice_once() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(3).unwrap();
    for grain in [0, 1, 7, usize::MAX] {
        let visit_counts = Vec::from_iter((0..3_000).map(|_| AtomicUsize::new(0)));
        let visit_chunk = |chunk: Range<usize>| {
            visit_counts[chunk].iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
        };
        pool.parallel_for(10..2_990, grain, visit_chunk).unwrap();
        for (index, count) in visit_counts.into_iter().enumerate() {
            assert_eq!(count.into_inner(), usize::from((10..2_990).contains(&index)), "{index}");
        }
    }
}

#[test]
fn chunks_match_grain_up_to_maximum_index() {
    let _watchdog = start_watchdog();
    let (pool, chunks) = (ThreadPool::new(2).unwrap(), Mutex::new(Vec::new()));
    let begin = usize::MAX - 10;
    let record_chunk =
        |chunk: Range<usize>| chunks.lock().unwrap().push((chunk.start - begin, chunk.len()));
    pool.parallel_for(begin..usize::MAX, 4, record_chunk).unwrap();
    assert_eq!(collect_sorted(chunks.into_inner().unwrap()), [(0, 4), (4, 4), (8, 2)]);
}

#[test]
fn nested_loops_complete_on_one_worker() {
    let _watchdog = start_watchdog();
    let (pool, visit_count) =
        (create_single_worker_builder().build().unwrap(), AtomicUsize::new(0));
    let count_visits = |chunk: Range<usize>| _ = visit_count.fetch_add(chunk.len(), Relaxed);
    pool.parallel_for(0..20, 1, |_| pool.parallel_for(0..50, 0, count_visits).unwrap()).unwrap();
    assert_eq!(visit_count.into_inner(), 20 * 50);
}

/// Unwinding or returning early would leave the other body with a dangling borrow.
#[test]
fn loop_waits_for_other_body_after_panic() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    for worker_panics in [false, true] {
        let (barrier, finished_count) = (Barrier::new(2), AtomicUsize::new(0));
        let result = pool.parallel_for(0..2, 1, |_| {
            barrier.wait();
            if current::worker_index().is_some() == worker_panics {
                raise_panic();
            }
            // Gives an implementation that does not wait the time to return early.
            std::thread::sleep(20 * ONE_MILLISECOND);
            finished_count.fetch_add(1, Relaxed);
        });
        assert_eq!((get_error_kind(result), finished_count.into_inner()), (FAILED, 1));
    }
    assert_eq!(pool.stats().unwrap().threads_started, 1);
}

#[test]
fn failed_body_prevents_further_chunks() {
    let _watchdog = start_watchdog();
    let (pool, chunk_count) =
        (create_single_worker_builder().build().unwrap(), AtomicUsize::new(0));
    let _latch = block_worker(&pool);
    let result = pool.parallel_for(0..100, 1, |_| {
        if chunk_count.fetch_add(1, Relaxed) == 2 {
            current::fail(1);
        }
    });
    assert_eq!((get_error_kind(result), chunk_count.into_inner()), (FAILED, 3));
}

#[test]
fn body_is_not_called_for_empty_range_or_rejected_loop() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let run_loop = |start, end| get_error_kind(pool.parallel_for(start..end, 0, |_| raise_panic()));
    assert_eq!(run_loop(5, 5), None);
    assert_eq!(run_loop(5, 4), Some(ErrorKind::Invalid));
    pool.shutdown().unwrap();
    assert_eq!(run_loop(0, 5), Some(ErrorKind::Shutdown));
}
