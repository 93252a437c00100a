"""Behavior shared with concurrent.futures.ThreadPoolExecutor."""

import concurrent.futures
import contextlib
import gc
import itertools
import math
import sys
import threading
import weakref
from concurrent.futures.thread import BrokenThreadPool
from datetime import timedelta

import pytest
from support import wait_until

import bobbin


class Payload:
    pass


def raise_error(error):
    raise error


def test_defaults_match_standard_executor(create_pool):
    pool = create_pool()
    assert isinstance(pool, concurrent.futures.ThreadPoolExecutor)
    assert isinstance(pool.submit(int), concurrent.futures.Future)
    assert pool._max_workers == concurrent.futures.ThreadPoolExecutor()._max_workers


def test_submit_passes_every_keyword_to_task(create_pool):
    keywords = {"fn": 1, "self": 2, "priority": 3}
    assert create_pool().submit(dict, **keywords).result() == keywords


def test_thread_starts_only_when_none_is_idle(create_pool, latch):
    pool = create_pool(3, "spool")
    for _ in range(5):
        pool.submit(int)
        pool.wait_idle()
    assert pool.stats().threads_started == 1
    latch.block_workers(pool, 3)
    pool.submit(int)
    assert sorted(thread.name for thread in pool._threads) == ["spool_0", "spool_1", "spool_2"]


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt, SystemExit, GeneratorExit])
def test_any_exception_is_stored_in_future_and_worker_continues(create_pool, kind):
    pool, error = create_pool(1), kind("from the task")
    thread = pool.submit(threading.current_thread).result()
    future = pool.submit(raise_error, error)
    assert future.exception() is error
    with pytest.raises(kind):
        future.result()
    assert pool.submit(threading.current_thread).result() is thread


def test_system_exit_in_done_callback_is_logged(create_pool, latch, caplog):
    pool = create_pool(1)
    latch.block_workers(pool)[0].add_done_callback(sys.exit)
    latch.open()
    pool.wait_idle()
    assert "SystemExit" in caplog.text
    assert not bobbin._future.pending_futures


def test_waiter_added_at_each_line_of_task_run_is_notified_once(create_pool):
    """Suspends the worker at each line in turn while the future's first waiter is added."""

    def trace(frame, event, _):
        if event == "line" and next(steps) == suspended_line:
            barrier.wait()
            barrier.wait()
        return trace if frame.f_code is bobbin._tasks._run_task.__code__ else None

    pool, barrier = (
        create_pool(1, initializer=sys.settrace, initargs=(trace,)),
        threading.Barrier(2),
    )
    steps, suspended_line = itertools.count(), None
    pool.submit(int)
    pool.wait_idle()
    total = next(steps)
    assert total > 10
    for suspended_line in range(total):  # noqa: B007 (trace reads it)
        steps, called = itertools.count(), []
        future = pool.submit(int)
        barrier.wait()
        future.add_done_callback(called.append)
        waiter = concurrent.futures._base._create_and_install_waiters([future], "FIRST_COMPLETED")
        seen_done = future._state == "FINISHED"
        barrier.wait()
        pool.wait_idle()
        assert called == [future]
        assert waiter.finished_futures == ([] if seen_done else [future])


def test_thread_local_state_persists_across_tasks(create_pool):
    local = threading.local()
    pool = create_pool(1, initializer=setattr, initargs=(local, "value", 7))
    assert [pool.submit(lambda: local.value).result() for _ in range(100)] == [7] * 100


def test_failed_initializer_breaks_the_pool(create_pool, latch, caplog):
    pool = create_pool(1, initializer=lambda: (latch(), 1 / 0))
    futures = [pool.submit(int) for _ in range(3)]
    latch.open()
    assert [type(future.exception()) for future in futures] == [BrokenThreadPool] * 3
    with pytest.raises(BrokenThreadPool):
        pool.submit(int)
    assert "ZeroDivisionError" in caplog.text


