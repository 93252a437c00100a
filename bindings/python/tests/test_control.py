"""Priorities, timers, interrupts, nested waits and hooks."""

import concurrent.futures
import math
import threading
import time

import pytest
from support import wait_until

import bobbin


def test_tasks_run_by_priority_then_submit_order(create_pool, latch):
    pool, order = create_pool(1), []
    latch.block_workers(pool)
    for number, priority in enumerate(["low", "low", "normal", "high", "high"]):
        pool.with_options(priority=priority).submit(order.append, number)
    latch.open()
    pool.wait_idle()
    assert order == [3, 4, 2, 0, 1]


def test_chained_options_merge_and_keep_executor_alive():
    submitter = bobbin.ThreadPoolExecutor(1).with_options(delay=0.02).with_options(label="later")
    start = time.monotonic()
    assert submitter.submit(time.monotonic).result() >= start + 0.02


def test_queued_task_expires_at_its_deadline(create_pool, latch):
    pool = create_pool(1)
    latch.block_workers(pool)
    future = pool.with_options(deadline=0.001).submit(int)
    assert next(concurrent.futures.as_completed([future])) is future
    assert isinstance(future.exception(), bobbin.ExpiredError)


def test_running_task_is_interrupted_at_its_deadline(create_pool):
    # With caller_runs the task starts immediately, so it cannot expire in the queue.
    pool = create_pool(1, queue_capacity=0, rejection="caller_runs")
    pool.pause()
    future = pool.with_options(deadline=0.5).submit(bobbin.sleep, math.inf)
    assert isinstance(future.exception(), bobbin.Interrupted)


def test_shutdown_cancels_scheduled_tasks(create_pool):
    pool = create_pool(1)
    futures = [pool.with_options(delay=3600, period=period).submit(int) for period in (None, 1)]
    assert pool.stats().scheduled == 2
    pool.shutdown()
    assert [future.cancelled() for future in futures] == [True, True]
    assert not bobbin._future.pending_futures


@pytest.mark.parametrize("fixed_delay", [False, True])
def test_periodic_task_repeats_until_it_raises(create_pool, fixed_delay):
    pool, runs = create_pool(2), iter(range(3))
    future = pool.with_options(period=0.001, fixed_delay=fixed_delay).submit(next, runs)
    assert isinstance(future.exception(), StopIteration)
    pool.shutdown()
    assert (pool.stats().submitted, pool.stats().failed) == (1, 1)


def test_periodic_task_cancelled_while_running_does_not_repeat(create_pool, latch):
    pool, runs = create_pool(1), []
    future = pool.with_options(period=0.001).submit(lambda: runs.append(latch()))
    latch.wait_for_entries()
    assert future.cancel()
    latch.open()
    wait_until(lambda: pool.stats().cancelled == 1)
    pool.shutdown()  # The counter can precede the task's last callback.
    assert len(runs) == 1
    assert not bobbin._future.pending_futures


def test_observed_interrupt_fails_future_with_partial_result(create_pool, latch):
    def work():
        latch()
        return "half" if bobbin.interrupted() else "all"

    pool = create_pool(1)
    future = pool.submit(work)
    latch.wait_for_entries()
    assert not future.cancel(interrupt=True)
    latch.open()
    assert isinstance(future.exception(), bobbin.Interrupted)
    assert future.exception().partial == "half"
    assert pool.submit(work).result() == "all"
    assert pool.stats().interrupted == 1


def test_unobserved_interrupt_leaves_result_unchanged(create_pool, latch):
    (future,) = latch.block_workers(create_pool(1))
    future.cancel(interrupt=True)
    latch.open()
    assert future.result() is None
    assert not bobbin.interrupted()


@pytest.mark.parametrize("wait", [concurrent.futures.wait, concurrent.futures.as_completed])
def test_shutdown_now_wakes_all_waiters(create_pool, latch, wait):
    pool = create_pool(1)
    sleeper = pool.submit(lambda: latch() or bobbin.sleep(math.inf))
    latch.wait_for_entries()
    latch.open()
    queued = [pool.submit(int) for _ in range(5)]
    waiter = create_pool(1).submit(lambda: list(wait(queued)))
    wait_until(lambda: getattr(queued[-1], "_waiters", None))
    assert not pool.await_termination(0)
    assert pool.shutdown_now() == 5
    assert waiter.result()
    assert all(future.cancelled() for future in queued)
    assert isinstance(sleeper.exception(), bobbin.Interrupted)
    assert pool.await_termination()


@pytest.mark.parametrize("settings", [{}, {"queue_capacity": 1, "rejection": "block"}])
@pytest.mark.parametrize("workers", [1, 3])
def test_recursive_map_finishes_on_any_worker_count(create_pool, workers, settings):
    def fibonacci(n):
        return n if n < 2 else sum(pool.map(fibonacci, [n - 1, n - 2]))

    pool = create_pool(workers, **settings)
    assert pool.submit(fibonacci, 12).result() == 144


