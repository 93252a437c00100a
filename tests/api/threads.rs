//! Thread creation, thread settings and pool ownership.

use std::{
    fs,
    sync::{
        Arc, Barrier,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use bobbin::{Config, ErrorKind, NewWorker, RunState, ThreadPool, current};

use crate::support::*;

#[test]
fn thread_factory_creates_every_worker_thread() {
    let _watchdog = start_watchdog();
    let (sender, handles) = mpsc::channel();
    let pool = ThreadPool::builder(Config { max_threads: Some(3), ..Config::default() })
        .thread_factory(move |worker| {
            let thread = thread::Builder::new().name("custom".into()).spawn(|| worker.run());
            sender.send(thread.unwrap()).is_ok()
        })
        .build()
        .unwrap();
    let barrier = Arc::new(Barrier::new(3));
    let futures = [(); 3].map(|()| {
        let barrier = barrier.clone();
        pool.submit(move || {
            barrier.wait();
            (current::worker_index(), thread::current().name() == Some("custom"))
        })
    });
    let actual = collect_sorted(futures.map(|future| future.unwrap().get().unwrap()));
    assert_eq!(actual, [(Some(0), true), (Some(1), true), (Some(2), true)]);
    drop(pool);
    assert_eq!(handles.iter().map(|thread| thread.join().unwrap()).count(), 3);
}

#[test]
fn thread_factory_failure_rejects_task_and_pool_recovers() {
    let _watchdog = start_watchdog();
    let failing_factories: [fn(NewWorker) -> bool; 3] =
        [|_declined| false, |_dropped| true, |_| std::panic::resume_unwind(Box::new(()))];
    for failing_factory in failing_factories {
        let call_count = AtomicUsize::new(0);
        let factory = move |worker: NewWorker| match call_count.fetch_add(1, Relaxed) {
            0 => failing_factory(worker),
            _ => thread::Builder::new().spawn(|| worker.run()).is_ok(),
        };
        let pool = create_single_worker_builder().thread_factory(factory).build().unwrap();
        assert_eq!(get_error_kind(pool.execute(|| {})), Some(ErrorKind::Thread));
        assert_eq!(pool.submit(|| 2).unwrap().get(), Ok(2));
        let stats = pool.stats().unwrap();
        assert_eq!((stats.submitted, stats.rejected, stats.threads_started), (1, 1, 1));
    }
}

#[test]
fn declined_worker_runs_no_task() {
    let _watchdog = start_watchdog();
    let (sender, receiver) = mpsc::channel();
    let pool = create_single_worker_builder()
        .thread_factory(move |worker| sender.send(worker).is_err())
        .build()
        .unwrap();
    let (run_sender, run_receiver) = mpsc::channel();
    assert_eq!(
        get_error_kind(pool.execute(move || run_sender.send(()).unwrap())),
        Some(ErrorKind::Thread)
    );
    receiver.recv().unwrap().run();
    assert_eq!(run_receiver.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn thread_settings_apply_to_worker() {
    let _watchdog = start_watchdog();
    // SAFETY: takes no pointer.
    let cpu = usize::try_from(unsafe { libc::sched_getcpu() }).unwrap();
    let pool = create_single_worker_builder()
        .name("spool")
        .cpus([cpu])
        .nice(19)
        .stack_size(32 << 20)
        .build()
        .unwrap();
    let future = pool.submit(|| {
        std::hint::black_box(&mut [0_u8; 10 << 20]);
        // SAFETY: takes no pointer.
        let nice = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
        (nice, fs::read_to_string("/proc/thread-self/status").unwrap())
    });
    let (nice, status) = future.unwrap().get().unwrap();
    assert_eq!(nice, 19);
    assert!(status.contains("Name:\tspool-0\n"), "{status}");
    assert!(status.contains(&format!("Cpus_allowed_list:\t{cpu}\n")), "{status}");
}

#[test]
fn pool_terminates_while_executor_exists() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let executor = pool.executor();
    executor.execute(|| {}).unwrap();
    drop(pool);
    let stats = executor.stats().unwrap();
    assert_eq!((stats.state, stats.threads, stats.completed), (RunState::Terminated, 0, 1));
    assert_eq!(get_error_kind(executor.execute(|| {})), Some(ErrorKind::Shutdown));
}

#[test]
fn detached_pool_finishes_tasks_and_drops_hooks() {
    let _watchdog = start_watchdog();
    let (sender, terminated) = mpsc::channel();
    let pool = create_single_worker_builder()
        .on_terminated(move || sender.send(()).unwrap())
        .build()
        .unwrap();
    let latch = block_worker(&pool);
    let queued = pool.submit(|| 4).unwrap();
    pool.detach();
    drop(latch);
    assert_eq!(queued.get(), Ok(4));
    assert_eq!(terminated.iter().count(), 1);
}

#[test]
fn task_can_drop_own_pool() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    let executor = pool.executor();
    assert_eq!(executor.submit(move || drop(pool)).unwrap().get(), Ok(()));
    executor.await_termination(FOREVER).unwrap();
}

#[test]
fn pool_dropped_during_panic_finishes_tasks() {
    let _watchdog = start_watchdog();
    let pool = create_single_worker_builder().build().unwrap();
    pool.pause().unwrap();
    let queued = pool.submit(|| 6).unwrap();
    let owner = thread::spawn(move || {
        let _pool = pool;
        raise_panic();
    });
    assert!(owner.join().is_err());
    assert_eq!(queued.wait_timeout(std::time::Duration::ZERO), Ok(bobbin::Ending::Completed));
}

#[test]
fn dropping_unstarted_worker_discards_queued_tasks() {
    let _watchdog = start_watchdog();
    let (sender, receiver) = mpsc::channel();
    let pool = create_single_worker_builder()
        .thread_factory(move |worker| sender.send(worker).is_ok())
        .build()
        .unwrap();
    let (first, second) = (pool.submit(|| 1).unwrap(), pool.submit(|| 2).unwrap());
    drop(receiver.recv().unwrap());
    assert_eq!([first.wait(), second.wait()], [Ok(bobbin::Ending::Discarded); 2]);
    assert!(receiver.try_recv().is_err());
    let third = pool.submit(|| 3).unwrap();
    let worker = receiver.recv().unwrap();
    let thread = thread::spawn(|| worker.run());
    assert_eq!(third.get(), Ok(3));
    drop(pool);
    thread.join().unwrap();
}
