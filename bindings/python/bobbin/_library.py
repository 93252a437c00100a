"""The declarations of bobbin.h that the package uses. A test verifies them against the header."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_size_t, c_void_p
from ctypes import c_int32 as i32
from ctypes import c_int64 as i64
from ctypes import c_uint64 as u64
from typing import Any

AUTO = -(2**31)
UNBOUNDED = c_size_t(-1).value
FOREVER = 2**63 - 1

GROW_AUTO, GROW_QUEUE_FIRST, GROW_THREADS_FIRST = range(3)
REJECT_ABORT, REJECT_CALLER_RUNS, REJECT_DISCARD, REJECT_DISCARD_OLDEST = range(4)
REJECT_BLOCK, REJECT_RETRY, REJECT_OVERFLOW = 4, 16, 17
INLINE_LAST_RESORT = 1
WAKE_LIFO, WAKE_FIFO = range(2)
PRIORITY_LOW, PRIORITY_NORMAL, PRIORITY_HIGH = range(3)
STATE_RUNNING, STATE_SHUTDOWN, STATE_STOP, STATE_TIDYING, STATE_TERMINATED = range(5)

OK = 0
ERR_INVALID = -1
ERR_FULL = -2
ERR_SHUTDOWN = -3
ERR_TIMEOUT = -4
ERR_THREAD = -5
ERR_DEADLOCK = -6
ERR_NO_MEMORY = -8
ERR_FAILED = -11
ERR_INTERRUPTED = -12
ERR_CANCELLED = -13
ERR_DISCARDED = -14
ERR_EXPIRED = -15

TaskFn = CFUNCTYPE(None, c_void_p)
DoneFn = CFUNCTYPE(None, c_void_p, i32)
UnrunFn = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, i32)
FactoryFn = CFUNCTYPE(i32, c_void_p, c_void_p, c_void_p)
ThreadStartFn = CFUNCTYPE(c_void_p, c_void_p, i32)
ThreadStopFn = CFUNCTYPE(None, c_void_p, i32, c_void_p)


class Config(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("core_threads", i32),
        ("max_threads", i32),
        ("keep_alive_ns", i64),
        ("queue_capacity", c_size_t),
        ("spin_ns", i64),
        ("allow_core_timeout", i32),
        ("growth", i32),
        ("rejection", i32),
        ("wake_order", i32),
        ("measure_latency", i32),
        ("nice", i32),
        ("name", c_char_p),
        ("stack_size", c_size_t),
        ("cpus", c_void_p),
        ("cpu_count", c_size_t),
        ("inherit_signals", i32),
        ("reserved", i32),
        ("context", c_void_p),
        ("thread_factory", FactoryFn),
        ("on_thread_start", ThreadStartFn),
        ("on_thread_stop", ThreadStopFn),
        ("before_task", c_void_p),
        ("after_task", c_void_p),
        ("on_unrun", UnrunFn),
        ("on_reject", c_void_p),
        ("on_terminated", TaskFn),
        ("host_lock_task", c_void_p),
        ("host_lock_acquire", c_void_p),
        ("host_lock_release", c_void_p),
        ("block_signals", i32),
        ("inline_policy", i32),
    )


class TaskOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("done", DoneFn),
        ("copy_size", c_size_t),
        ("priority", i32),
        ("rejection", i32),
        ("group", c_void_p),
        ("completions", c_void_p),
        ("admit_timeout_ns", i64),
        ("deadline_ns", i64),
        ("delay_ns", i64),
        ("period_ns", i64),
        ("fixed_delay", i32),
        ("reserved", i32),
        ("label", c_void_p),
        ("done_arg", c_void_p),
        ("relocate", c_void_p),
        ("dependencies", c_void_p),
        ("dependency_count", c_size_t),
        ("run_after_failure", i32),
        ("reserved2", i32),
        ("strand", c_void_p),
    )


class Stats(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("state", i32),
        ("core_threads", i32),
        ("max_threads", i32),
        ("threads", i32),
        ("active", i32),
        ("largest", i32),
        ("queued", c_size_t),
        ("scheduled", c_size_t),
        ("threads_started", u64),
        ("submitted", u64),
        ("rejected", u64),
        ("completed", u64),
        ("failed", u64),
        ("interrupted", u64),
        ("cancelled", u64),
        ("discarded", u64),
        ("expired", u64),
    )


class WorkerInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("index", i32),
        ("thread_id", i32),
        ("completed", u64),
        ("fn", c_void_p),
        ("label", c_void_p),
        ("age_ns", i64),
    )


_FILE_NAMES = {"darwin": "libbobbin.0.dylib", "win32": "bobbin.dll"}
_FILE_NAME = _FILE_NAMES.get(sys.platform, "libbobbin.so.0")
_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), _FILE_NAME)

# Releasing the GIL can cost 5 ms while workers are busy, so calls use PyDLL, which holds it. The
# exceptions are functions that may wait for a task, or for a callback on another thread.
_HOLDS_GIL = ctypes.PyDLL(_PATH)
_RELEASES_GIL = ctypes.CDLL(_PATH)


def _declare(library: ctypes.CDLL, name: str, result: Any, *parameters: Any) -> Any:
    function = library[f"bobbin_{name}"]
    function.restype, function.argtypes = result, parameters
    return function


_OUT = POINTER(c_void_p)
_SUBMIT = (c_void_p, c_void_p, c_void_p, POINTER(TaskOptions), _OUT)

version = _declare(_HOLDS_GIL, "version", c_char_p)
format_last_error = _declare(_HOLDS_GIL, "format_last_error", c_size_t, c_char_p, c_size_t)
status_name = _declare(_HOLDS_GIL, "status_name", c_char_p, i32)

config_init = _declare(_HOLDS_GIL, "config_init", None, POINTER(Config), c_size_t)
pool_new = _declare(_HOLDS_GIL, "pool_new", i32, POINTER(Config), _OUT)
pool_detach = _declare(_RELEASES_GIL, "pool_detach", None, c_void_p)
pool_wait_idle = _declare(_RELEASES_GIL, "pool_wait_idle", i32, c_void_p, i64)
pool_prestart = _declare(_RELEASES_GIL, "pool_prestart", i32, c_void_p)
pool_pause = _declare(_HOLDS_GIL, "pool_pause", i32, c_void_p)
pool_resume = _declare(_RELEASES_GIL, "pool_resume", i32, c_void_p)
pool_reconfigure = _declare(_RELEASES_GIL, "pool_reconfigure", i32, c_void_p, POINTER(Config))
pool_shutdown = _declare(_HOLDS_GIL, "pool_shutdown", i32, c_void_p)
pool_shutdown_now = _declare(_HOLDS_GIL, "pool_shutdown_now", i32, c_void_p, POINTER(c_size_t))
pool_await_termination = _declare(_RELEASES_GIL, "pool_await_termination", i32, c_void_p, i64)

pool_stats = _declare(_HOLDS_GIL, "pool_stats", i32, c_void_p, POINTER(Stats), c_size_t)
pool_workers = _declare(
    _HOLDS_GIL,
    "pool_workers",
    i32,
    c_void_p,
    POINTER(WorkerInfo),
    c_size_t,
    c_size_t,
    POINTER(c_size_t),
)
pool_latency = _declare(
    _HOLDS_GIL, "pool_latency", i32, c_void_p, c_double, POINTER(i64), POINTER(i64)
)
format_metrics = _declare(
    _HOLDS_GIL, "format_metrics", i32, _OUT, c_size_t, c_char_p, c_size_t, POINTER(c_size_t)
)
pool_start_trace = _declare(_RELEASES_GIL, "pool_start_trace", i32, c_void_p, c_size_t)
pool_write_trace = _declare(_RELEASES_GIL, "pool_write_trace", i32, c_void_p, c_char_p)

task_options_init = _declare(_HOLDS_GIL, "task_options_init", None, POINTER(TaskOptions), c_size_t)
submit = _declare(_RELEASES_GIL, "submit", i32, *_SUBMIT)
parallel_for = _declare(
    _RELEASES_GIL, "parallel_for", i32, c_void_p, c_size_t, c_size_t, c_size_t, c_void_p, c_void_p
)
parallel_each = _declare(
    _RELEASES_GIL, "parallel_each", i32, c_void_p, c_void_p, c_void_p, c_size_t, c_size_t
)

future_wait = _declare(_RELEASES_GIL, "future_wait", i32, c_void_p, i64)
future_wait_any = _declare(
    _RELEASES_GIL, "future_wait_any", i32, POINTER(c_void_p), c_size_t, i64, POINTER(c_size_t)
)
future_cancel = _declare(_HOLDS_GIL, "future_cancel", i32, c_void_p, i32)

promise_new = _declare(_HOLDS_GIL, "promise_new", i32, _OUT, _OUT)
promise_complete = _declare(_HOLDS_GIL, "promise_complete", i32, c_void_p, i32, i32)
promise_free = _declare(_HOLDS_GIL, "promise_free", None, c_void_p)
strand_new = _declare(_HOLDS_GIL, "strand_new", i32, c_void_p, i32, c_size_t, _OUT)
strand_free = _declare(_HOLDS_GIL, "strand_free", None, c_void_p)

interrupted = _declare(_HOLDS_GIL, "interrupted", i32)
sleep = _declare(_RELEASES_GIL, "sleep", i32, i64)
task_fail = _declare(_HOLDS_GIL, "task_fail", None, i32)
task_context = _declare(_HOLDS_GIL, "task_context", c_void_p)

# These two run for every task, and cost a third less without argtypes. They must be passed only
# handles, byref() and as_pointer(), because a plain int would be truncated to 32 bits.
as_pointer = c_void_p.from_param
try_submit = _HOLDS_GIL["bobbin_try_submit"]
future_free = _HOLDS_GIL["bobbin_future_free"]
future_free.restype = None

# Binds a C function as a method. A __del__ written in Python would suppress KeyboardInterrupt.
_as_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
    ("PyInstanceMethod_New", ctypes.pythonapi)
)


class PoolHandle(c_void_p):
    """Frees the pool with its last reference, so never during a call on another thread."""

    __del__ = _as_method(pool_detach)


class FutureHandle(c_void_p):
    """Frees the library's future with its last reference."""

    __slots__ = ()
    __del__ = _as_method(future_free)


class PromiseHandle(c_void_p):
    """Frees the promise with its last reference."""

    __slots__ = ()
    __del__ = _as_method(promise_free)


class StrandHandle(c_void_p):
    """Frees the strand with its last reference. Its tasks still run."""

    __slots__ = ()
    __del__ = _as_method(strand_free)
