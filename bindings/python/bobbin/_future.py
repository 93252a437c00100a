"""A concurrent.futures.Future that is cheap to create and finish, and can cancel its task."""

from __future__ import annotations

import concurrent.futures
import ctypes
import operator
import sys
import threading
from _thread import RLock
from concurrent.futures import CancelledError, InvalidStateError
from concurrent.futures._base import CANCELLED_AND_NOTIFIED as CANCELLED
from concurrent.futures._base import FINISHED, LOGGER, PENDING, RUNNING
from typing import Any, Protocol, TypeVar

from . import _calls
from . import _library as lib
from ._arguments import Duration, to_seconds
from ._errors import DeadlockError, check_status, create_task_error
from ._hooks import Hooks
from ._isolation import isolate_inline_tasks
from ._latches import wait_for_latch
from ._options import Options
from ._promise import Promise

T = TypeVar("T")

# The library stores only the address of each task's future. This registry owns the reference, from
# just before the submit until the task's last callback. It is a dict because a set would scatter
# the entries, costing a cache miss in the submitter and another in the worker.
pending_futures: dict[Future[Any], None] = {}

_SHRINK_THRESHOLD_BYTES = 1 << 16
_PLACEHOLDER: dict[Any, None] = {None: None}
_CALLBACK_FRAME_COUNT = 24


def get_pending_futures() -> list[Future[Any]]:
    """Returns a snapshot of the registry, in submit order."""
    return list(filter(None, pending_futures.copy()))


def shrink_registry() -> None:
    """Frees the oversized table of an empty registry, without losing a concurrent insertion."""
    if pending_futures.__sizeof__() <= _SHRINK_THRESHOLD_BYTES:
        return
    if sys.version_info >= (3, 10):
        # update() replaces the table of an empty dict, and otherwise only inserts.
        pending_futures.update(_PLACEHOLDER)
        pending_futures.pop(None, None)  # type: ignore[call-overload]
    else:
        # The test and the clear run in one C call, which the GIL makes atomic.
        list(map(dict.clear, filter(operator.not_, [pending_futures])))


def _reserve_frames(count: int) -> None:
    """Raises RecursionError now, where it propagates, instead of inside a callback."""
    if count:
        _reserve_frames(count - 1)


class TaskOwner(Protocol):
    """The part of a pool that its futures and tasks read."""

    id: int
    is_tracing: bool
    hooks: Hooks
    is_shut_down: bool


