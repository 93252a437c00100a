"""Waits for several futures: wait, as_completed and the iterators of map and map_unordered."""

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import itertools
import time
from _thread import TIMEOUT_MAX
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, FIRST_EXCEPTION
from concurrent.futures._base import DoneAndNotDoneFutures
from typing import Any, Callable, Optional, TypeVar

from ._arguments import Duration, format_mismatch, to_seconds
from ._completions import CompletionQueue
from ._future import Future, get_waiting_pool_id
from ._latches import needs_sliced_lock_waits

T = TypeVar("T")

# By return_when: whether a finished future ends the wait early.
_STOP_CONDITIONS: dict[str, Callable[[concurrent.futures.Future[Any]], bool]] = {
    ALL_COMPLETED: lambda _future: False,
    FIRST_COMPLETED: lambda _future: True,
    FIRST_EXCEPTION: lambda future: not future.cancelled() and future.exception() is not None,
}


def wait(
    fs: Iterable[concurrent.futures.Future[T]],
    timeout: Optional[Duration] = None,
    return_when: str = ALL_COMPLETED,
) -> DoneAndNotDoneFutures[T]:
    """Waits as concurrent.futures.wait does, but cannot deadlock a pool on its own queued tasks."""
    if return_when not in _STOP_CONDITIONS:
        expected = f"one of {', '.join(_STOP_CONDITIONS)}"
        raise ValueError(format_mismatch("return_when", expected, return_when))
    seconds = None if timeout is None else to_seconds("timeout", timeout)
    if _can_use_standard_wait(seconds):
        return concurrent.futures.wait(fs, seconds, return_when)
    futures = list(fs)
    with contextlib.closing(_iterate_completed(futures, seconds, raises_timeout=False)) as finished:
        any(map(_STOP_CONDITIONS[return_when], finished))
    done = {future for future in futures if future.done()}
    return DoneAndNotDoneFutures(done, set(futures) - done)


def as_completed(
    fs: Iterable[concurrent.futures.Future[T]], timeout: Optional[Duration] = None
) -> Iterator[concurrent.futures.Future[T]]:
    """Iterates as concurrent.futures.as_completed does, with the guarantee of bobbin.wait."""
    seconds = None if timeout is None else to_seconds("timeout", timeout)
    if _can_use_standard_wait(seconds):
        return concurrent.futures.as_completed(fs, seconds)
    return _iterate_completed(fs, seconds, raises_timeout=True)


def _can_use_standard_wait(timeout: float | None) -> bool:
    """Returns whether a standard wait cannot deadlock the pool, ignore Ctrl-C or overflow."""
    if needs_sliced_lock_waits():
        return False
    return get_waiting_pool_id() is None if timeout is None else timeout < TIMEOUT_MAX


def _iterate_completed(
    futures: Iterable[concurrent.futures.Future[T]], timeout: float | None, *, raises_timeout: bool
) -> Generator[concurrent.futures.Future[T], None, None]:
    deadline = _to_deadline(timeout)
    queue: CompletionQueue[T] = CompletionQueue()
    try:
        collections.deque(map(queue.add, dict.fromkeys(futures)), maxlen=0)
        del futures  # A future that has been yielded must not stay referenced.
        total_count = len(queue.outstanding)
        while queue.outstanding:
            try:
                yield queue.get(deadline)
            except concurrent.futures.TimeoutError:
                if not raises_timeout:
                    return
                message = f"{len(queue.outstanding)} (of {total_count}) futures unfinished"
                raise concurrent.futures.TimeoutError(message) from None
    finally:
        queue.close()


def _to_deadline(timeout: Duration | None) -> float | None:
    return None if timeout is None else time.monotonic() + to_seconds("timeout", timeout)


def map_in_order(
    submissions: Iterator[Future[T]], timeout: Duration | None, buffersize: int | None
) -> Generator[T, None, None]:
    """Submits the first `buffersize` tasks now, and one more for each result that is read."""
    deadline = _to_deadline(timeout)
    futures = collections.deque(itertools.islice(submissions, buffersize))
    # `submissions` keeps the executor alive, which only a buffered map needs.
    return _iterate_in_order(futures, None if buffersize is None else submissions, deadline)


def _iterate_in_order(
    futures: collections.deque[Future[T]],
    submissions: Iterator[Future[T]] | None,
    deadline: float | None,
) -> Generator[T, None, None]:
    # No local variable references a future or result across a yield, so each is freed promptly.
    try:
        while futures:
            if submissions is None and deadline is None:
                # The future stays in the deque during the wait, so that an interrupt cancels it.
                yield (futures[0].result(), futures.popleft())[0]
                continue
            results = [futures[0].result(None if deadline is None else deadline - time.monotonic())]
            futures.popleft()
            if submissions is not None:
                futures.extend(itertools.islice(submissions, 1))
            yield results.pop()
    finally:
        while futures:
            futures.pop().cancel()


def map_in_completion_order(
    submissions: Iterator[Future[T]], timeout: Duration | None, buffersize: int
) -> Generator[T, None, None]:
    """Submits as map_in_order does, and yields each result as soon as it is available."""
    results = _iterate_in_completion_order(submissions, _to_deadline(timeout), buffersize)
    next(results)  # Submits now, and makes close() cancel even if no result is ever read.
    return results


def _iterate_in_completion_order(
    submissions: Iterator[Future[T]], deadline: float | None, buffersize: int
) -> Generator[Any, None, None]:
    queue: CompletionQueue[T] = CompletionQueue()
    try:
        collections.deque(map(queue.add, itertools.islice(submissions, buffersize)), maxlen=0)
        yield None
        while queue.outstanding:
            results = [queue.get(deadline).result()]
            if (future := next(submissions, None)) is not None:
                queue.add(future)
            yield results.pop()
    finally:
        queue.close()
        for outstanding in reversed(queue.outstanding):
            outstanding.cancel()
