"""Statistics, the worker listing, latency quantiles and metrics."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import gc
import numbers
import threading
import traceback
from collections.abc import Iterator
from typing import Any, Callable, Literal, NamedTuple

from . import _library as lib
from ._arguments import format_mismatch
from ._calls import find_running_futures
from ._errors import check_status
from ._options import find_label
from ._pool import Pool
from ._tasks import RUN_UNTRACKED
from ._threads import WorkerThread

State = Literal["running", "shutdown", "stop", "tidying", "terminated"]

_STATES: dict[int, State] = {
    lib.STATE_RUNNING: "running",
    lib.STATE_SHUTDOWN: "shutdown",
    lib.STATE_STOP: "stop",
    lib.STATE_TIDYING: "tidying",
    lib.STATE_TERMINATED: "terminated",
}

_collector_lock = threading.RLock()


@dataclasses.dataclass(frozen=True)
class Stats:
    """Pool statistics.

    In a quiescent pool, `submitted` is the sum of `active`, `queued`, `scheduled` and the last six.
    """

    state: State
    threads: int
    largest: int
    threads_started: int
    active: int
    queued: int
    scheduled: int
    submitted: int
    rejected: int
    completed: int
    failed: int
    interrupted: int
    cancelled: int
    discarded: int
    expired: int


@dataclasses.dataclass(frozen=True)
class Worker:
    """One worker, and its task if it has one."""

    index: int
    thread: threading.Thread | None  # None until the thread has started.
    completed: int
    fn: Callable[..., Any] | int | None  # The callable, or a native function's address.
    label: str | None
    age: float | None  # The task's run time in seconds. Needs measure_latency.
    stack: traceback.StackSummary  # The stack of a Python task, innermost frame last.


class Latency(NamedTuple):
    """Seconds spent in the queue and running."""

    wait: float
    run: float


def get_stats(pool: Pool) -> Stats:
    struct = pool.get_stats()
    values = {field.name: getattr(struct, field.name) for field in dataclasses.fields(Stats)}
    values["state"] = _STATES[struct.state]
    return Stats(**values)


def list_workers(pool: Pool) -> list[Worker]:
    count = ctypes.c_size_t(len(pool.threads.get_all()))
    while True:
        entries = (lib.WorkerInfo * count.value)()
        size = ctypes.sizeof(lib.WorkerInfo)
        check_status(lib.pool_workers(pool.handle, entries, size, len(entries), count))
        if count.value <= len(entries):
            break
    by_native_id = {worker.native_id: worker for worker in pool.threads.get_all()}
    return [
        _describe_worker(pool, entry, by_native_id.get(entry.thread_id))
        for entry in entries[: count.value]
    ]


@contextlib.contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Makes it safe to walk another thread's stack.

    Before Python 3.12, creating a frame object can start a collection. If that releases the GIL,
    the other thread may free the frame that the object is for.
    """
    with _collector_lock:
        was_enabled = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_enabled:
                gc.enable()


def _describe_worker(pool: Pool, entry: lib.WorkerInfo, worker: WorkerThread | None) -> Worker:
    fn, stack = entry.fn, traceback.StackSummary()
    if fn == pool.task_function:
        with _suspend_garbage_collection():
            fn, stack = (None, stack) if worker is None else _describe_python_task(pool, worker)
    age = None if entry.age_ns < 0 or entry.fn is None else entry.age_ns / 1e9
    thread = None if worker is None else worker.thread
    return Worker(entry.index, thread, entry.completed, fn, find_label(entry.label), age, stack)


def _describe_python_task(pool: Pool, worker: WorkerThread) -> tuple[Any, traceback.StackSummary]:
    """Returns the function of the worker's outermost task, and the worker's stack."""
    frame = worker.get_frame()
    if pool.task_function == RUN_UNTRACKED:
        futures = list(find_running_futures(frame))[::-1]
    else:
        futures = worker.running_futures.copy()
    fn = next((fn for future in futures if (fn := future._fn) is not None), None)
    if fn is None or frame is None:
        return None, traceback.StackSummary()
    return fn, traceback.extract_stack(frame)


def get_latency(pool: Pool, quantile: float) -> Latency:
    if not isinstance(quantile, numbers.Real):
        raise TypeError(format_mismatch("quantile", "a number", quantile))
    if not 0 <= quantile <= 1:
        raise ValueError(format_mismatch("quantile", "from 0 to 1", quantile))
    wait_ns, run_ns = ctypes.c_int64(), ctypes.c_int64()
    check_status(lib.pool_latency(pool.handle, float(quantile), wait_ns, run_ns))
    return Latency(wait_ns.value / 1e9, run_ns.value / 1e9)


def format_metrics(pools: list[Pool]) -> str:
    handles = (ctypes.c_void_p * len(pools))(*(pool.handle.value for pool in pools))
    required_size = ctypes.c_size_t()
    while True:
        text = ctypes.create_string_buffer(required_size.value)
        status = lib.format_metrics(handles, len(pools), text, len(text), required_size)
        if status != lib.ERR_FULL:
            check_status(status)
            return text.value.decode()