class _LazyAttribute:
    """An attribute of the base class that is created when the standard library first reads it."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, future: Future[Any] | None, _owner: type) -> Any:
        if future is None:
            return self
        attributes = vars(future)
        attributes.setdefault("_waiters", [])
        attributes.setdefault("_done_callbacks", [])
        lock = attributes.setdefault("_state_lock", RLock())
        future._has_waiters = True
        future._publish_state()
        attributes["_condition"] = lock
        return attributes[self._name]


class Future(concurrent.futures.Future[T]):
    """The outcome of a task. It is accepted wherever a standard future is."""

    # Most futures finish before anything waits for them, so the worker normally takes no lock.
    # Three races are decided by both sides storing one field and then loading the other's:
    #
    #   race                  worker stores    other thread stores
    #   start and cancel      _is_started      _is_contended
    #   return and set_result _args = None     _is_contended
    #   finish and wait       _final_state     _has_waiters
    #
    # At least one side sees the other's store. That holds without the GIL too, because all these
    # fields are slots of one object, and CPython takes the object's lock to store a slot. A worker
    # that sees _is_contended continues under the finish lock.
    #
    # The standard wait, as_completed and add_done_callback need a _state that changes only under
    # _condition, which they only ever lock. _publish_state maintains that copy.
    __slots__ = (
        "_args",
        "_exception",
        "_final_state",
        "_fn",
        "_handle",
        "_has_waiters",
        "_interrupt_observed",
        "_is_contended",
        "_is_started",
        "_kwargs",
        "_options",
        "_pool",
        "_result",
    )

    _done_latch: Any = None  # A lock that blocks result() and is released when the future finishes.
    _completion_queue: Any = None  # Notified as a waiter is, but needs no _condition.
    _state_lock: Any = None
    _condition: Any = _LazyAttribute()
    _state: Any = _LazyAttribute()
    _is_final_state_published = False
    _waiters: list[Any]
    _done_callbacks: list[Any]

    _pool: TaskOwner
    _options: Options
    _fn: Any  # These three are None after the task has finished.
    _args: Any
    _kwargs: Any

    def __init__(self) -> None:
        self._final_state: str | None = None
        self._result: Any = None
        self._exception: BaseException | None = None
        self._is_started = False  # Stays False for a periodic task, which can always be cancelled.
        self._has_waiters = self._interrupt_observed = self._is_contended = False
        self._handle: lib.FutureHandle | None = None  # Set once the library accepts the task.

    def __repr__(self) -> str:
        with self._condition:
            self._publish_state()
            return super().__repr__()

    def done(self) -> bool:
        return self._final_state is not None

    def cancelled(self) -> bool:
        return self._final_state is CANCELLED

    def running(self) -> bool:
        return self._is_started and self._final_state is None

    def result(self, timeout: Duration | None = None) -> T:
        """Waits for the task, and returns its result or raises its exception."""
        if self._final_state is not FINISHED:
            self._wait(timeout)
        if self._exception is None:
            return self._result  # type: ignore[no-any-return]
        try:
            raise self._exception
        finally:
            del self  # The traceback references this frame; this avoids a reference cycle.

    def exception(self, timeout: Duration | None = None) -> BaseException | None:
        """Waits for the task, and returns its exception or None."""
        if self._final_state is not FINISHED:
            self._wait(timeout)
        return self._exception

    def cancel(self, *, interrupt: bool = False) -> bool:
        """Cancels the task unless it has started. With `interrupt`, interrupts a running task."""
        is_cancelled = self._finish_if_unstarted(CANCELLED, None)
        try:
            if is_cancelled or interrupt:
                self._cancel_core_task(interrupt)  # Frees the capacity before the callbacks run.
        finally:
            if is_cancelled:
                self._notify_listeners()
        return self._final_state is CANCELLED

    def set_running_or_notify_cancel(self) -> bool:
        with self._get_finish_lock():
            if self._final_state is CANCELLED:
                return False
            if self._is_started or self._final_state is not None:
                raise RuntimeError("Future in unexpected state")
            self._is_started = True
            return True

    def set_result(self, result: T) -> None:
        self._set_outcome(result, None)

    def set_exception(self, exception: BaseException | None) -> None:
        self._set_outcome(None, exception)

    def _set_outcome(self, result: object, exception: BaseException | None) -> None:
        self._is_contended = True
        # If so, the worker owns the outcome, although it may not have stored it yet.
        has_returned = getattr(self, "_args", ()) is None
        if has_returned or not self._finish(result, exception):
            raise InvalidStateError(f"{self._state}: {self!r}")

    def _get_finish_lock(self) -> Any:
        """Returns the lock for every change of _final_state except an uncontended task return."""
        return vars(self).setdefault("_finish_lock", RLock())

    def _is_done_after_contention(self) -> bool:
        """Returns whether the future is done, after any concurrent cancel has decided."""
        with self._get_finish_lock():
            return self._final_state is not None

    def _publish_state(self) -> None:
        """Updates _state, and reports the final state to the waiter objects once."""
        with self._state_lock:
            if self._is_final_state_published:
                return
            final_state = self._final_state
            self._state = final_state or (RUNNING if self._is_started else PENDING)
            self._is_final_state_published = final_state is not None
            for waiter in self._waiters if final_state else ():
                if final_state is CANCELLED:
                    waiter.add_cancelled(self)
                elif self._exception is None:
                    waiter.add_result(self)
                else:
                    waiter.add_exception(self)

    def _wake_waiters(self) -> None:
        """Unblocks every thread that waits for this future. It is idempotent."""
        if self._done_latch is not None and (latch := vars(self).pop("_done_latch", None)):
            latch.release()
        if self._completion_queue is not None:
            self._notify_completion_queue()
        if self._state_lock is not None:
            self._publish_state()

    def _notify_completion_queue(self) -> None:
        """Reports this finished future. Only the thread that pops the attribute does so."""
        if (queue := vars(self).pop("_completion_queue", None)) is not None:
            queue.add_result(self)

    def _notify_listeners(self) -> None:
        """Wakes the waiters and runs the callbacks. Called once, after the outcome is stored."""
        self._wake_waiters()
        if self._state_lock is None:
            return
        try:
            self._invoke_callbacks()  # type: ignore[attr-defined]
        except BaseException:
            if _calls.is_main_thread():
                raise
            LOGGER.exception("exception calling callback for %r", self)

    def _store_outcome(self, state: str, result: object, exception: BaseException | None) -> bool:
        """Stores the outcome and returns True, unless the future already has one."""
        if self._final_state is not None:
            return False
        with self._get_finish_lock():
            if self._final_state is not None:
                return False
            self._result, self._exception = result, exception
            self._final_state = state
        return True

    def _finish(self, result: object, error: BaseException | None, state: str = FINISHED) -> bool:
        if not self._store_outcome(state, result, error):
            self._wake_waiters()  # A signal may have interrupted the thread that finished it.
            return False
        self._notify_listeners()
        return True

    def _fail(self, error: BaseException) -> None:
        """Finishes with `error`, and logs it for a periodic task, whose future is seldom read."""
        if not self._options.runs_once and not self.done():
            is_stop_request = self._interrupt_observed and self._pool.is_shut_down
            if not is_stop_request:
                LOGGER.error("periodic task %r stopped: %r", self._fn, error, exc_info=error)
        self._finish(None, error)

    def _finish_with_status(self, status: int) -> None:
        """Finishes with the library's final status, for a task that is not running."""
        if status == lib.ERR_CANCELLED:
            self._finish(None, None, CANCELLED)
        else:
            self._fail(create_task_error(status))

    def _finish_if_unstarted(self, state: str, exception: BaseException | None) -> bool:
        """Stores the outcome and returns True only if the task has not started and never will."""
        if self._final_state is not None:
            return False
        with self._get_finish_lock():
            self._is_contended = True
            if self._is_started or self._final_state is not None:
                return False
            self._exception, self._final_state = exception, state
        return True

    def _cancel_core_task(self, interrupt: bool) -> None:
        # Outside the registry, the garbage collector may already have freed the handle.
        if self in pending_futures and (handle := self._handle):
            _calls.call(lib.future_cancel, handle, bool(interrupt))

    def _release_task(self) -> None:
        """Releases the function, arguments and registry entry after the library's last callback."""
        self._fn = self._args = self._kwargs = None
        pending_futures.pop(self, None)
        if not pending_futures:
            shrink_registry()

    def _reject(self, error: BaseException) -> None:
        """Fails with `error`, unless the task has started."""
        if self._finish_if_unstarted(FINISHED, error):
            self._notify_listeners()

    def _fail_after_fork(self, error: BaseException) -> None:
        """Fails in a forked child, dropping the parent's locks, waiters and callbacks."""
        self._state_lock = self._condition = self._finish_lock = RLock()
        self._done_latch, self._waiters, self._done_callbacks = None, [], []
        vars(self).pop("_completion_queue", None)
        self._is_contended = True
        self._finish(None, error)
        self._release_task()

    def _is_task_of(self, pool_id: int | None) -> bool:
        return self._handle is not None and self._pool.id == pool_id

    def _check_deadlock(self) -> None:
        """Raises if this task is, or directly follows, one that the calling thread is running.

        The library cannot report this, because `wake_up` could also end the wait.
        """
        if self._is_started or self._options.may_be_held:
            for running in _calls.find_running_futures(sys._getframe()):
                if running is self:
                    raise DeadlockError("a task cannot wait for its own future")
                if self._options.follows(running._handle, running._options):
                    raise DeadlockError(
                        "a task cannot wait for its own dependent, or a later task of its strand"
                    )

    def _wait_in_library(self, wake_up: Promise) -> None:
        """Blocks a worker of this future's pool until the task finishes or `wake_up` completes.

        The library runs the task inline if the pool would otherwise deadlock. `wake_up` is needed
        because a future is done before its task is: set_result and done callbacks come first.
        """
        assert self._handle is not None
        _reserve_frames(_CALLBACK_FRAME_COUNT)
        handles, index = (ctypes.c_void_p * 2)(self._handle, wake_up.handle), ctypes.c_size_t()
        wait_any = _calls.adapt(lib.future_wait_any)
        with isolate_inline_tasks() as context:
            status = context.run(wait_any, handles, len(handles), lib.FOREVER, index)
        if index.value == len(handles):
            check_status(status)
        if index.value == 0 and self in pending_futures:  # No stack was left for the callback.
            self._finish(None, RecursionError("tasks are nested too deeply"))
            self._release_task()

    def _wait(self, timeout: Duration | None) -> None:
        """Returns once the future has a result or exception. Raises if cancelled or timed out."""
        if (
            timeout is None
            and self._final_state is None
            and self._is_task_of(get_waiting_pool_id())
        ):
            self._check_deadlock()
            wake_up = Promise()
            with self._condition:
                self._waiters.append(wake_up)
            if self._final_state is None:
                self._wait_in_library(wake_up)

        new_latch = threading.Lock()
        new_latch.acquire()
        latch = vars(self).setdefault("_done_latch", new_latch)
        self._has_waiters = True
        if self._final_state is None:
            wait_for_latch(latch, None if timeout is None else to_seconds("timeout", timeout))
        if self._final_state is CANCELLED:
            raise CancelledError
        if self._final_state is None:
            raise concurrent.futures.TimeoutError


class TaskFuture(Future[T]):
    """A future whose fields submit initializes, because __init__ costs 4% of a small task."""

    __slots__ = ()
    __init__ = object.__init__


def get_waiting_pool_id() -> int | None:
    """Returns the ID of the pool whose tasks this thread must wait for inside the library.

    The main thread never does, because an untimed library wait would block its signal handlers.
    """
    pool_id = _calls.get_current_pool_id()
    return None if pool_id is None or _calls.is_main_thread() else pool_id