def test_future_reports_running_cancelled_and_finished_states(create_pool, latch):
    pool = create_pool(1)
    (running,) = latch.block_workers(pool)
    queued, called = pool.submit(int), []
    queued.add_done_callback(called.append)
    assert (running.running(), queued.running()) == (True, False)
    assert (running.cancel(), queued.cancel(), queued.cancel()) == (False, True, True)
    assert called == [queued]
    assert "cancelled" in repr(queued)
    with pytest.raises(bobbin.CancelledError):
        queued.result()
    with pytest.raises(bobbin.TimeoutError):
        running.result(timedelta(milliseconds=1))
    latch.open()
    assert running.result(10**30) is None
    with pytest.raises(bobbin.InvalidStateError):
        running.set_result(1)


def test_every_waiter_gets_the_result(create_pool, latch):
    (future,) = latch.block_workers(create_pool(1))
    waiting = create_pool(4)
    waiters = [waiting.submit(future.result, timeout) for timeout in (None, 600, None, 600)]
    wait_until(lambda: all(waiter.running() for waiter in waiters))
    latch.open()
    assert [waiter.result() for waiter in waiters] == [None] * 4


def test_future_without_executor_delivers_result():
    future = bobbin.Future()
    assert future.set_running_or_notify_cancel()
    threading.Thread(target=future.set_result, args=[4]).start()
    assert future.result() == 4


def test_wait_functions_accept_standard_and_bobbin_futures(create_pool):
    with concurrent.futures.ThreadPoolExecutor(2) as standard:
        futures = [pool.submit(abs, -n) for n, pool in enumerate([create_pool(2), standard] * 50)]
        assert sorted(f.result() for f in bobbin.as_completed(futures)) == list(range(100))
        assert concurrent.futures.wait(futures).done == set(futures)


@pytest.mark.parametrize("is_sliced", [False, True])
@pytest.mark.parametrize("timeout", [-1, 0, 0.12])
def test_timed_wait_functions_match_standard_ones(
    create_pool, latch, monkeypatch, timeout, is_sliced
):
    if is_sliced:  # As on the main thread on Windows.
        for module in (bobbin._latches, bobbin._waiting):
            monkeypatch.setattr(module, "needs_sliced_lock_waits", lambda: True)
    pool = create_pool(1)
    finished = pool.submit(int)
    (blocked,) = latch.block_workers(pool)
    for module in (concurrent.futures, bobbin):
        assert module.wait([blocked, finished], timeout) == ({finished}, {blocked})
        assert module.wait([blocked], timeout, bobbin.FIRST_COMPLETED) == (set(), {blocked})
        completed = module.as_completed([blocked, finished], timeout)
        assert next(completed) is finished
        with pytest.raises(bobbin.TimeoutError, match=r"^1 \(of 2\) futures unfinished$"):
            next(completed)
    assert (blocked._waiters, blocked._completion_queue) == ([], None)
    threading.Timer(0.01, latch.open).start()
    assert bobbin.wait([blocked, finished], math.inf) == ({blocked, finished}, set())


@pytest.mark.parametrize("paused", [False, True])
def test_shutdown_with_cancel_futures_cancels_queued_tasks(create_pool, latch, paused):
    pool = create_pool(2)
    running = latch.block_workers(pool, 1 if paused else 2)
    if paused:
        pool.pause()
    queued = [pool.submit(int) for _ in range(20)]
    pool.shutdown(wait=False, cancel_futures=True)
    assert concurrent.futures.wait(queued).done == set(queued)
    assert all(future.cancelled() for future in queued)
    with pytest.raises(RuntimeError, match="cannot schedule new futures after shutdown"):
        pool.submit(int)
    latch.open()
    pool.shutdown()
    assert running[0].result(0) is None
    assert not any(thread.is_alive() for thread in pool._threads)
    assert pool.stats().cancelled == 20


