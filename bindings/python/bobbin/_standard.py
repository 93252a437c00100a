"""Interoperation with code that wraps the standard executor's submit or uses its work queue.

Tracing libraries replace concurrent.futures.ThreadPoolExecutor.submit with a wrapper that binds the
caller's context to the task. To apply such wrappers, the executor calls the standard method on
itself, captures the work item that it puts in `_work_queue`, and submits that item's call.
"""

from __future__ import annotations

import concurrent.futures.thread
import contextlib
import functools
import inspect
import threading
from concurrent.futures import Future, InvalidStateError
from concurrent.futures.thread import ThreadPoolExecutor as StandardExecutor
from typing import Any, Callable

from ._admission import DEFAULT_OPTIONS, submit_call
from ._options import Options
from ._pool import Pool

__all__ = ["UNWRAPPED_SUBMIT", "StandardExecutor", "WorkQueue", "submit_through_wrappers"]

# By thread: the work items captured by the innermost submit_through_wrappers.
_captured_items: dict[int, list[Any]] = {}


def _find_unwrapped_submit() -> Callable[..., Any] | None:
    """Returns the standard library's own method, or None if an opaque wrapper has replaced it."""
    submit: Callable[..., Any] = inspect.unwrap(vars(StandardExecutor)["submit"])
    is_original = getattr(submit, "__globals__", None) is vars(concurrent.futures.thread)
    return submit if is_original else None


UNWRAPPED_SUBMIT = _find_unwrapped_submit()


class WorkQueue:
    """The `_work_queue` of an executor: a view of its pool's queue."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    @property
    def maxsize(self) -> int:
        return self._pool.settings.queue_capacity or 0

    def qsize(self) -> int:
        return int(self._pool.get_stats().queued)

    def empty(self) -> bool:
        return self.qsize() == 0

    def full(self) -> bool:
        return 0 < self.maxsize <= self.qsize()

    def put(self, work_item: Any) -> None:
        if work_item is None:  # The standard executor's signal to wake its workers.
            return
        if (captured := _captured_items.get(threading.get_ident())) is not None:
            # The standard submit holds a global lock here, so the task must not block or run yet.
            captured.append(work_item)
        else:
            future = _submit_work_item(self._pool, DEFAULT_OPTIONS, work_item)
            work_item.future.add_done_callback(lambda _standard_future: future.cancel())


def submit_through_wrappers(
    executor: Any, options: Options, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Submits a call after passing it through the wrappers of the standard submit."""
    ident = threading.get_ident()
    outer_items = _captured_items.get(ident)
    work_items: list[Any] = []
    try:
        _captured_items[ident] = work_items
        returned = StandardExecutor.submit(executor, fn, *args, **kwargs)
    finally:
        if outer_items is None:
            _captured_items.pop(ident, None)
        else:
            _captured_items[ident] = outer_items
    for work_item in work_items:
        future = _submit_work_item(executor._pool, options, work_item)
        if work_item.future is returned:
            returned = future
        else:  # The wrapper returned its own object, whose cancel reaches the standard future.
            work_item.future.add_done_callback(lambda _, future=future: future.cancel())
    return returned


def _submit_work_item(pool: Pool, options: Options, work_item: Any) -> Future[Any]:
    """Submits the item's call, and copies the outcome to the future that the wrappers hold."""
    if hasattr(work_item, "task"):  # Python 3.14 and later.
        fn, args, kwargs = work_item.task
    else:
        fn, args, kwargs = work_item.fn, work_item.args, work_item.kwargs
    try:
        future = submit_call(pool, options, fn, args, kwargs)
    except BaseException:
        work_item.future.cancel()
        raise
    future.add_done_callback(functools.partial(_copy_outcome, work_item.future))
    return future


def _copy_outcome(target: Future[Any], source: Future[Any]) -> None:
    with contextlib.suppress(InvalidStateError):  # A wrapper may have finished `target` itself.
        if source.cancelled() or target.cancelled():
            if target.cancel():
                target.set_running_or_notify_cancel()
        elif (error := source.exception()) is not None:
            target.set_exception(error)
        else:
            target.set_result(source.result())
