"""The public executor class."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import queue
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any, Callable, Optional, TypeVar, cast

from . import _library as lib
from . import _monitoring, _tracing
from ._admission import DEFAULT_OPTIONS
from ._arguments import Duration, check_keywords, to_timeout_ns
from ._errors import Error
from ._hooks import Hooks
from ._monitoring import Latency, Stats, Worker
from ._pool import Pool
from ._settings import (
    Growth,
    Rejection,
    SettingChanges,
    Settings,
    WakeOrder,
    get_default_max_workers,
)
from ._standard import StandardExecutor, WorkQueue
from ._strand import Strand
from ._submitter import Submitter

if sys.version_info >= (3, 11):
    from typing import Unpack
elif TYPE_CHECKING:
    from typing_extensions import Unpack

_Constructor = TypeVar("_Constructor", bound=Callable[..., None])


def _name_class_in_keyword_errors(constructor: _Constructor) -> _Constructor:
    """Makes the error for an unknown keyword name ThreadPoolExecutor() instead of __init__()."""

    @functools.wraps(constructor)
    def check_and_construct(*args: Any, **kwargs: Any) -> None:
        check_keywords("ThreadPoolExecutor", kwargs, constructor.__annotations__)
        constructor(*args, **kwargs)

    return cast(_Constructor, check_and_construct)


# asyncio accepts only a subclass of the standard executor as a loop's default executor.
class ThreadPoolExecutor(Submitter, StandardExecutor):
    """The standard ThreadPoolExecutor, with more keyword arguments and methods.

    The first four arguments are the standard ones. Durations are seconds or a timedelta.

    Args:
        core_workers: Workers that never time out. Default 0.
        keep_alive: Idle time after which any other worker exits. Default: unlimited, or 60 s if
            core_workers is passed.
        allow_core_timeout: Whether core workers time out too.
        queue_capacity: The maximum number of queued tasks, or None for no limit.
        growth: Whether workers beyond core_workers start before or after the queue fills.
            Default: "threads_first", or "auto" if core_workers is passed.
        rejection: What submit does when the pool is full.
        wake_order: Which idle worker receives the next task.
        spin: How long an idle worker spins before it parks, or None to adapt.
        measure_latency: Whether to time each task, for latency() and workers().
        finalizer: Called on each worker before it exits.
        before_task: Called with each Python task's function before it runs.
        after_task: Called with each Python task's function and its exception or None.
        on_terminated: Called once, after the last finalizer.
    """

    @_name_class_in_keyword_errors
    def __init__(
        self,
        max_workers: Optional[int] = None,
        thread_name_prefix: str = "",
        initializer: Optional[Callable[..., object]] = None,
        initargs: tuple[Any, ...] = (),
        *,
        core_workers: Optional[int] = None,
        keep_alive: Optional[Duration] = None,
        allow_core_timeout: bool = False,
        queue_capacity: Optional[int] = None,
        growth: Optional[Growth] = None,
        rejection: Rejection = "abort",
        wake_order: WakeOrder = "lifo",
        spin: Optional[Duration] = 0,
        measure_latency: bool = False,
        finalizer: Optional[Callable[[], object]] = None,
        before_task: Optional[Callable[[Any], object]] = None,
        after_task: Optional[Callable[[Any, Optional[BaseException]], object]] = None,
        on_terminated: Optional[Callable[[], object]] = None,
    ) -> None:
        # The defaults are the standard executor's, or the library's if core_workers is passed.
        if keep_alive is None:
            keep_alive = math.inf if core_workers is None else 60.0
        if growth is None:
            growth = "threads_first" if core_workers is None else "auto"
        if core_workers is None:
            core_workers = 0
        settings = Settings(
            get_default_max_workers(core_workers) if max_workers is None else max_workers,
            core_workers,
            keep_alive,
            allow_core_timeout,
            queue_capacity,
            growth,
            rejection,
            wake_order,
            spin,
            measure_latency,
        )
        hooks = Hooks(initializer, initargs, finalizer, before_task, after_task, on_terminated)
        get_number = self._counter  # type: ignore[attr-defined]
        self._thread_name_prefix = str(thread_name_prefix or f"ThreadPoolExecutor-{get_number()}")
        self._bind(Pool(self._thread_name_prefix, settings, hooks), DEFAULT_OPTIONS, None)
        weakref.finalize(self, self._pool.shutdown).atexit = False

    # Private members of the standard executor that its submit, Dask and common recipes use.

    _shutdown_lock: Any = contextlib.nullcontext()

    def _adjust_thread_count(self) -> None:
        """Does nothing, because the library starts the workers."""

    def _resolve_work_item_task(self, *call: Any) -> tuple[Any, ...]:
        return call

    @property
    def _max_workers(self) -> int:
        return self._pool.settings.max_workers

    @_max_workers.setter
    def _max_workers(self, max_workers: int) -> None:
        self.reconfigure(max_workers=max_workers)

    @property
    def _threads(self) -> set[threading.Thread]:  # type: ignore[override]
        return {worker.thread for worker in self._pool.threads.get_all()}

    @property
    def _broken(self) -> str | bool:  # type: ignore[override]
        return self._pool.broken_reason or False

    @property
    def _shutdown(self) -> bool:  # type: ignore[override]
        return self._pool.is_shut_down

    @property
    def _work_queue(self) -> Any:
        return WorkQueue(self._pool)

    @_work_queue.setter
    def _work_queue(self, work_queue: Any) -> None:
        """Adopts the bound of a FIFO queue, as queue_capacity with rejection="block"."""
        if type(work_queue) not in (queue.Queue, queue.SimpleQueue):
            raise TypeError(
                f"_work_queue must be a queue.Queue, got {type(work_queue).__name__}: use "
                "queue_capacity to bound the queue, and with_options(priority=...) to order it"
            )
        capacity = getattr(work_queue, "maxsize", 0)
        changes: SettingChanges = {"queue_capacity": capacity, "rejection": "block"}
        if capacity <= 0:
            changes = {"queue_capacity": None, "rejection": "abort"}
        if (capacity <= 0) == (self.settings.queue_capacity is None):
            self._pool.reconfigure(changes)
        elif self._pool.is_unused():
            self._pool.recreate(dataclasses.replace(self.settings, **changes))
        else:
            raise Error(
                "_work_queue cannot be replaced after the first submit: "
                f"pass queue_capacity={changes['queue_capacity']} to the constructor"
            )

    @property
    def settings(self) -> Settings:
        """The current settings."""
        return self._pool.settings

    def reconfigure(self, **changes: Unpack[SettingChanges]) -> None:
        """Changes any fields of Settings atomically. After an error, none has changed."""
        check_keywords("reconfigure", changes, SettingChanges.__annotations__)
        self._pool.reconfigure(changes)

    def create_strand(self, max_concurrency: int = 1) -> Strand:
        """Returns a strand, whose tasks start in submit order, `max_concurrency` at a time."""
        return Strand(self._pool.handle, max_concurrency)

    def prestart(self) -> None:
        """Starts all core workers."""
        self._pool.check_status(self._pool.call(lib.pool_prestart))

    def pause(self) -> None:
        """Stops starting tasks until resume or shutdown. Running tasks continue."""
        self._pool.check_status(self._pool.call(lib.pool_pause))

    def resume(self) -> None:
        """Starts tasks again after pause."""
        self._pool.check_status(self._pool.call(lib.pool_resume))

    def wait_idle(self, timeout: Optional[Duration] = None) -> bool:
        """Waits until no task is queued, running or awaiting capacity; False on timeout."""
        return self._pool.wait_idle(to_timeout_ns(timeout))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Rejects new tasks and cancels those not yet due. Queued tasks run unless cancelled."""
        if cancel_futures:
            self._pool.cancel_pending()  # Precedes the shutdown, which resumes a paused pool.
        self._pool.shutdown()
        if cancel_futures:
            self._pool.cancel_pending()  # Covers tasks that were submitted meanwhile.
        if wait:
            self._pool.join_workers()

    def shutdown_now(self) -> int:
        """Shuts down without waiting, interrupts running tasks, and cancels and counts the rest."""
        return self._pool.shutdown_now()

    def await_termination(self, timeout: Optional[Duration] = None) -> bool:
        """Waits until a shutdown has finished and every worker has exited; False on timeout."""
        return self._pool.await_termination(to_timeout_ns(timeout))

    def stats(self) -> Stats:
        """Returns the pool's thread counts, backlog and task counters."""
        return _monitoring.get_stats(self._pool)

    def workers(self) -> list[Worker]:
        """Returns each worker and its current task, without waiting for any task."""
        return _monitoring.list_workers(self._pool)

    def latency(self, quantile: float) -> Latency:
        """Returns a quantile, such as 0.99, of queue wait and run time. Needs measure_latency."""
        return _monitoring.get_latency(self._pool, quantile)

    def metrics(self) -> str:
        """Returns the statistics in the Prometheus text format."""
        return _monitoring.format_metrics([self._pool])

    def start_trace(self, max_event_count: int = 100_000) -> None:
        """Starts to record a timeline. Each task run and each dependency is one event."""
        _tracing.start_trace(self._pool, max_event_count)

    def write_trace(self, path: str | bytes | os.PathLike[Any]) -> None:
        """Stops the trace and writes it for Perfetto. After an OSError, the events are kept."""
        _tracing.write_trace(self._pool, path)
