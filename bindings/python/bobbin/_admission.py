"""The general submit path, which may start a thread, wait for capacity or reject the task."""

from __future__ import annotations

import functools
from ctypes import byref
from typing import Any, Callable

from . import _calls
from . import _library as lib
from ._arguments import parse_enum
from ._future import Future, get_waiting_pool_id, pending_futures
from ._isolation import isolate_inline_tasks
from ._options import Options
from ._pool import Pool
from ._settings import POLICIES
from ._tasks import ON_DONE
from ._tracing import set_default_label

DEFAULT_OPTIONS = Options({}, ON_DONE)

# Submits one prepared task, given a rejection policy and an admit timeout, and returns the status.
_Submit = Callable[[int, int], int]


def submit_call(
    pool: Pool, options: Options, fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Future[Any]:
    """Submits fn(*args, **kwargs), bypassing any override or wrapper of `submit`."""
    future: Future[Any] = Future()
    future._pool, future._options = pool, options
    future._fn, future._args, future._kwargs = fn, args, kwargs or None
    can_be_full = pool.settings.queue_capacity is not None and options.rejection != "overflow"
    if options.is_async and can_be_full:
        _submit_or_defer(pool, future)
    else:
        submit_task(pool, future, pool.task_function, id(future), options.copy_struct())
    return future


def submit_task(
    pool: Pool, future: Future[Any], function: int, arg: int, struct: lib.TaskOptions
) -> None:
    """Submits the C call function(arg) as the task of `future`, or raises."""
    handle = lib.FutureHandle()
    set_default_label(pool, struct, future._fn)
    try:
        pending_futures[future] = None
        call = lib.as_pointer(function), lib.as_pointer(arg)
        if status := lib.try_submit(pool.pointer, *call, byref(struct), byref(handle)):
            admit_task(status, pool, future, function, arg, struct, handle)
        future._handle = handle
    except BaseException:
        roll_back_submit(future, handle)
        raise


def admit_task(
    try_status: int,
    pool: Pool,
    future: Future[Any],
    function: int,
    arg: int,
    struct: lib.TaskOptions,
    handle: lib.FutureHandle,
) -> None:
    """Submits a task for which try_submit returned the error `try_status`, or raises."""
    if try_status != lib.ERR_FULL:
        pool.check_status(try_status)
    submit = functools.partial(_call_submit, pool, function, arg, struct, handle)
    started_count = pool.threads.started_count
    if pool.settings.queue_capacity is None:
        pool.check_status(submit(lib.AUTO, 0))
    else:
        pool.check_status(_submit_bounded(pool, future, submit))
    if pool.threads.started_count > started_count and function == pool.task_function:
        _mark_if_handed_to_worker(pool, future)


def _mark_if_handed_to_worker(pool: Pool, future: Future[Any]) -> None:
    """Marks a new worker's first task as running, so that it can no longer be cancelled.

    A new thread of the standard executor keeps the GIL until it has started its task, and programs
    rely on that. Here it releases the GIL on entering the library, which lets a cancel come first.
    """
    is_delayed = pool.hooks.initializer is not None or future._options.may_be_held
    if not is_delayed and pool.get_stats().queued == 0:
        future._is_started = True


def roll_back_submit(future: Future[Any], handle: lib.FutureHandle) -> None:
    """Undoes a submit that raises, because the caller never receives its future."""
    if handle:  # A signal handler raised after the library accepted the task.
        future._handle = handle
        future.cancel()
    else:
        future._release_task()


def _call_submit(
    pool: Pool,
    function: int,
    arg: int,
    struct: lib.TaskOptions,
    handle: lib.FutureHandle,
    rejection: int,
    timeout_ns: int,
) -> int:
    pool.keep_gevent_loop_running()
    struct.rejection, struct.admit_timeout_ns = rejection, timeout_ns
    return pool.call(lib.submit, function, arg, struct, handle)


def _submit_bounded(pool: Pool, future: Future[Any], submit: _Submit) -> int:
    policy = future._options.rejection or pool.settings.rejection
    timeout_ns = future._options.admit_timeout_ns
    if callable(policy):
        if (status := _wait_for_capacity(submit, timeout_ns)) != lib.ERR_FULL:
            return status
        policy, timeout_ns = policy(future._fn), 0
        parse_enum("the result of rejection", policy, POLICIES)
    if policy == "block":
        if get_waiting_pool_id() == pool.id:  # The library runs the task here instead of blocking.
            with isolate_inline_tasks() as context:
                return context.run(submit, lib.REJECT_BLOCK, 0)
        timeout_ns = lib.FOREVER
    if timeout_ns and _calls.needs_sliced_waits():
        if (status := _wait_for_capacity(submit, timeout_ns)) != lib.ERR_FULL:
            return status
        timeout_ns = 0
    return submit(POLICIES[policy], timeout_ns)


def _wait_for_capacity(submit: _Submit, timeout_ns: int) -> int:
    """Retries `submit` for `timeout_ns`. The library counts no failed attempt as a rejection."""
    for slice_ns in _calls.slice_timeout(timeout_ns):
        status = submit(lib.REJECT_RETRY, slice_ns)
        if status != lib.ERR_FULL:
            break
    return status


def _submit_or_defer(pool: Pool, future: Future[Any]) -> None:
    """Submits the task now if there is capacity, or else later from the admission thread."""
    handle, struct = lib.FutureHandle(), future._options.copy_struct()
    set_default_label(pool, struct, future._fn)
    submit = functools.partial(_call_submit, pool, pool.task_function, id(future), struct, handle)
    try:
        pending_futures[future] = None
        # A new task must not overtake those that already wait.
        status = lib.ERR_FULL if pool.deferred_futures else submit(lib.REJECT_RETRY, 0)
        if status != lib.ERR_FULL:
            pool.check_status(status)
            future._handle = handle
            return
        pool.deferred_futures[future] = None
        args = (pool, future, submit, handle)
        admission = submit_call(pool.get_admission_pool(), DEFAULT_OPTIONS, _admit_later, args, {})
    except BaseException:
        pool.deferred_futures.pop(future, None)
        roll_back_submit(future, handle)
        raise
    future.add_done_callback(functools.partial(_cancel_admission, pool, admission))


def _admit_later(
    pool: Pool, future: Future[Any], submit: _Submit, handle: lib.FutureHandle
) -> None:
    try:
        pool.check_status(_wait_for_capacity(submit, lib.FOREVER))
    except Exception as error:
        future._reject(error)
        future._release_task()
    else:
        future._handle = handle
        if future.done():  # It was cancelled during the wait.
            future._cancel_core_task(interrupt=False)
    finally:
        pool.deferred_futures.pop(future, None)


def _cancel_admission(pool: Pool, admission: Future[None], future: Future[Any]) -> None:
    if admission.cancel():
        pool.deferred_futures.pop(future, None)
        future._release_task()
