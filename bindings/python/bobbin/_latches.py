"""Waits for a latch, a held lock that is released once, so that Ctrl-C can interrupt the wait."""

from __future__ import annotations

import itertools
import math
import operator
import sys
import time
from _thread import TIMEOUT_MAX
from collections.abc import Iterable, Iterator
from typing import Any

from . import _calls

_release = operator.methodcaller("release")


def needs_sliced_lock_waits() -> bool:
    """Returns whether this thread runs signal handlers, but not while it waits for a lock."""
    return sys.platform == "win32" and _calls.is_main_thread()


def wait_for_latch(latch: Any, timeout: float | None = None) -> bool:
    """Returns whether `latch` is released within `timeout` seconds, and leaves it released.

    No bytecode, and so no signal handler, runs between the acquire and its release. An exception
    there would block the latch's other waiters forever. A `with` statement does not guarantee that
    on Python 3.14.
    """
    slices: Iterable[float] = (-1,)  # Lock.acquire's value for no timeout.
    if needs_sliced_lock_waits():
        slices = _slice_timeout(math.inf if timeout is None else timeout, _calls.SLICE_NS / 1e9)
    elif timeout is not None:
        slices = _slice_timeout(timeout, TIMEOUT_MAX)
    is_acquired = map(latch.acquire, itertools.repeat(True), slices)
    for _ in map(_release, itertools.compress(itertools.repeat(latch), is_acquired)):
        return True
    return False


def _slice_timeout(seconds: float, max_slice: float) -> Iterator[float]:
    deadline = time.monotonic() + seconds
    while seconds > max_slice:
        yield max_slice
        seconds = deadline - time.monotonic()
    yield max(seconds, 0)
