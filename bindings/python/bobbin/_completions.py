"""A queue that delivers futures in completion order."""

from __future__ import annotations

import collections
import concurrent.futures
import threading
import time
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED
from typing import Any, Callable, Generic, TypeVar

from ._future import Future, get_waiting_pool_id
from ._latches import wait_for_latch
from ._promise import Promise

T = TypeVar("T")


class CompletionQueue(Generic[T]):
    """Collects finished futures, standard or bobbin's, for one consumer.

    It registers in each future's `_waiters`, as the standard as_completed does. Unlike a done
    callback, a waiter can be removed, and is not delayed by other callbacks. The first queue of a
    bobbin future uses `_completion_queue` instead, which avoids creating and taking its lock.
    """

    def __init__(self) -> None:
        # Every future that was added and has not been returned by `get`.
        self.outstanding: dict[concurrent.futures.Future[T], None] = {}
        self._finished: collections.deque[concurrent.futures.Future[T]] = collections.deque()
        # Holds the blocked consumer's wake function. Both sides modify this dict after they access
        # `_finished` or before they read it again, so its lock orders them without the GIL.
        self._consumer: dict[None, Callable[[], None]] = {}
        # Futures that a worker can name in a library wait, those not yet started first.
        self._candidates: collections.deque[Future[T]] = collections.deque()

    def add(self, future: concurrent.futures.Future[T]) -> None:
        self.outstanding[future] = None
        if isinstance(future, Future):
            if future._final_state is not None:
                self._finished.append(future)
                return
            if vars(future).setdefault("_completion_queue", self) is self:
                future._has_waiters = True
                if future.done():
                    future._notify_completion_queue()
                return
        with future._condition:
            if future._state in (FINISHED, CANCELLED_AND_NOTIFIED):
                self._finished.append(future)
            else:
                _get_waiters(future).append(self)

    def add_result(self, future: concurrent.futures.Future[T]) -> None:
        self._finished.append(future)
        if (wake_consumer := self._consumer.pop(None, None)) is not None:
            wake_consumer()

    add_exception = add_cancelled = add_result

    def get(self, deadline: float | None = None) -> concurrent.futures.Future[T]:
        """Returns the next finished future. Raises TimeoutError at the monotonic `deadline`."""
        while not self._finished:
            if deadline is None and (candidate := self._select_candidate()) is not None:
                wake_up = Promise()
                self._consumer[None] = wake_up.notify
                if not self._finished:
                    candidate._wait_in_library(wake_up)
                continue
            latch = threading.Lock()
            latch.acquire()
            self._consumer[None] = latch.release
            timeout = None if deadline is None else deadline - time.monotonic()
            if not self._finished and not wait_for_latch(latch, timeout):
                raise concurrent.futures.TimeoutError
        future = self._finished.popleft()
        del self.outstanding[future]
        return future

    def close(self) -> None:
        """Unregisters from the futures that `get` has not returned."""
        for future in self.outstanding:
            if isinstance(future, Future) and future._completion_queue is self:
                vars(future).pop("_completion_queue", None)
                continue
            with future._condition:
                if self in (waiters := _get_waiters(future)):
                    waiters.remove(self)
        self._finished.clear()
        self._candidates.clear()

    def _select_candidate(self) -> Future[T] | None:
        """Returns the task of this worker's pool that is best run inline, should that be needed.

        Naming one task instead of all keeps each wait at amortized constant time.
        """
        if (pool_id := get_waiting_pool_id()) is None:
            return None
        candidates = self._candidates
        while candidates and (
            candidates[0].done() or (candidates[0]._is_started and len(candidates) > 1)
        ):
            candidates.popleft()
        if not candidates:
            own_futures = [
                future
                for future in self.outstanding
                if isinstance(future, Future) and future._is_task_of(pool_id) and not future.done()
            ]
            candidates.extend(sorted(own_futures, key=_rank_candidate))
        return candidates[0] if candidates else None


def _get_waiters(future: concurrent.futures.Future[Any]) -> list[Any]:
    return future._waiters


def _rank_candidate(future: Future[Any]) -> tuple[bool, bool]:
    return future._is_started, future._options.may_be_held
