use std::time::Duration;

use bobbin::{Config, ErrorKind, MAX_THREADS, Rejection, Result, ThreadPool};

use crate::support::*;

#[track_caller]
fn assert_invalid<T>(result: Result<T>, field_name: &str) {
    let error = result.err().unwrap_or_else(|| panic!("an invalid {field_name} was accepted"));
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains(field_name), "{error}");
}

fn create_sized_config(core_threads: Option<usize>, max_threads: Option<usize>) -> Config {
    Config { core_threads, max_threads, ..Config::default() }
}

#[test]
fn invalid_config_names_field_and_leaves_pool_unchanged() {
    let _watchdog = start_watchdog();
    let pool = ThreadPool::new(2).unwrap();
    for (config, field_name) in [
        (create_sized_config(None, Some(0)), "max_threads"),
        (create_sized_config(None, Some(MAX_THREADS + 1)), "max_threads"),
        (create_sized_config(Some(1), Some(1 << 32 | 1)), "max_threads"),
        (create_sized_config(Some(usize::MAX), None), "core_threads"),
        (create_sized_config(Some(3), Some(2)), "core_threads"),
        (Config { rejection: Rejection::Block, ..Config::default() }, "queue_capacity"),
    ] {
        assert_invalid(ThreadPool::with_config(config), field_name);
        assert_invalid(pool.reconfigure(config), field_name);
    }
    assert_invalid(pool.reconfigure(create_bounded_config(1, Rejection::Abort)), "queue_capacity");
    assert_eq!(pool.config(), Ok(create_sized_config(None, Some(2))));
    assert_eq!(pool.submit(|| 1).unwrap().get(), Ok(1));
}

#[test]
fn invalid_thread_settings_name_field() {
    let _watchdog = start_watchdog();
    assert_invalid(create_single_worker_builder().name("a\0b").build(), "name");
    assert_invalid(create_single_worker_builder().nice(20).build(), "nice");
    assert_invalid(create_single_worker_builder().stack_size(usize::MAX).build(), "stack_size");
    // Truncation to 32 bits would select CPU 0.
    assert_invalid(create_single_worker_builder().cpus([1 << 32]).build(), "cpus");
}

#[test]
fn invalid_task_options_name_field() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    assert_invalid(pool.task().repeat(Duration::ZERO, || {}), "period");
    assert_invalid(pool.task().fixed_delay().submit(|| {}), "fixed_delay");
    assert_eq!(pool.stats().unwrap().submitted, 0);
}

#[test]
fn automatic_thread_limit_follows_explicit_limit() {
    let _watchdog = start_watchdog();
    for (config, expected_limits) in [
        (create_sized_config(Some(0), None), (0, 1)),
        (create_sized_config(Some(3), None), (3, 3)),
        (create_sized_config(None, Some(MAX_THREADS)), (MAX_THREADS, MAX_THREADS)),
    ] {
        let stats = ThreadPool::with_config(config).unwrap().stats().unwrap();
        assert_eq!((stats.core_threads, stats.max_threads), expected_limits);
    }
}

#[test]
fn maximum_values_do_not_overflow() {
    let _watchdog = start_watchdog();
    let config = Config {
        core_threads: Some(0),
        keep_alive: Duration::MAX,
        ..create_bounded_config(usize::MAX, Rejection::Block)
    };
    let pool = ThreadPool::with_config(config).unwrap();
    assert_eq!(pool.config(), Ok(config));
    let create_submission = || pool.task().deadline(Duration::MAX).admit_timeout(Duration::MAX);
    assert_eq!(create_submission().submit(|| 1).unwrap().get(), Ok(1));

    let _delayed_future = create_submission().delay(Duration::MAX).submit(|| {}).unwrap();
    let (sender, runs) = std::sync::mpsc::channel();
    let _periodic_future =
        create_submission().repeat(Duration::MAX, move || sender.send(()).unwrap()).unwrap();
    runs.recv().unwrap();
    pool.wait_idle(FOREVER).unwrap();
    let stats = pool.stats().unwrap();
    assert_eq!((stats.scheduled, stats.threads), (2, 1));
}

#[test]
fn error_message_includes_parameter_values() {
    let error = ThreadPool::with_config(create_sized_config(Some(8), Some(4))).err().unwrap();
    assert_eq!(error.to_string(), "core_threads (8) exceeds max_threads (4)");
}
