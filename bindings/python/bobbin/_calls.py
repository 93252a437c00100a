"""Calls into the library and callbacks from it, made safe for signal handlers and gevent.

Python runs signal handlers only on the main thread, and only between bytecodes, so a native wait
there is split into slices. A handler can also raise inside a callback, even before its first
`try`, where ctypes would print the exception and discard it. Such an exception is deferred until
the library call returns.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType
from typing import Any, Callable

from . import _gevent
from . import _library as lib

SLICE_NS = 50_000_000
_HOLDS_GIL_FLAG: int = ctypes._FUNCFLAG_PYTHONAPI  # type: ignore[attr-defined]

# By the code of a callback: the function that completes it, given the frame's local variables.
_recoveries: dict[CodeType, Callable[[Mapping[str, Any]], object]] = {}
_task_codes: set[CodeType] = set()
# The main thread runs and raises these when it leaves the library.
_deferred_actions: list[Callable[[], None]] = []
_deferred_errors: list[BaseException] = []


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def walk_stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Yields `frame` and its callers, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def create_callback(
    prototype: Any, function: Callable[..., Any], recover: Callable[..., Any] | None = None
) -> Any:
    """Returns a C pointer to `function`. If a signal interrupts it, `recover` is called."""

    def dispatch(*args: object) -> Any:
        if _gevent.is_patched():
            return _gevent.forward_callback(function, args, recover)
        return function(*args)

    _recoveries[dispatch.__code__] = _recover_dispatch
    return prototype(dispatch)


def _recover_dispatch(variables: Mapping[str, Any]) -> None:
    if variables["recover"] is not None:
        variables["recover"](*variables["args"])


def create_task_callback(
    prototype: Any, function: Callable[[Any], None], recover: Callable[[Any], None]
) -> Any:
    """Returns a C pointer to `function(future)`, without create_callback's extra frame."""
    _task_codes.add(function.__code__)
    _recoveries[function.__code__] = lambda variables: recover(variables.get("future"))
    return prototype(function)


def is_task_frame(frame: FrameType) -> bool:
    return frame.f_code in _task_codes


def find_running_futures(frame: FrameType | None) -> Iterator[Any]:
    """Yields the futures of the tasks on a stack, innermost first, at no cost to those tasks."""
    for task_frame in filter(is_task_frame, walk_stack(frame)):
        if future := task_frame.f_locals.get("future"):
            yield future


def find_active_callbacks(function: Callable[..., Any]) -> Iterator[tuple[Any, ...]]:
    """Yields the arguments of each library call to `function` on this thread's stack."""
    for frame in walk_stack(sys._getframe(1)):
        is_dispatch = _recoveries.get(frame.f_code) is _recover_dispatch
        if is_dispatch and frame.f_locals["function"] is function:
            yield frame.f_locals["args"]


def defer_action(action: Callable[[], None]) -> None:
    """Makes the main thread call `action` when it leaves the library."""
    _deferred_actions.append(action)


def defer_error(error: BaseException) -> None:
    """Makes the main thread raise `error`, caught in a callback, when it leaves the library."""
    if is_main_thread():
        _deferred_errors.append(error)


def defer_exit_request(error: BaseException) -> None:
    """Defers `error` if it is a KeyboardInterrupt, SystemExit or other non-Exception."""
    if not isinstance(error, Exception):
        defer_error(error)


def _try_recover(unraisable: sys.UnraisableHookArgs) -> bool:
    traceback, error = unraisable.exc_traceback, unraisable.exc_value
    if traceback is None or error is None or not is_main_thread():
        return False
    recover = _recoveries.get(traceback.tb_frame.f_code)
    if recover is None:
        return False
    _deferred_errors.append(error)
    recover(traceback.tb_frame.f_locals)
    return True


def adapt(function: Any) -> Callable[..., int]:
    """Returns a library function itself or, under gevent, a wrapper that runs it natively."""
    if not _gevent.is_patched():
        return function  # type: ignore[no-any-return]
    may_block = not function._flags_ & _HOLDS_GIL_FLAG
    return lambda *args: _gevent.call(function, args, may_block=may_block)


def call(function: Callable[..., int], *args: object) -> int:
    """Calls a library function that may block, or run callbacks on this thread."""
    if not is_main_thread():
        return adapt(function)(*args)
    previous_hook = sys.unraisablehook

    def hook(unraisable: sys.UnraisableHookArgs) -> None:
        if not _try_recover(unraisable):
            previous_hook(unraisable)

    try:
        sys.unraisablehook = hook
        return adapt(function)(*args)
    finally:
        if sys.unraisablehook is hook:
            sys.unraisablehook = previous_hook
        while _deferred_actions:
            _deferred_actions.pop()()
        if _deferred_errors:
            raise _deferred_errors.pop()


def call_in_task(function: Callable[..., Any], *args: object) -> Any:
    """Calls a non-blocking library function that refers to the current task."""
    return adapt(function)(*args) if _gevent.is_in_callback() else function(*args)


def get_current_pool_id() -> int | None:
    """Returns the ID of the pool whose task or callback this thread is running, if any."""
    pool_id: int | None = call_in_task(lib.task_context)
    return pool_id


def needs_sliced_waits() -> bool:
    """Returns whether an exception, from a signal handler or gevent, can interrupt this thread."""
    return is_main_thread() or _gevent.is_patched()


def slice_timeout(timeout_ns: int) -> Iterator[int]:
    """Yields timeouts that total `timeout_ns`, each short enough for a prompt interrupt."""
    remaining_ns = timeout_ns
    if needs_sliced_waits():
        deadline_ns = time.monotonic_ns() + timeout_ns
        while remaining_ns > SLICE_NS:
            yield SLICE_NS
            remaining_ns = deadline_ns - time.monotonic_ns()
    yield max(remaining_ns, 0)


def wait(function: Callable[..., int], handle: object, timeout_ns: int) -> int:
    """Calls one of the library's wait functions in slices, so that it can be interrupted."""
    for slice_ns in slice_timeout(timeout_ns):
        status = call(function, handle, slice_ns)
        if status != lib.ERR_TIMEOUT:
            break
    return status
