"""Timeline traces."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from typing import Any

from . import _library as lib
from ._arguments import parse_integer
from ._errors import check_status, get_message
from ._pool import Pool

# A pool keeps its labels until it is freed, so generated function names must not accumulate.
_MAX_LABEL_COUNT = 10_000


def start_trace(pool: Pool, max_event_count: int) -> None:
    max_event_count = parse_integer("max_event_count", max_event_count, 1, lib.UNBOUNDED)
    check_status(pool.call(lib.pool_start_trace, max_event_count))
    pool.is_tracing = True


def write_trace(pool: Pool, path: str | bytes | os.PathLike[Any]) -> None:
    encoded_path = os.fsencode(path)
    if b"\0" in encoded_path:
        raise ValueError(f"path ({path!r}) contains a NUL")
    pool.is_tracing = False
    status = pool.call(lib.pool_write_trace, encoded_path)
    if status == lib.ERR_INVALID and (match := re.search(r"errno \((\d+)\)", get_message(status))):
        raise _create_os_error(int(match[1]), os.fspath(path))
    check_status(status)


def _create_os_error(code: int, path: str | bytes) -> OSError:
    """Returns the exception for the operating system's error code: an errno, or a Win32 error."""
    if sys.platform == "win32":
        return OSError(None, ctypes.FormatError(code).strip(), path, code)
    return OSError(code, os.strerror(code), path)


def set_default_label(pool: Pool, struct: lib.TaskOptions, fn: object) -> None:
    """Labels a task with the name of its function, if the pool is tracing and it has no label."""
    if not pool.is_tracing or struct.label:
        return
    while isinstance(fn, functools.partial):
        fn = fn.func
    name = getattr(fn, "__name__", None)
    name = name if isinstance(name, str) else type(fn).__name__
    label = pool.trace_labels.get(name)
    if label is None and len(pool.trace_labels) < _MAX_LABEL_COUNT:
        text = ctypes.create_string_buffer(name.encode(errors="replace"))
        label = pool.trace_labels.setdefault(name, text)
    if label is not None:
        struct.label = ctypes.addressof(label)
