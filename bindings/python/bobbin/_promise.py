"""A library future that Python code completes."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

from . import _calls
from . import _library as lib
from ._errors import check_status


class Promise:
    """A library future without a task. Dropping the promise cancels it if it is still pending."""

    def __init__(self) -> None:
        self._promise, self.handle = lib.PromiseHandle(), lib.FutureHandle()
        check_status(lib.promise_new(self._promise, self.handle))

    def notify(self, _future: object = None) -> None:
        """Wakes the threads that wait for the promise, which must have no dependent tasks."""
        lib.promise_complete(self._promise, lib.OK, 0)

    # The interface of an entry in a standard future's `_waiters`.
    add_result = add_exception = add_cancelled = notify

    def complete_like(self, future: Future[Any]) -> None:
        """Completes with the status of a finished future, which starts or cancels dependents."""
        if future.cancelled():
            status = lib.ERR_CANCELLED
        else:
            status = lib.OK if future.exception() is None else lib.ERR_FAILED
        _calls.call(lib.promise_complete, self._promise, status, 0)