def test_only_worker_runs_awaited_task_of_another_submitter(create_pool, latch):
    pool = create_pool(1)
    first = pool.submit(lambda: (latch(), second.result())[1])
    second = pool.submit(abs, -5)
    latch.open()
    assert first.result() == 5


def test_wait_and_as_completed_finish_on_only_worker(create_pool):
    def submit_children():
        return [pool.submit(divmod, 6, n) for n in (1, 0, 2)]

    def wait_for_children():
        conditions = (bobbin.FIRST_COMPLETED, bobbin.FIRST_EXCEPTION, bobbin.ALL_COMPLETED)
        done = [len(bobbin.wait(submit_children(), return_when=when).done) for when in conditions]
        return done, len(list(bobbin.as_completed(submit_children() * 2)))

    pool = create_pool(1)
    assert pool.submit(wait_for_children).result() == ([1, 2, 3], 3)


def test_unbounded_nesting_raises_and_finishes_every_future(create_pool):
    def recurse():
        futures.append(pool.submit(recurse))
        return futures[-1].result()

    pool, futures = create_pool(1), []
    pool.pause()
    top = pool.submit(recurse)
    top.add_done_callback(lambda _: pool.shutdown(wait=False, cancel_futures=True))
    pool.resume()
    assert isinstance(top.exception(), (RecursionError, bobbin.DeadlockError))
    pool.await_termination()
    assert len(futures) > 100
    assert all(future.done() for future in futures)


def test_waiting_for_own_future_or_pool_raises_deadlock_error(create_pool, latch):
    pool = create_pool(1)
    future = pool.submit(lambda: (latch(), future.result()))
    latch.open()
    assert isinstance(future.exception(), bobbin.DeadlockError)
    for wait in (pool.wait_idle, pool.shutdown):
        assert isinstance(pool.submit(wait).exception(), bobbin.DeadlockError)


def test_wait_idle_waits_for_child_tasks_and_callbacks(create_pool):
    pool, done = create_pool(3), []
    for rounds in range(1, 101):
        for _ in range(3):
            pool.submit(lambda: pool.submit(int).add_done_callback(done.append))
        pool.wait_idle()
        assert len(done) == 3 * rounds


def test_task_hooks_receive_exception_of_unreferenced_future(create_pool):
    seen = []
    pool = create_pool(
        1, before_task=seen.append, after_task=lambda fn, error: seen.append((fn, type(error)))
    )
    pool.submit(divmod, 1, 0)
    pool.submit(int)
    pool.wait_idle()
    assert seen == [divmod, (divmod, ZeroDivisionError), int, (int, type(None))]
    assert pool.stats().failed == 1


def test_hook_exception_is_logged_and_task_succeeds(create_pool, caplog):
    assert create_pool(1, before_task=lambda fn: 1 / 0).submit(abs, -1).result() == 1
    assert "ZeroDivisionError" in caplog.text


def test_every_initialized_worker_is_finalized_before_termination(create_pool):
    started, stopped, counts_at_termination = [], [], []
    pool = create_pool(
        4,
        initializer=lambda: started.append(threading.current_thread()),
        finalizer=lambda: stopped.append(threading.current_thread()),
        on_terminated=lambda: counts_at_termination.append(len(stopped)),
        keep_alive=0,
    )
    for _ in range(5):
        list(pool.map(abs, range(4)))
        wait_until(lambda: pool.stats().threads == 0)
    pool.shutdown()
    assert len(started) >= 5
    assert set(started) == set(stopped)
    assert counts_at_termination == [len(started)]


def test_exception_that_stops_periodic_task_is_logged_once(create_pool, caplog):
    pool = create_pool(1)
    error = pool.with_options(period=0.001).submit(divmod, 1, 0).exception()
    pool.submit(divmod, 1, 0)
    pool.shutdown()
    (record,) = caplog.records
    assert (record.name, record.exc_info[1]) == ("concurrent.futures", error)
    assert "divmod" in record.getMessage()


def test_expiry_that_stops_periodic_task_is_logged(create_pool, latch, caplog):
    pool = create_pool(1)
    latch.block_workers(pool)
    pool.with_options(period=1, deadline=0.001).submit(int).exception()
    assert "ExpiredError" in caplog.text


@pytest.mark.parametrize("uses_shutdown", [False, True])
def test_requested_stop_of_periodic_task_is_not_logged(create_pool, latch, caplog, uses_shutdown):
    pool = create_pool(1)
    future = pool.with_options(period=1).submit(lambda: latch() or bobbin.sleep(math.inf))
    latch.wait_for_entries()
    latch.open()
    if uses_shutdown:
        pool.shutdown_now()
    else:
        future.cancel(interrupt=True)
    pool.shutdown()
    assert (future.done(), caplog.records) == (True, [])
