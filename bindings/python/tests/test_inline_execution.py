"""A worker runs an awaited task itself only to avoid a deadlock, and then isolates it."""

import asyncio
import concurrent.futures
import contextvars
import threading

import pytest
from support import TIMEOUT_SECONDS, get_script_output, wait_until

import bobbin

VARIABLE = contextvars.ContextVar("variable", default="unset")

WAITS = {
    "result": lambda pool, fn: pool.submit(fn).result(),
    "map": lambda pool, fn: next(pool.map(lambda _: fn(), [0])),
    "map_unordered": lambda pool, fn: next(pool.map_unordered(lambda _: fn(), [0])),
    "wait": lambda pool, fn: bobbin.wait([pool.submit(fn)]).done.pop().result(),
    "as_completed": lambda pool, fn: next(bobbin.as_completed([pool.submit(fn)])).result(),
}
for_each_wait = pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)


@for_each_wait
def test_awaited_task_runs_on_another_worker_if_one_is_available(create_pool, wait):
    def runs_inline():
        return wait(pool, threading.get_ident) == threading.get_ident()

    pool = create_pool(2)
    assert not any(pool.submit(runs_inline).result() for _ in range(200))


@for_each_wait
def test_awaited_task_stays_queued_while_another_worker_is_busy(create_pool, latch, wait):
    pool = create_pool(2)
    latch.block_workers(pool)
    outer = pool.submit(lambda: wait(pool, threading.get_ident) != threading.get_ident())
    wait_until(lambda: pool.stats().submitted == 3)
    with pytest.raises(bobbin.TimeoutError):
        outer.result(0.02)
    latch.open()
    assert outer.result()


@for_each_wait
def test_inline_task_has_its_own_context(create_pool, wait):
    def read_and_overwrite():
        value = VARIABLE.get()
        VARIABLE.set("inner")
        return value

    def wait_twice():
        VARIABLE.set("outer")
        return wait(pool, read_and_overwrite), wait(pool, read_and_overwrite), VARIABLE.get()

    pool = create_pool(1, initializer=VARIABLE.set, initargs=("initial",))
    assert pool.submit(wait_twice).result() == ("initial", "initial", "outer")


@pytest.mark.parametrize("settings", [{}, {"queue_capacity": 0, "rejection": "block"}])
@for_each_wait
def test_inline_task_can_run_its_own_event_loop(create_pool, wait, settings):
    async def wait_in_loop():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        value = wait(pool, lambda: asyncio.run(asyncio.sleep(0, "inner")))
        await asyncio.sleep(0)
        return value, asyncio.get_running_loop() is loop, asyncio.current_task() is task

    pool = create_pool(1, **settings)
    assert pool.submit(lambda: asyncio.run(wait_in_loop())).result() == ("inner", True, True)


def test_first_completed_on_worker_returns_while_slow_task_runs(create_pool, latch):
    def wait_for_first():
        futures = [pool.submit(latch), pool.submit(int)]
        return bobbin.wait(futures, return_when=bobbin.FIRST_COMPLETED).done == {futures[1]}

    pool = create_pool(3)
    assert pool.submit(wait_for_first).result()


def test_first_completed_on_worker_wakes_for_standard_future(create_pool, latch):
    pool, standard = create_pool(2), concurrent.futures.Future()
    (blocked,) = latch.block_workers(pool)
    outer = pool.submit(bobbin.wait, [blocked, standard], return_when=bobbin.FIRST_COMPLETED)
    wait_until(lambda: standard._waiters)
    standard.set_result(None)
    assert outer.result().done == {standard}
    assert getattr(blocked, "_waiters", []) == []
    assert blocked._completion_queue is None


def test_result_on_worker_returns_before_done_callbacks_finish(create_pool, latch):
    pool, has_result = create_pool(2), threading.Event()
    (inner,) = latch.block_workers(pool)
    callback_results = []
    inner.add_done_callback(lambda _: callback_results.append(has_result.wait(TIMEOUT_SECONDS)))
    pool.submit(lambda: (inner.result(), has_result.set()))
    wait_until(lambda: inner._waiters)
    latch.open()
    pool.wait_idle()
    assert callback_results == [True]


def test_result_on_worker_wakes_for_set_result(create_pool, latch):
    pool = create_pool(2)
    (inner,) = latch.block_workers(pool)
    outer = pool.submit(inner.result)
    wait_until(lambda: getattr(inner, "_waiters", None))
    inner.set_result("set")
    assert outer.result() == "set"


def test_only_worker_finishes_as_completed_over_many_tasks(create_pool):
    def sum_results():
        futures = [pool.submit(abs, number) for number in range(5000)]
        return sum(future.result() for future in bobbin.as_completed(futures))

    pool = create_pool(1)
    assert pool.submit(sum_results).result() == sum(range(5000))


@pytest.mark.parametrize("worker_count", [1, 2])
def test_library_nesting_limit_raises_instead_of_blocking(worker_count):
    source = f"""
        import sys, bobbin

        def recurse():
            return pool.submit(recurse).result()

        sys.setrecursionlimit(1_000_000)
        pool = bobbin.ThreadPoolExecutor({worker_count})
        top = pool.submit(recurse)
        top.add_done_callback(lambda _: pool.shutdown(wait=False, cancel_futures=True))
        print(isinstance(top.exception(), RuntimeError))
    """
    assert get_script_output(source) == ["True"]
