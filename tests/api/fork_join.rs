//! `join`, `parallel_reduce`, `parallel_for_slots` and `scope`.

use std::{
    any::Any,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use bobbin::{Ending, ErrorKind, Executor, ThreadPool, current};

use crate::support::*;

fn catch_panic<T>(function: impl FnOnce() -> T) -> Option<Box<dyn Any + Send>> {
    panic::catch_unwind(AssertUnwindSafe(function)).err()
}

fn compute_fibonacci(pool: &Executor, n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let (left, right) =
        pool.join(|| compute_fibonacci(pool, n - 1), || compute_fibonacci(pool, n - 2)).unwrap();
    left + right
}

#[test]
fn recursive_join_returns_both_results_from_any_thread() {
    let _watchdog = start_watchdog();
    for thread_count in [1, 2, 5] {
        let pool = ThreadPool::new(thread_count).unwrap();
        let executor = pool.executor();
        assert_eq!(compute_fibonacci(&pool, 20), 6765);
        assert_eq!(pool.submit(move || compute_fibonacci(&executor, 20)).unwrap().get(), Ok(6765));
    }
}

#[test]
fn join_nests_beyond_deque_capacity() {
    fn count_levels(pool: &Executor, depth: usize) -> usize {
        match depth {
            0 => 0,
            _ => pool.join(|| count_levels(pool, depth - 1), || 1).map(|(a, b)| a + b).unwrap(),
        }
    }

    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().stack_size(256 << 20).build().unwrap();
    let executor = pool.executor();
    assert_eq!(pool.submit(move || count_levels(&executor, 10_000)).unwrap().get(), Ok(10_000));
}

#[test]
fn idle_worker_starts_right_side_while_left_side_blocks() {
    let _watchdog = start_watchdog();
    let (pool, barrier) = (ThreadPool::new(1).unwrap(), Barrier::new(2));
    let mut values = [0; 2];
    let [left, right] = &mut values;
    let assign = |target: &mut i32, value| {
        barrier.wait();
        *target = value;
    };
    pool.join(|| assign(left, 1), || assign(right, 2)).unwrap();
    assert_eq!(values, [1, 2]);
}

#[test]
fn join_under_mutex_runs_no_unrelated_task() {
    let _watchdog = start_watchdog();
    let (pool, total) = (ThreadPool::new(3).unwrap(), Arc::new(Mutex::new(0)));
    for _ in 0..50 {
        let (executor, total) = (pool.executor(), total.clone());
        let add_under_lock = move || {
            let mut guard = total.lock().unwrap();
            *guard += compute_fibonacci(&executor, 10);
        };
        pool.execute(add_under_lock).unwrap();
    }
    drop(pool);
    assert_eq!(*total.lock().unwrap(), 50 * 55);
}

#[test]
fn join_propagates_panic_after_other_side_finishes() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(1).unwrap();
    for panicking_side in [0, 1] {
        let (barrier, result) = (Barrier::new(2), Arc::new(AtomicUsize::new(0)));
        let run_side = |side| {
            barrier.wait();
            if side == panicking_side {
                raise_panic();
            }
            // Gives an implementation that does not wait the time to unwind early.
            thread::sleep(20 * ONE_MILLISECOND);
            result.fetch_add(1, Relaxed);
            result.clone()
        };
        let payload = catch_panic(|| pool.join(|| run_side(0), || run_side(1))).unwrap();
        assert_eq!(payload.downcast_ref(), Some(&"test panic"));
        assert_eq!((result.load(Relaxed), Arc::strong_count(&result)), (1, 1));
    }
    assert_eq!(pool.stats().unwrap().threads_started, 1);
}

#[test]
fn join_reports_failure_of_either_side() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    let expected = Some(ErrorKind::Ended(Ending::Failed));
    assert_eq!(get_error_kind(pool.join(|| current::fail(1), || {})), expected);
    assert_eq!(get_error_kind(pool.join(|| {}, || current::fail(1))), expected);
    assert_eq!(pool.join(|| 1, || "two"), Ok((1, "two")));
}

#[test]
fn reduce_combines_in_index_order() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(3).unwrap();
    for range in [0..0, 7..8, 3..2000] {
        for grain in [0, 1, 7, usize::MAX] {
            let concatenate = |left: Vec<usize>, right| [left, right].concat();
            let actual =
                pool.parallel_reduce(range.clone(), grain, Vec::new(), Vec::from_iter, concatenate);
            assert_eq!(actual, Ok(Vec::from_iter(range.clone())), "grain {grain}");
        }
    }
}