def test_shutdown_cancels_in_the_order_of_submission(create_pool, latch):
    pool, cancelled = create_pool(1), []
    latch.block_workers(pool)
    queued = [pool.submit(int) for _ in range(20)]
    for future in queued:
        future.add_done_callback(cancelled.append)
    pool.shutdown(wait=False, cancel_futures=True)
    assert cancelled == queued


def test_collected_executor_finishes_its_queue_and_is_freed(latch):
    pool = bobbin.ThreadPoolExecutor(1)
    latch.block_workers(pool)
    future, (thread,), inner = pool.submit(abs, -3), pool._threads, weakref.ref(pool._pool)
    del pool
    latch.open()
    thread.join()
    assert future.result(0) == 3
    del future
    assert inner() is None


def test_pools_are_independent(create_pool):
    first, second = create_pool(1), create_pool(1)
    assert first.submit(int).result() == 0
    first.shutdown()
    assert second.submit(int).result() == 0


@pytest.mark.parametrize("fails", [False, True])
def test_arguments_and_future_are_freed_without_garbage_collection(create_pool, fails):
    pool, payload = create_pool(1), Payload()
    gc.disable()
    try:
        future = pool.submit(int if fails else id, payload)
        pool.wait_idle()
        payload = weakref.ref(payload)
        assert payload() is None
        with contextlib.suppress(TypeError):
            future.result()
        future = weakref.ref(future)
        assert future() is None
    finally:
        gc.enable()


def test_map_keeps_order_and_stops_at_a_failure(create_pool):
    results = create_pool(3).map(divmod, [7, 8, 9, 1], [2, 3, 0, 1])
    assert (next(results), next(results)) == ((3, 1), (2, 2))
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert list(results) == list(create_pool().map(int)) == []


def test_map_timeout_cancels_remaining_tasks(create_pool, latch):
    pool = create_pool(1)
    latch.block_workers(pool)
    with pytest.raises(bobbin.TimeoutError):
        next(pool.map(abs, range(5), timeout=0.001))
    assert pool.stats().cancelled == 5


def test_buffered_map_reads_infinite_input_lazily(create_pool):
    source = itertools.count()
    results = create_pool(2).map(abs, source, buffersize=4)
    assert list(itertools.islice(results, 100)) == list(range(100))
    assert next(source) == 104


def test_buffered_map_keeps_executor_alive():
    results = bobbin.ThreadPoolExecutor(1).map(abs, range(50), buffersize=2)
    assert list(results) == list(range(50))


def test_map_calls_submit_override():
    class Doubling(bobbin.ThreadPoolExecutor):
        def submit(self, fn, value):
            return super().submit(fn, 2 * value)

    with Doubling(1) as pool:
        assert list(pool.map(abs, [1, 2])) == [2, 4]


def test_cancel_racing_task_start_has_one_outcome(create_pool):
    pool, ran, called, futures = create_pool(4), [], [], {}

    def submit_and_cancel(numbers):
        for number in numbers:
            futures[number] = future = pool.submit(ran.append, number)
            future.add_done_callback(called.append)
            if number % 2:
                future.cancel()
            elif number % 10 == 0:
                concurrent.futures.wait([future])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        list(create_pool(3).map(submit_and_cancel, [range(n, 3000, 3) for n in range(3)]))
        pool.shutdown()
    finally:
        sys.setswitchinterval(interval)
    assert sorted(ran) == [number for number in range(3000) if not futures[number].cancelled()]
    assert len(called) == len(set(called)) == 3000
    stats = pool.stats()
    assert stats.completed + stats.cancelled + stats.interrupted == 3000
    wait_until(lambda: not bobbin._future.pending_futures)


def test_task_that_starts_a_worker_survives_immediate_cancel_futures(create_pool):
    for _ in range(200):
        pool = create_pool(1)
        future = pool.submit(abs, -1)
        pool.shutdown(cancel_futures=True)
        assert future.result(0) == 1


def test_task_can_be_cancelled_while_initializer_runs(create_pool, latch):
    future = create_pool(1, initializer=latch).submit(int)
    latch.wait_for_entries()
    assert future.cancel()
