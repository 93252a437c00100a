"""The callbacks that run or drop a Python task, and the functions that a task calls."""

from __future__ import annotations

import ctypes
import sys
import sysconfig
import threading
from _ctypes import PyObj_FromPtr
from concurrent.futures._base import FINISHED
from typing import Any

from . import _calls
from . import _library as lib
from ._arguments import Duration, to_nanoseconds
from ._errors import Interrupted, check_status
from ._future import Future, pending_futures, shrink_registry
from ._hooks import call_hook
from ._threads import workers_by_ident

_IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def _run_task(future: Future[Any]) -> None:
    """Runs a Python task and finishes its future.

    One function call costs 5% of a small task, so Future's steps are inlined on the common path.
    """
    future._is_started = runs_once = future._options.runs_once
    if future._is_contended and future._is_done_after_contention():
        _skip_task(future)
    else:
        hooks = future._pool.hooks
        fn, args, kwargs = future._fn, future._args, future._kwargs
        try:
            if hooks.before_task is not None:
                call_hook(hooks.before_task, fn)
            result = fn(*args) if kwargs is None else fn(*args, **kwargs)
            if future._interrupt_observed:
                raise _create_interrupted(result)
        except BaseException as error:
            _fail_task(future, fn, error)
            # The traceback references this frame, which must not retain these or form a cycle.
            future = fn = args = kwargs = None  # type: ignore[assignment]
            return
        if hooks.after_task is not None:
            call_hook(hooks.after_task, fn, None)
        if not runs_once:
            return
        future._args = None
        if future._is_contended:
            future._finish(result, None)
        else:
            future._result = result
            future._final_state = FINISHED
            if future._has_waiters:
                future._notify_listeners()
            else:
                future._fn = future._kwargs = None
                del pending_futures[future]
                if not pending_futures:
                    shrink_registry()
                return
    if runs_once:
        future._release_task()


def _run_tracked_task(future: Future[Any]) -> None:
    """Runs a task and records it for workers(), where another thread's locals are unreadable."""
    worker = workers_by_ident.get(threading.get_ident())
    running_futures = [] if worker is None else worker.running_futures
    running_futures.append(future)
    _run_task(future)
    running_futures.pop()
    del future  # A traceback references this frame through its callee's.


def _fail_task(future: Future[Any], fn: object, error: BaseException) -> None:
    if not (future._interrupt_observed and isinstance(error, Interrupted)):
        _calls.call_in_task(lib.task_fail, 1)
    call_hook(future._pool.hooks.after_task, fn, error)
    future._fail(error)
    if future._options.runs_once:
        future._release_task()
    _calls.defer_exit_request(error)


def _create_interrupted(partial_result: object) -> Interrupted:
    error = Interrupted("the task was interrupted")
    error.partial = partial_result
    return error


def _skip_task(future: Future[Any]) -> None:
    """Counts as interrupted a dequeued task whose future is already done."""
    future._wake_waiters()  # A signal may have interrupted the cancel.
    future._cancel_core_task(interrupt=True)
    if not _calls.call_in_task(lib.interrupted):
        _calls.call_in_task(lib.task_fail, 1)  # The submitter has not stored the handle yet.


def _abandon_task(future: Future[Any] | None) -> None:
    """Fails a task whose callback a signal handler interrupted."""
    if future is not None:
        _calls.call_in_task(lib.task_fail, 1)
        future._finish_with_status(lib.ERR_FAILED)
        if future._options.runs_once:
            future._release_task()


def _on_done(future: Future[Any], status: int) -> None:
    """Finishes the future of a periodic or native task."""
    future._finish_with_status(status)
    future._release_task()


def _on_unrun(_pool_id: int, fn: int, arg: int, status: int) -> None:
    if fn in _TASK_FUNCTIONS:
        future = PyObj_FromPtr(arg)
        if future._options.runs_once:
            _on_done(future, status)


_RunFn = ctypes.CFUNCTYPE(None, ctypes.py_object)
_DoneFn = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.c_int32)
_RUN_CALLBACKS = (
    _calls.create_task_callback(_RunFn, _run_task, _abandon_task),
    _calls.create_task_callback(_RunFn, _run_tracked_task, _abandon_task),
    _calls.create_callback(_RunFn, _run_tracked_task, _abandon_task),
)
_TASK_FUNCTIONS = [ctypes.c_size_t.from_buffer_copy(it).value for it in _RUN_CALLBACKS]
RUN_UNTRACKED, _RUN_TRACKED, _RUN_ON_GREENLET = _TASK_FUNCTIONS
ON_DONE = ctypes.cast(_calls.create_callback(_DoneFn, _on_done, _on_done), lib.DoneFn)
ON_UNRUN = _calls.create_callback(lib.UnrunFn, _on_unrun, _on_unrun)


def select_task_function() -> int:
    """Returns the address of the cheapest C function that can run this process's Python tasks."""
    if "gevent" in sys.modules:
        return _RUN_ON_GREENLET
    return _RUN_TRACKED if _IS_FREE_THREADED else RUN_UNTRACKED


def _record_interrupt() -> None:
    if future := next(_calls.find_running_futures(sys._getframe(1)), None):
        future._interrupt_observed = True


def interrupted() -> bool:
    """Returns whether the calling task should stop. After True, it finishes with Interrupted."""
    if not _calls.call_in_task(lib.interrupted):
        return False
    _record_interrupt()
    return True


def sleep(duration: Duration) -> None:
    """Sleeps, but raises Interrupted as soon as the calling task should stop."""
    for slice_ns in _calls.slice_timeout(to_nanoseconds("duration", duration)):
        status = _calls.call(lib.sleep, slice_ns)
        if status == lib.ERR_INTERRUPTED:
            _record_interrupt()
        check_status(status)
