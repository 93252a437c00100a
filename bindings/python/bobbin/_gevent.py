"""Runs the library under gevent, where a threading.Thread is a greenlet.

The library blocks OS threads and keeps thread-local state, so no greenlet may switch inside it.
Tasks must still run on greenlets, because gevent's sockets belong to one hub. Each library call
therefore runs on a native helper thread, and its callbacks are sent back to the calling greenlet.
A call made inside a callback goes to the helper that is suspended in that callback. A greenlet and
its helper thus share one logical stack, and the library sees one ordinary thread.

gevent is looked up in sys.modules, because it is optional and may be patched in after this import.
"""

from __future__ import annotations

import functools
import os
import sys
from _queue import SimpleQueue
from _thread import RLock, get_native_id
from types import FrameType
from typing import Any, Callable, NamedTuple

from ._errors import RemoteStatus, get_last_error

_MAX_IDLE_HELPERS = 4


class _Request(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    sender: _Inbox
    recover: Callable[..., Any] | None = None  # Replaces a callback that raises.


class _Inbox:
    """A message queue whose receiver blocks its OS thread."""

    def __init__(self) -> None:
        self._messages: SimpleQueue[Any] = SimpleQueue()

    def send(self, message: object) -> None:
        self._messages.put(message)

    def receive(self) -> Any:
        return self._messages.get()

    def close(self) -> None:
        pass


class _CooperativeInbox(_Inbox):
    """A message queue whose receiver yields to other greenlets."""

    def __init__(self, hub: Any) -> None:
        super().__init__()
        self._lock = RLock()  # Keeps the watcher open until a sender has signalled it.
        self._event = sys.modules["gevent.event"].Event()
        self._watcher = hub.loop.async_()
        self._watcher.start(self._event.set)

    def send(self, message: object) -> None:
        with self._lock:
            super().send(message)
            if self._watcher.active:
                self._watcher.send()

    def receive(self) -> Any:
        while self._messages.empty():
            self._event.wait()
            self._event.clear()
        return super().receive()

    def close(self) -> None:
        with self._lock:
            self._watcher.stop()
            self._watcher.close()


# For each greenlet that is running a callback, the native thread that waits for it.
_suspended_threads: dict[object, _Inbox] = {}
# For each native thread that is in a library call, by thread ID, the greenlet that requested it.
_callers: dict[int, _Inbox] = {}
_idle_helpers: list[_Inbox] = []
_default_hub: Any = None  # Runs the callbacks of the library's timer thread.


def is_patched() -> bool:
    """Returns whether gevent has replaced threads with greenlets."""
    is_module_patched = getattr(sys.modules.get("gevent.monkey"), "is_module_patched", None)
    return is_module_patched is not None and is_module_patched("threading")


def is_in_callback() -> bool:
    return bool(_suspended_threads) and _get_greenlet() in _suspended_threads


def _get_greenlet() -> Any:
    return sys.modules["greenlet"].getcurrent()


def call(function: Callable[..., Any], args: tuple[Any, ...], *, may_block: bool) -> Any:
    """Calls a library function on a native thread, and runs its callbacks on this greenlet.

    An exception thrown into the greenlet meanwhile is raised after the function returns, because
    the library cannot abandon a call.
    """
    global _default_hub
    greenlet, suspended = _get_greenlet(), _suspended_threads
    hub = sys.modules["gevent"].get_hub() if may_block else None
    if _default_hub is None or _default_hub.dead:
        _default_hub = hub
    inbox = _Inbox() if hub in (None, greenlet) else _CooperativeInbox(hub)
    # Removed for the duration, so that a signal handler or finalizer uses another thread.
    suspended_thread = suspended.pop(greenlet, None)
    errors: list[BaseException] = []
    try:
        (suspended_thread or _acquire_helper()).send(_Request(function, args, inbox))
        while True:
            try:
                message = inbox.receive()
            except BaseException as error:
                if errors:
                    raise
                errors.append(error)
                continue
            if not isinstance(message, _Request):
                return message
            _run_callback(message, errors)
            del message  # An idle worker must not retain its last task.
    finally:
        inbox.close()
        if suspended_thread is not None:
            suspended[greenlet] = suspended_thread
        if errors:
            raise errors.pop()


def _run_callback(request: _Request, errors: list[BaseException]) -> None:
    greenlet, suspended, result = _get_greenlet(), _suspended_threads, None
    try:
        suspended[greenlet] = request.sender
        result = request.function(*request.args)
    except BaseException as error:
        errors.append(error)
        if request.recover is not None:
            result = request.recover(*request.args)
    finally:
        suspended.pop(greenlet, None)
        request.sender.send(result)


def forward_callback(
    function: Callable[..., Any], args: tuple[Any, ...], recover: Callable[..., Any] | None
) -> Any:
    """Runs a library callback on a greenlet, and serves the library calls that it makes."""
    inbox = _Inbox()
    request = _Request(function, args, inbox, recover)
    if (caller := _callers.get(get_native_id())) is not None:
        caller.send(request)
    elif _default_hub is None or sys.modules["gevent._hub_local"].get_hub_if_exists() is not None:
        return function(*args)
    else:
        spawn = sys.modules["gevent"].spawn
        _default_hub.loop.run_callback_threadsafe(spawn, _run_callback, request, [])
    while isinstance(message := inbox.receive(), _Request):
        message.sender.send(_run_request(message))
    return message


def _run_request(request: _Request) -> Any:
    thread_id = get_native_id()
    outer_caller = _callers.get(thread_id)
    _callers[thread_id] = request.sender
    result = request.function(*request.args)
    if outer_caller is None:
        del _callers[thread_id]
    else:
        _callers[thread_id] = outer_caller
    if isinstance(result, int) and result < 0:
        result = RemoteStatus(result)
        result.message = get_last_error()
    return result


def _acquire_helper() -> _Inbox:
    try:
        return _idle_helpers.pop()
    except IndexError:
        inbox = _Inbox()
        start_thread = sys.modules["gevent.monkey"].get_original("_thread", "start_new_thread")
        start_thread(_run_helper, (inbox,))
        return inbox


def _run_helper(inbox: _Inbox) -> None:
    is_retained = True
    while is_retained:
        request = inbox.receive()
        result, sender = _run_request(request), request.sender
        del request  # Releases the handles among its arguments.
        if is_retained := len(_idle_helpers) < _MAX_IDLE_HELPERS:
            _idle_helpers.append(inbox)
        sender.send(result)


def keep_loop_running() -> Callable[[], None]:
    """Prevents LoopExit while only a library timer is pending. Returns the function to undo it."""
    hub = sys.modules["gevent"].get_hub()
    return functools.partial(hub.loop.run_callback_threadsafe, _CooperativeInbox(hub).close)


def create_frame_getter() -> Callable[[], FrameType | None]:
    """Returns a function that gives the innermost frame of the current greenlet."""
    greenlet = _get_greenlet()
    return lambda: sys._getframe(1) if greenlet is _get_greenlet() else greenlet.gr_frame


def _reset_after_fork() -> None:
    """Forgets the native threads. Greenlets survive a fork, and may still write to the old dict."""
    global _suspended_threads
    _suspended_threads = {}
    _callers.clear()
    _idle_helpers.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)
