"""Races that the GIL would hide. They also run with the GIL, with frequent thread switches."""

import itertools
import sys
import threading
import time

import pytest
from support import IS_FREE_THREADED, TIMEOUT_SECONDS

import bobbin
from bobbin import _future

ROUND_COUNT = 3000


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.skipif(not IS_FREE_THREADED, reason="needs a free-threaded interpreter")
def test_python_tasks_run_simultaneously_without_gil(create_pool):
    def spin_until_both_started(index):
        started[index] = True
        while not all(started):
            pass
        return sys._is_gil_enabled()

    # With a GIL and this interval, the first task would keep the second from ever starting.
    sys.setswitchinterval(10 * TIMEOUT_SECONDS)
    started = [False, False]
    assert list(create_pool(2).map(spin_until_both_started, range(2))) == [False, False]


def test_registry_shrink_loses_no_concurrent_submit(create_pool, monkeypatch):
    def shrink_continuously():
        while not is_finished.is_set():
            _future.shrink_registry()

    monkeypatch.setattr(_future, "_SHRINK_THRESHOLD_BYTES", 0)
    pool, is_finished = create_pool(2), threading.Event()
    pool.pause()
    shrinker = threading.Thread(target=shrink_continuously)
    shrinker.start()
    try:
        for _ in range(ROUND_COUNT):
            future = pool.submit(int)
            assert future in _future.get_pending_futures()
            future.cancel()
    finally:
        is_finished.set()
        shrinker.join()


def test_successful_cancel_means_task_never_runs(create_pool):
    pool, executed, accepted = create_pool(1, spin=0.001), [], []
    for number in range(ROUND_COUNT):
        future = pool.submit(executed.append, number)
        sum(range(number % 200))  # Varies which thread is first.
        if not future.cancel():
            accepted.append(number)
            future.result()
    pool.wait_idle()
    assert executed == accepted


def test_callback_racing_task_return_runs_exactly_once(create_pool):
    pool, called = create_pool(1, spin=0.001), []
    for number in range(ROUND_COUNT):
        future = pool.submit(abs, number)
        sum(range(number % 200))
        future.add_done_callback(lambda it: called.append(it.result()))
        assert future.result() == number
    pool.wait_idle()
    assert sorted(called) == list(range(ROUND_COUNT))


def test_concurrent_thread_starts_get_distinct_names(create_pool):
    pool, barrier = create_pool(32), threading.Barrier(32)

    def get_thread_name():
        barrier.wait()
        return threading.current_thread().name

    futures = list(create_pool(4).map(pool.submit, itertools.repeat(get_thread_name, 32)))
    assert len({future.result() for future in futures}) == 32


def test_workers_is_safe_while_stacks_change(create_pool):
    def recurse(depth):
        return recurse(depth - 1) if depth else time.monotonic()

    pool = create_pool(2)
    pool.pause()
    futures = [pool.submit(recurse, number % 20) for number in range(10 * ROUND_COUNT)]
    pool.resume()
    functions = set()
    while not futures[-1].done():
        functions.update(worker.fn for worker in pool.workers())
    assert functions <= {None, recurse}
    assert not bobbin.wait(futures).not_done
