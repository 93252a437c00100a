"""Starts each worker that the library requests as a threading.Thread."""

from __future__ import annotations

import contextvars
import heapq
import sys
import threading
from _thread import RLock, get_native_id
from types import FrameType
from typing import Any, Callable

from . import _calls, _gevent
from ._latches import wait_for_latch

# By threading.get_ident(), the running workers of every pool.
workers_by_ident: dict[int, WorkerThread] = {}


class WorkerThread:
    """The Python state of one worker."""

    thread: threading.Thread

    def __init__(self) -> None:
        self.is_starting = True  # Thread.start has not returned.
        self.native_id: int | None = None  # The OS thread that runs the library's worker loop.
        self.initial_context = contextvars.Context()  # As the initializer left it.
        self.running_futures: list[Any] = []  # Outermost first; only if the pool tracks them.
        self.exit_latch = threading.Lock()  # Held until the worker loop returns.
        self.exit_latch.acquire()
        self._get_greenlet_frame: Callable[[], FrameType | None] | None = None

    def get_frame(self) -> FrameType | None:
        """Returns the worker's innermost frame."""
        if self._get_greenlet_frame is not None:
            return self._get_greenlet_frame()
        return sys._current_frames().get(self.thread.ident or 0)

    def run(self, worker_loop: Callable[[], None]) -> None:
        ident = threading.get_ident()
        workers_by_ident[ident] = self
        try:
            if _gevent.is_patched():
                self._get_greenlet_frame = _gevent.create_frame_getter()
                _gevent.call(self._run_on_native_thread, (worker_loop,), may_block=True)
            else:
                self._run_on_native_thread(worker_loop)
        finally:
            del workers_by_ident[ident]
            self.exit_latch.release()

    def _run_on_native_thread(self, worker_loop: Callable[[], None]) -> None:
        self.native_id = get_native_id()
        worker_loop()


class WorkerThreads:
    """The threads of one pool. The library decides when one starts or exits."""

    def __init__(self, name_prefix: str) -> None:
        self._name_prefix = name_prefix
        self._lock = RLock()  # Guards writes to the next four fields.
        self._by_index: dict[int, WorkerThread] = {}
        self._free_indexes: list[int] = []
        self._index_count = 0
        self.started_count = 0  # Incremented before each start, so never below the library's count.
        self.last_start_error = ""

    def get_all(self) -> list[WorkerThread]:
        """Returns the latest worker with each index, so the list is bounded by the pool's size."""
        return list(self._by_index.copy().values())

    def start(self, worker_loop: Callable[[], None]) -> bool:
        """Runs `worker_loop` on a new thread and returns True, or never runs it."""
        worker, index = WorkerThread(), self._allocate_index()
        # A signal handler can raise in Thread.start before or after the OS thread exists. Whichever
        # thread pops this entry decides whether the loop runs.
        unclaimed = {index: worker_loop}
        worker.thread = threading.Thread(
            target=self._run,
            args=(worker, unclaimed, index),
            name=f"{self._name_prefix}_{index}",
            daemon=False,
        )
        try:
            with self._lock:
                self.started_count += 1
                self._by_index[index] = worker
            worker.thread.start()
        except BaseException as error:
            is_started = unclaimed.pop(index, None) is None
            if is_started or not isinstance(error, (RuntimeError, MemoryError)):
                _calls.defer_error(error)
            if not is_started:
                self.last_start_error = str(error)
                with self._lock:
                    self.started_count -= 1
                    self._by_index.pop(index, None)
                    heapq.heappush(self._free_indexes, index)
                return False
        worker.is_starting = False
        return True

    def wait_for_started_workers(self) -> None:
        """Waits until every other worker whose start has completed leaves its loop.

        Thread.join is unsafe in a signal handler that interrupted Thread.start, because an exiting
        thread needs a lock of the threading module that the interrupted frame may hold.
        """
        for worker in self.get_all():
            if not worker.is_starting and worker.thread is not threading.current_thread():
                wait_for_latch(worker.exit_latch)

    def _allocate_index(self) -> int:
        with self._lock:
            if self._free_indexes:
                return heapq.heappop(self._free_indexes)
            index, self._index_count = self._index_count, self._index_count + 1
            return index

    def _run(
        self, worker: WorkerThread, unclaimed: dict[int, Callable[[], None]], index: int
    ) -> None:
        worker_loop = unclaimed.pop(index, None)
        if worker_loop is not None:
            worker.run(worker_loop)
            with self._lock:
                heapq.heappush(self._free_indexes, index)
