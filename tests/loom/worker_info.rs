//! A worker snapshot never combines fields of two tasks, and never omits a running task.

use bobbin::{Config, ThreadPool, WorkerInfo};

use crate::{Latch, check_large_model, create_fixed_config, set_up, spawn};

/// Returns the only worker's snapshot. It is read on a new thread, because loom returns no stale
/// values to a thread that has yielded.
fn get_worker_info(pool: &ThreadPool) -> WorkerInfo {
    let pool = pool.executor();
    spawn(move || pool.workers().unwrap()[0]).join().unwrap()
}

#[test]
fn worker_info_describes_one_task() {
    check_large_model(create_fixed_config(1), |pool| {
        let (first_latch, second_latch) = (Latch::new(2), Latch::new(2));
        set_up(|| pool.task().label(c"first").execute(first_latch.create_barrier_task()).unwrap());
        let first = set_up(|| {
            // The model's clock does not advance, so the ages differ only in that one is measured.
            pool.reconfigure(Config { measure_latency: true, ..create_fixed_config(1) }).unwrap();
            let barrier_task = second_latch.create_barrier_task();
            pool.task().label(c"second").execute(move || barrier_task()).unwrap();
            pool.workers().unwrap()[0].function.unwrap()
        });
        first_latch.count_down();
        let actual = get_worker_info(pool);
        let expected = match actual.function {
            None => (None, false),
            Some(function) if function == first => (Some(c"first"), false),
            Some(_) => (Some(c"second"), true),
        };
        assert_eq!((actual.label(), actual.age.is_some()), expected);
        second_latch.count_down();
    });
}

#[test]
fn worker_info_reports_parent_while_child_runs_inline() {
    check_large_model(create_fixed_config(1), |pool| {
        let (executor, start, end) = (pool.executor(), Latch::new(2), Latch::new(2));
        let (child, wait_for_end) = (start.create_barrier_task(), end.create_barrier_task());
        let parent = move || {
            executor.submit(child).unwrap().get().unwrap();
            wait_for_end();
        };
        set_up(|| pool.task().label(c"parent").execute(parent).unwrap());
        start.count_down();
        assert_eq!(get_worker_info(pool).label(), Some(c"parent"));
        end.count_down();
    });
}
