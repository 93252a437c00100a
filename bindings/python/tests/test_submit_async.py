"""submit_async waits for capacity and for the result without blocking the event loop."""

import asyncio
import math
import threading

import pytest
from support import wait_until

import bobbin
from bobbin import _admission


async def start_calls(pool, fn, values):
    """Returns one asyncio task per value, each suspended inside submit_async."""
    tasks = [asyncio.ensure_future(pool.submit_async(fn, value)) for value in values]
    await asyncio.sleep(0)
    return tasks


def test_await_returns_result_or_raises(create_pool):
    pool = create_pool(1)
    assert asyncio.run(pool.submit_async(int, "11", base=2)) == 3
    with pytest.raises(ZeroDivisionError):
        asyncio.run(pool.submit_async(divmod, 1, 0))


@pytest.mark.parametrize("rejection", ["abort", "block", "caller_runs", "discard"])
def test_full_pool_suspends_callers_and_admits_them_in_order(create_pool, latch, rejection):
    async def main():
        tasks = await start_calls(pool, order.append, range(50))
        assert (pool.stats().queued, order) == (2, [])
        latch.open()
        await asyncio.gather(*tasks)

    pool, order = create_pool(1, queue_capacity=2, rejection=rejection), []
    latch.block_workers(pool)
    asyncio.run(main())
    assert order == list(range(50))
    assert pool.stats().rejected == 0


def test_cancelled_await_never_runs_queued_or_waiting_task(create_pool, latch):
    async def main():
        *cancelled, last = await start_calls(pool, executed.append, range(5))
        for task in reversed(cancelled):
            task.cancel()
        await asyncio.wait(cancelled)
        latch.open()
        await last

    pool, executed = create_pool(1, queue_capacity=1), []
    latch.block_workers(pool)
    asyncio.run(main())
    pool.wait_idle()
    assert executed == [4]
    assert not bobbin._future.pending_futures


@pytest.mark.parametrize("method_name", ["wait_idle", "shutdown"])
def test_pool_wait_includes_the_admission_thread(create_pool, latch, monkeypatch, method_name):
    def admit_and_block(*args):
        admit_later(*args)
        admission_threads.append(threading.current_thread())
        latch()

    async def main():
        (task,) = await start_calls(pool, abs, [-1])
        pool.resume()
        assert await task == 1

    admit_later, admission_threads = _admission._admit_later, []
    monkeypatch.setattr(_admission, "_admit_later", admit_and_block)
    pool = create_pool(1, queue_capacity=0)
    pool.pause()
    asyncio.run(main())
    latch.wait_for_entries()
    waiter = create_pool(1).submit(getattr(pool, method_name))
    with pytest.raises(bobbin.TimeoutError):
        waiter.result(0.1)
    latch.open()
    waiter.result()
    assert set(bobbin._future.get_pending_futures()) <= {waiter}
    assert method_name == "wait_idle" or not admission_threads[0].is_alive()


def test_wait_idle_waits_for_calls_that_wait_for_capacity(create_pool):
    async def main():
        tasks = await start_calls(pool, executed.append, range(20))
        assert not pool.wait_idle(0)
        pool.resume()
        assert pool.wait_idle()
        assert executed == list(range(20))
        await asyncio.gather(*tasks)

    pool, executed = create_pool(1, queue_capacity=0), []
    pool.pause()
    asyncio.run(main())


def test_cancelled_await_interrupts_running_task(create_pool, latch):
    async def main():
        (task,) = await start_calls(
            pool, lambda seconds: latch() or bobbin.sleep(seconds), [math.inf]
        )
        latch.wait_for_entries()
        latch.open()
        task.cancel()
        await asyncio.wait([task])

    pool = create_pool(1)
    asyncio.run(main())
    pool.wait_idle()
    assert pool.stats().interrupted == 1


def test_shutdown_fails_calls_that_wait_for_capacity(create_pool, latch):
    async def main():
        tasks = await start_calls(pool, abs, range(3))
        pool.shutdown(wait=False)
        return await asyncio.gather(*tasks, return_exceptions=True)

    pool = create_pool(1, queue_capacity=0)
    latch.block_workers(pool)
    messages = [str(error) for error in asyncio.run(main())]
    assert messages == ["cannot schedule new futures after shutdown"] * 3
    wait_until(lambda: len(bobbin._future.pending_futures) == 1)
