"""Converts the `dependencies` option to library futures."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Iterable
from typing import Any

from . import _calls
from . import _library as lib
from ._arguments import format_mismatch
from ._future import Future
from ._promise import Promise

_TASK_RETURN_TIMEOUT_NS = 10_000_000


def get_dependency_handles(dependencies: object) -> tuple[lib.FutureHandle, ...]:
    """Returns a handle for each future. Keeping only handles lets earlier results be freed."""
    if not isinstance(dependencies, Iterable):
        raise TypeError(format_mismatch("dependencies", "an iterable of futures", dependencies))
    return tuple(_get_handle(index, future) for index, future in enumerate(dependencies))


def _get_handle(index: int, future: object) -> lib.FutureHandle:
    if not isinstance(future, concurrent.futures.Future):
        expected = "a concurrent.futures.Future"
        raise TypeError(format_mismatch(f"dependencies[{index}]", expected, future))
    # A finished future's outcome may come from set_result or a fork, which its task does not show.
    if (
        isinstance(future, Future)
        and future._handle is not None
        and (not future.done() or _is_traced_success(future))
    ):
        return future._handle
    promise = Promise()
    future.add_done_callback(promise.complete_like)
    return promise.handle


def _is_traced_success(future: Future[Any]) -> bool:
    """Returns whether a finished future and its task both succeeded, in a pool that is tracing.

    A trace draws a flow only from a task's own handle. The task returns just after its future has
    finished, so this waits briefly.
    """
    if not future._pool.is_tracing or future.cancelled() or future.exception() is not None:
        return False
    return _calls.call(lib.future_wait, future._handle, _TASK_RETURN_TIMEOUT_NS) == lib.OK
