"""Tasks that are C functions, which run without the GIL."""

from __future__ import annotations

from typing import Any, Callable

from . import _calls
from . import _library as lib
from ._errors import NativeTaskError
from ._future import Future
from ._pool import Pool


class NativeFuture(Future[None]):
    """The future of a C function. The library alone decides whether a cancel precedes its start."""

    def cancel(self, *, interrupt: bool = False) -> bool:
        self._cancel_core_task(interrupt)
        return self.cancelled()

    def _reject(self, error: BaseException) -> None:
        self.cancel()

    def _finish_with_status(self, status: int) -> None:
        if status == lib.OK:
            self._finish(None, None)
        elif status == lib.ERR_FAILED:
            self._fail(NativeTaskError("the native task called bobbin_task_fail"))
        else:
            self._interrupt_observed = status == lib.ERR_INTERRUPTED
            super()._finish_with_status(status)


def run_loop(
    pool: Pool, loop: Callable[..., int], args: tuple[Any, ...], _retained: object
) -> None:
    """Runs a native parallel loop as a Python task, which keeps `_retained` alive."""
    pool.check_status(_calls.call(loop, pool.handle, *args))
