"""The package's exceptions, and the conversion of library statuses to them."""

from __future__ import annotations

import ctypes
import re

from . import _library as lib


class Error(RuntimeError):
    """The base class of every exception that this package defines."""


class RejectedError(Error):
    """The pool was full, so the task was not submitted."""


class DiscardedError(Error):
    """A discard policy dropped the task before it ran."""


class ExpiredError(Error):
    """The task's deadline passed before it started."""


class DeadlockError(Error):
    """The wait depends on the waiting thread itself, so it could never return."""


class Interrupted(Error):
    """The task observed an interrupt. `partial` is the value that it returned afterwards."""

    partial: object = None


class NativeTaskError(Error):
    """A native task called bobbin_task_fail."""


class RemoteStatus(int):
    """A status from another thread, with that thread's last error message."""

    message: str


_EXCEPTION_TYPES: dict[int, type[Exception]] = {
    lib.ERR_INVALID: ValueError,
    lib.ERR_NO_MEMORY: MemoryError,
    lib.ERR_FULL: RejectedError,
    lib.ERR_DEADLOCK: DeadlockError,
    lib.ERR_INTERRUPTED: Interrupted,
    lib.ERR_FAILED: NativeTaskError,
}


def get_last_error() -> str:
    """Returns this thread's last error message, with Python's parameter names and units."""
    buffer = ctypes.create_string_buffer(lib.format_last_error(None, 0) + 1)
    lib.format_last_error(buffer, len(buffer))
    message = re.sub(r"\b(core|max)_threads\b", r"\1_workers", buffer.value.decode())
    return re.sub(r"_ns \((-?\d+)\)", lambda match: f" ({int(match[1]) / 1e9:g})", message)


def get_message(status: int) -> str:
    return status.message if isinstance(status, RemoteStatus) else get_last_error()


def check_status(status: int) -> None:
    """Raises the exception for `status`, the result of the latest library call, unless it is OK."""
    if status != lib.OK:
        raise _EXCEPTION_TYPES.get(status, Error)(get_message(status))


def create_task_error(status: int) -> Error:
    """Returns the exception for a task that finished without a result or exception of its own."""
    if status == lib.ERR_DISCARDED:
        return DiscardedError("the task was discarded before it ran")
    if status == lib.ERR_EXPIRED:
        return ExpiredError("the task's deadline passed before it ran")
    if status == lib.ERR_INTERRUPTED:
        return Interrupted("the task was interrupted")
    return Error(f"the task finished with {lib.status_name(status).decode()} and no result")