#[test]
fn reduce_with_fixed_grain_is_identical_on_any_thread_count() {
    let _watchdog = start_watchdog();
    let sum_chunk = |chunk: Range<usize>| chunk.map(|index| 1.0 / index as f32).sum::<f32>();
    let sums = [1, 2, 3, 8].map(|thread_count| {
        let pool = ThreadPool::new(thread_count).unwrap();
        pool.parallel_reduce(1..200_001, 64, 0.0, sum_chunk, |left, right| left + right).unwrap()
    });
    assert_eq!(sums.map(f32::to_bits), [sums[0].to_bits(); 4]);
    assert!((sums[0] - 12.7833).abs() < 0.01, "{sums:?}");
}

#[test]
fn reduce_propagates_panic_and_drops_partial_results() {
    let _watchdog = start_watchdog();
    let (pool, value) = (ThreadPool::new(2).unwrap(), Arc::new(()));
    let map = |chunk: Range<usize>| {
        if chunk.contains(&50) {
            raise_panic();
        }
        value.clone()
    };
    for grain in [0, 1] {
        let reduce = || pool.parallel_reduce(0..100, grain, value.clone(), map, |left, _| left);
        assert!(catch_panic(reduce).is_some());
        assert_eq!(Arc::strong_count(&value), 1);
    }
}

#[test]
fn reduce_reports_failure_of_map_or_combine_for_any_chunk_count() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    let (fail, expected) = (|| current::fail(7), Some(ErrorKind::Ended(Ending::Failed)));
    for grain in [0, 1, 5, 10] {
        let result = pool.parallel_reduce(0..10, grain, (), |_| fail(), |(), ()| ());
        assert_eq!(get_error_kind(result), expected, "grain {grain}");
    }
    for grain in [0, 1, 5] {
        let result = pool.parallel_reduce(0..10, grain, (), |_| (), |(), ()| fail());
        assert_eq!(get_error_kind(result), expected, "grain {grain}");
    }
}

#[test]
fn reduce_after_shutdown_is_rejected_for_any_chunk_count() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    pool.shutdown().unwrap();
    for item_count in 0..3 {
        let result = pool.parallel_reduce(0..item_count, 1, (), |_| (), |(), ()| ());
        assert_eq!(get_error_kind(result), Some(ErrorKind::Shutdown), "{item_count} items");
    }
}

#[test]
fn slots_are_exclusive_and_within_slot_count() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(6).unwrap();
    for slot_count in [1, 3] {
        let scratch = Vec::from_iter((0..slot_count).map(|_| Mutex::new(Vec::new())));
        let result = pool.parallel_for_slots(0..500, 1, slot_count, |slot, chunk| {
            let mut indices = scratch[slot].try_lock().unwrap();
            thread::yield_now();
            indices.extend(chunk);
        });
        assert_eq!(result, Ok(()));
        let indices = scratch.into_iter().flat_map(|indices| indices.into_inner().unwrap());
        assert_eq!(collect_sorted(indices), Vec::from_iter(0..500));
    }
}

#[test]
fn zero_slot_count_is_invalid() {
    let result = ThreadPool::new(1).unwrap().parallel_for_slots(0..1, 1, 0, |_, _| {});
    assert_eq!(get_error_kind(result), Some(ErrorKind::Invalid));
}

#[test]
fn scope_waits_for_nested_tasks_that_borrow() {
    let _watchdog = start_watchdog();
    for thread_count in [1, 3] {
        let (pool, mut rows) = (ThreadPool::new(thread_count).unwrap(), vec![[0; 10]; 200]);
        let result = pool.scope(|scope| {
            for row in &mut rows {
                scope.spawn(|scope| {
                    row.iter_mut().for_each(|cell| scope.spawn(move |_| *cell += 1));
                });
            }
            "result"
        });
        assert_eq!((result, rows), (Ok("result"), vec![[1; 10]; 200]));
    }
}

#[test]
fn scope_completes_while_every_worker_is_blocked() {
    let _watchdog = start_watchdog();
    let (pool, mut value) = (ThreadPool::new(1).unwrap(), 0);
    let _latch = block_worker(&pool);
    pool.scope(|scope| scope.spawn(|_| value = 1)).unwrap();
    assert_eq!(value, 1);
}

#[test]
fn scope_propagates_panic_after_all_tasks_finish() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    for body_panics in [false, true] {
        let finished_count = AtomicUsize::new(0);
        let payload = catch_panic(|| {
            pool.scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|_| {
                        thread::sleep(5 * ONE_MILLISECOND);
                        finished_count.fetch_add(1, Relaxed);
                    });
                }
                if body_panics { raise_panic() } else { scope.spawn(|_| raise_panic()) }
            })
        });
        assert_eq!((payload.is_some(), finished_count.into_inner()), (true, 4));
    }
}
