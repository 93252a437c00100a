//! An interrupt wakes a task that is concurrently entering `sleep`.

use bobbin::{Ending, current};

use crate::{FOREVER, Latch, RacyCounter, check_model, create_fixed_config};

/// Returns a task that sleeps until interrupted, and then asserts that it observes the writes made
/// before the interrupt.
fn create_sleeping_task(started: &Latch, counter: &RacyCounter) -> impl FnOnce() + Send + 'static {
    let (started, counter) = (started.clone(), counter.clone());
    move || {
        started.count_down();
        current::sleep(FOREVER).unwrap_err();
        assert_eq!(counter.get(), 1);
    }
}

#[test]
fn shutdown_now_wakes_sleeping_inline_task() {
    check_model(create_fixed_config(1), |pool| {
        let (started, counter) = (Latch::new(1), RacyCounter::new());
        pool.execute(create_sleeping_task(&started, &counter)).unwrap();
        started.wait();
        counter.add(1);
        pool.shutdown_now().unwrap();
        pool.await_termination(FOREVER).unwrap();
    });
}

#[test]
fn shutdown_now_wakes_sleeping_task_with_future() {
    check_model(create_fixed_config(1), |pool| {
        let (started, counter) = (Latch::new(1), RacyCounter::new());
        let future = pool.submit(create_sleeping_task(&started, &counter)).unwrap();
        started.wait();
        counter.add(1);
        pool.shutdown_now().unwrap();
        assert_eq!(future.wait().unwrap(), Ending::Interrupted);
    });
}

#[test]
fn cancel_wakes_sleeping_task() {
    check_model(create_fixed_config(1), |pool| {
        let (started, counter) = (Latch::new(1), RacyCounter::new());
        let future = pool.submit(create_sleeping_task(&started, &counter)).unwrap();
        started.wait();
        counter.add(1);
        future.cancel(true).unwrap_err();
        assert_eq!(future.wait().unwrap(), Ending::Interrupted);
    });
}
