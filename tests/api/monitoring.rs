use std::{thread, time::Duration};

use bobbin::{Config, ErrorKind, Rejection, RunState, ThreadPool};

use crate::support::*;

fn create_measured_pool(threads: usize) -> ThreadPool {
    let config = Config { max_threads: Some(threads), measure_latency: true, ..Config::default() };
    ThreadPool::with_config(config).unwrap()
}

#[test]
fn stats_account_for_every_task() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::with_config(create_bounded_config(2, Rejection::Abort)).unwrap();
    pool.submit(raise_panic).unwrap().wait().unwrap();
    let _latch = block_worker(&pool);
    (0..3).for_each(|_| pool.task().delay(ONE_DAY).execute(|| {}).unwrap());
    assert_eq!((0..6).filter(|_| pool.execute(|| {}).is_ok()).count(), 2);

    let stats = pool.stats().unwrap();
    assert_eq!((stats.state, stats.threads, stats.largest), (RunState::Running, 1, 1));
    assert_eq!((stats.active, stats.queued, stats.scheduled), (1, 2, 3));
    assert_eq!((stats.submitted, stats.rejected, stats.failed, stats.completed), (7, 4, 1, 0));
}

#[test]
fn worker_info_reports_label_only_while_task_runs() {
    let _watchdog = start_watchdog();
    let pool = create_measured_pool(2);
    let unlabelled_latch = block_worker(&pool);
    let (task, labelled_latch) = create_blocking_task();
    pool.task().label(c"reindex").execute(task).unwrap();
    labelled_latch.wait_until_started();

    let busy_workers = pool.workers().unwrap();
    let labels = Vec::from_iter(busy_workers.iter().map(|worker| (worker.index, worker.label())));
    assert_eq!(labels, [(0, None), (1, Some(c"reindex"))]);
    for worker in busy_workers {
        assert!(worker.function.is_some() && worker.age.is_some(), "{worker:?}");
        assert!(std::fs::exists(format!("/proc/self/task/{}", worker.thread_id)).unwrap());
    }

    drop((unlabelled_latch, labelled_latch));
    pool.wait_idle(FOREVER).unwrap();
    let idle_workers = pool.workers().unwrap();
    let actual =
        idle_workers.iter().map(|info| (info.completed, info.function, info.age, info.label()));
    assert_eq!(Vec::from_iter(actual), [(1, None, None, None); 2]);
}

#[test]
fn latency_returns_queue_wait_and_run_time() {
    let _watchdog = start_watchdog();
    let pool = create_measured_pool(1);
    assert_eq!(pool.latency(0.5), Ok((Duration::ZERO, Duration::ZERO)));
    pool.pause().unwrap();
    // The capture fills the inline storage, so the timestamp must be stored elsewhere.
    let run_ms = [10_u64; 3];
    pool.execute(move || thread::sleep(Duration::from_millis(run_ms.iter().sum()) / 3)).unwrap();
    thread::sleep(40 * ONE_MILLISECOND);
    pool.resume().unwrap();
    pool.wait_idle(FOREVER).unwrap();
    let (queue_wait, run_time) = pool.latency(1.0).unwrap();
    assert!(
        queue_wait >= 38 * ONE_MILLISECOND && run_time >= 9 * ONE_MILLISECOND,
        "{queue_wait:?}, {run_time:?}"
    );
}

#[test]
fn latency_rejects_invalid_quantile_and_disabled_measurement() {
    let _watchdog = start_watchdog();
    for quantile in [-0.1, 1.1, f64::NAN] {
        assert_eq!(
            get_error_kind(create_measured_pool(1).latency(quantile)),
            Some(ErrorKind::Invalid)
        );
    }
    assert_eq!(
        get_error_kind(create_single_worker_builder().build().unwrap().latency(0.5)),
        Some(ErrorKind::Invalid)
    );
}

#[test]
fn metrics_escape_pool_name() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().name("é \"a\\b\"\n").build().unwrap();
    pool.submit(raise_panic).unwrap().wait().unwrap();
    let text = pool.metrics().unwrap();
    let expected_line = r#"bobbin_tasks_ended_total{pool="é \"a\\b\"\n",ending="failed"} 1"#;
    assert!(text.lines().any(|line| line == expected_line), "{text}");
}

#[test]
fn format_metrics_lists_every_pool_under_one_family() {
    let _watchdog = start_watchdog();
    let [first, second] =
        ["a", "b"].map(|name| create_single_worker_builder().name(name).build().unwrap());
    let text = bobbin::format_metrics(&[&first, &second]).unwrap();
    let expected = "gauge\nbobbin_max_threads{pool=\"a\"} 1\nbobbin_max_threads{pool=\"b\"} 1\n#";
    assert!(text.contains(expected), "{text}");
}

#[test]
fn trace_has_slices_and_flow_after_failed_write() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    pool.start_trace(10).unwrap();
    let first = pool.task().label(c"first").submit(|| 1).unwrap();
    first.then(&pool, |_| raise_panic()).unwrap().wait().unwrap();
    for invalid_path in ["", "a\0b"] {
        assert_eq!(get_error_kind(pool.write_trace(invalid_path)), Some(ErrorKind::Invalid));
    }
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/trace.json");
    pool.write_trace(path).unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    let patterns = [r#""ph":"X""#, r#""ph":"f""#, r#""name":"first""#, r#""status":"failed""#];
    assert_eq!(patterns.map(|pattern| text.matches(pattern).count()), [2, 1, 1, 1], "{text}");
}
