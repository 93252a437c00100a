"""Usage patterns. Each runs `count` tasks, and returns the sum of their results as a checksum."""

from __future__ import annotations

import asyncio
import concurrent.futures
import ctypes
import sys
import threading
import time
from typing import Any, Callable

import bobbin

Pattern = Callable[[Any, int], "int | None"]

FREE = ctypes.CDLL(None).free  # With a NULL argument, an empty native task.
FREE.argtypes, FREE.restype = [ctypes.c_void_p], None


def is_bobbin(pool: Any) -> bool:
    return isinstance(pool, bobbin.ThreadPoolExecutor)


def increment(number: int) -> int:
    return number + 1


def burn_cpu(number: int) -> int:
    total = 0
    for step in range(2000):
        total += step * step
    return number + 1


def sleep_1ms(number: int) -> int:
    time.sleep(0.001)
    return number + 1


def sleep_unevenly(number: int) -> int:
    time.sleep(0.05 if number % 100 == 0 else 0.0005)
    return number + 1


def create_unordered_map(task: Callable[[int], int]) -> Pattern:
    def run(pool: Any, count: int) -> int:
        method = pool.map_unordered if is_bobbin(pool) else pool.imap_unordered
        return sum(method(task, range(count)))

    return run


def submit_bulk(pool: Any, count: int) -> int:
    futures = [pool.submit(increment, number) for number in range(count)]
    return sum(future.result() for future in futures)


def create_map(task: Callable[[int], int]) -> Pattern:
    return lambda pool, count: sum(pool.map(task, range(count)))


def run_round_trips(pool: Any, count: int) -> int:
    return sum(pool.submit(increment, number).result() for number in range(count))


def run_native_batch(pool: Any, count: int) -> None:
    if is_bobbin(pool):
        pool.parallel_each(FREE, [0] * count)
    else:
        list(pool.map(FREE, [0] * count))


def submit_native_calls(pool: Any, count: int) -> None:
    submit = pool.submit_native if is_bobbin(pool) else pool.submit
    for future in [submit(FREE, None) for _ in range(count)]:
        future.result()


def create_bulk_submit(**options: Any) -> Pattern:
    return lambda pool, count: submit_bulk(
        pool.with_options(**options) if is_bobbin(pool) else pool, count
    )


def submit_to_strand(pool: Any, count: int) -> int:
    return submit_bulk(
        pool.with_options(strand=pool.create_strand()) if is_bobbin(pool) else pool, count
    )


def submit_chain(pool: Any, count: int) -> int:
    """Makes each task depend on the previous one, if the executor can."""
    if not is_bobbin(pool):
        return submit_bulk(pool, count)
    futures = [pool.submit(increment, 0)]
    for number in range(1, count):
        futures.append(pool.with_options(dependencies=futures[-1:]).submit(increment, number))
    return sum(future.result() for future in futures)


def map_with_buffer(pool: Any, count: int) -> int:
    has_buffersize = is_bobbin(pool) or sys.version_info >= (3, 14)
    return sum(pool.map(increment, range(count), **({"buffersize": 16} if has_buffersize else {})))


def iterate_as_completed(pool: Any, count: int) -> int:
    futures = [pool.submit(increment, number) for number in range(count)]
    return sum(future.result() for future in concurrent.futures.as_completed(futures))


def collect_by_callbacks(pool: Any, count: int) -> int:
    values: list[int] = []
    all_called = threading.Event()

    def collect(future: concurrent.futures.Future[int]) -> None:
        values.append(future.result())
        if len(values) == count:
            all_called.set()

    for number in range(count):
        pool.submit(increment, number).add_done_callback(collect)
    all_called.wait()
    return sum(values)


def gather_in_asyncio(pool: Any, count: int) -> int:
    async def gather() -> int:
        run = asyncio.get_running_loop().run_in_executor
        return sum(await asyncio.gather(*(run(pool, increment, number) for number in range(count))))

    return asyncio.run(gather())


def submit_and_cancel(pool: Any, count: int) -> None:
    barrier = threading.Barrier(pool._max_workers + 1)
    for _ in range(pool._max_workers):
        pool.submit(lambda: (barrier.wait(), barrier.wait()))
    barrier.wait()
    futures = [pool.submit(int) for _ in range(count)]
    all_cancelled = all(future.cancel() for future in futures)
    barrier.wait()
    # The standard executor drops a cancelled task only when a worker reaches it.
    pool.submit(int).result()
    if not all_cancelled:
        raise SystemExit(f"{type(pool)} failed to cancel a queued task")
