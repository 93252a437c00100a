"""One library pool, its callbacks, and its handling of interpreter exit and fork."""

from __future__ import annotations

import contextvars
import ctypes
import dataclasses
import functools
import itertools
import os
import sys
import threading
import time
import weakref
from concurrent.futures._base import LOGGER
from concurrent.futures.thread import BrokenThreadPool
from typing import Any, Callable

from . import _calls, _gevent
from . import _library as lib
from ._arguments import to_c_string
from ._errors import DeadlockError, Error, check_status, get_message
from ._future import Future, get_pending_futures
from ._hooks import Hooks, call_hook
from ._settings import SettingChanges, Settings, write_config
from ._tasks import ON_UNRUN, select_task_function
from ._threads import WorkerThreads, workers_by_ident

# By ID, which is the library's `context`. A pool's executor, threads and futures keep it alive.
_pools: weakref.WeakValueDictionary[int, Pool] = weakref.WeakValueDictionary()
_pool_ids = itertools.count(1)
_is_exiting = False


class Pool:
    """The state that workers share. It does not reference the executor, which can be collected."""

    _admission_pool: Pool | None = None

    def __init__(self, name: str, settings: Settings, hooks: Hooks) -> None:
        self.name = name
        self.settings = settings
        self.hooks = hooks
        self.broken_reason = ""
        self.is_shut_down = False
        self.trace_labels: dict[str, ctypes.Array[ctypes.c_char]] = {}  # By function name.
        self._open()

    def _open(self) -> None:
        """Creates the library's pool, and resets all state that depends on it."""
        self.id = next(_pool_ids)
        self.threads = WorkerThreads(self.name)
        self.task_function = select_task_function()
        self.task_pointer = lib.as_pointer(self.task_function)
        self.deferred_futures: dict[Future[Any], None] = {}  # submit_async calls awaiting capacity.
        self.is_tracing = False
        self._reconfigure_lock = threading.RLock()
        self._release_gevent_loop: Callable[[], None] | None = None
        handle = lib.PoolHandle()
        check_status(lib.pool_new(self._create_config(self.settings), handle))
        self.handle, self.pointer = handle, lib.as_pointer(handle.value)
        _pools[self.id] = self
        if self.is_shut_down or _is_exiting:
            self.shutdown()

    def _create_config(self, settings: Settings) -> lib.Config:
        config = lib.Config()
        lib.config_init(config, ctypes.sizeof(config))
        write_config(settings, config)
        config.name = to_c_string("thread_name_prefix", self.name)
        config.context = self.id
        # A subprocess inherits its task's signal mask, and a worker that of the thread that starts
        # it, which can be the timer thread. So no thread may block signals. Windows has no masks.
        config.inherit_signals = sys.platform != "win32"
        config.inline_policy = lib.INLINE_LAST_RESORT
        config.thread_factory = _START_THREAD
        config.on_unrun = ON_UNRUN
        if self.hooks.initializer is not None:
            config.on_thread_start = _ON_THREAD_START
        if self.hooks.finalizer is not None:
            config.on_thread_stop = _ON_THREAD_STOP
        if self.hooks.on_terminated is not None:
            config.on_terminated = _ON_TERMINATED
        config.host_lock_task = self.task_function
        config.host_lock_acquire = _ACQUIRE_GIL
        config.host_lock_release = _RELEASE_GIL
        return config

    def get_admission_pool(self) -> Pool:
        """Returns the one-thread pool that waits for capacity here on behalf of coroutines."""
        attributes: dict[str, Pool] = vars(self)
        return self._admission_pool or attributes.setdefault(
            "_admission_pool", Pool(f"{self.name}-admission", Settings(1, keep_alive=0), Hooks())
        )

    def call(self, function: Callable[..., int], *args: object) -> int:
        """Calls a library function that may start a thread, or run or drop a task."""
        return _calls.call(function, self.handle, *args)

    def _complete_interrupted_start(self, worker_loop: Callable[[], None]) -> None:
        """Starts the thread of a factory call that a signal interrupted, if the library counted it.

        ctypes returns an undefined value from such a call, which the library may read as success.
        """
        if self.get_stats().threads_started > self.threads.started_count:
            self.threads.start(worker_loop)

    def check_status(self, status: int) -> None:
        """Raises for a failed call, with the standard executor's errors where it has one."""
        if status == lib.ERR_SHUTDOWN:
            if self.broken_reason:
                raise BrokenThreadPool(self.broken_reason)
            cause = "interpreter shutdown" if _is_exiting else "shutdown"
            raise RuntimeError(f"cannot schedule new futures after {cause}")
        if status == lib.ERR_THREAD:
            raise Error(self.threads.last_start_error or get_message(status))
        check_status(status)

    def keep_gevent_loop_running(self) -> None:
        """Keeps gevent's loop running until shutdown, because it cannot see the pool's timers."""
        if self._release_gevent_loop is None and _gevent.is_patched() and not self.is_shut_down:
            self._release_gevent_loop = _gevent.keep_loop_running()

    def get_stats(self) -> lib.Stats:
        stats = lib.Stats()
        check_status(lib.pool_stats(self.handle, stats, ctypes.sizeof(stats)))
        return stats

    def reconfigure(self, changes: SettingChanges) -> None:
        with self._reconfigure_lock:
            settings = dataclasses.replace(self.settings, **changes)
            old, new = self.settings.queue_capacity, settings.queue_capacity
            if (old is None) != (new is None):
                raise ValueError(
                    f"queue_capacity cannot change from {old!r} to {new!r}: "
                    "a queue stays bounded or unbounded"
                )
            check_status(self.call(lib.pool_reconfigure, self._create_config(settings)))
            self.settings = settings

    def is_unused(self) -> bool:
        stats = self.get_stats()
        return not (stats.submitted or stats.threads_started or self.is_shut_down)

    def recreate(self, settings: Settings) -> None:
        """Replaces an unused pool, for a change of settings that reconfigure does not allow."""
        self._create_config(settings)  # Validates before any state changes.
        self.settings = settings
        del _pools[self.id]
        self._open()

    def _is_in_thread_factory(self) -> bool:
        """Returns whether this is a signal handler or finalizer that interrupted a thread start."""
        return any(args[0] == self.id for args in _calls.find_active_callbacks(_start_thread))

    def wait(self, function: Callable[..., int], timeout_ns: int) -> bool:
        """Calls one of the pool's wait functions, and returns False if it times out."""
        if timeout_ns == lib.FOREVER and self._is_in_thread_factory():
            raise DeadlockError("cannot wait for the pool while this thread is starting its worker")
        if _calls.get_current_pool_id() == self.id:
            # The library reports a deadlock only for an untimed wait.
            status = _calls.call(function, self.handle, timeout_ns)
        else:
            status = _calls.wait(function, self.handle, timeout_ns)
        if status != lib.ERR_TIMEOUT:
            check_status(status)
        return status == lib.OK

    def wait_idle(self, timeout_ns: int) -> bool:
        """Waits for this pool's tasks, the calls that await capacity, and the tasks they submit."""
        start_ns = time.monotonic_ns()
        for pool in (self, self._admission_pool, self) if self._admission_pool else (self,):
            elapsed_ns = 0 if timeout_ns == lib.FOREVER else time.monotonic_ns() - start_ns
            if not pool.wait(lib.pool_wait_idle, max(timeout_ns - elapsed_ns, 0)):
                return False
        return True

    def await_termination(self, timeout_ns: int = lib.FOREVER) -> bool:
        if not self.wait(lib.pool_await_termination, timeout_ns):
            return False
        for worker in self.threads.get_all():
            worker.thread.join()
        if (admission_pool := self._admission_pool) is not None:
            admission_pool.shutdown()  # Its remaining tasks fail without blocking.
            if _calls.get_current_pool_id() != admission_pool.id:
                admission_pool.join_workers()
        return True

    def join_workers(self) -> None:
        """Waits for termination, or, if this thread is starting a worker, for all the others."""
        if self._is_in_thread_factory():
            self.threads.wait_for_started_workers()
        else:
            self.await_termination()

    def _mark_shut_down(self) -> None:
        self.is_shut_down = True
        release, self._release_gevent_loop = self._release_gevent_loop, None
        if release is not None:
            release()

    def shutdown(self) -> None:
        self._mark_shut_down()
        check_status(self.call(lib.pool_shutdown))

    def shutdown_now(self) -> int:
        self._mark_shut_down()
        cancelled_count = ctypes.c_size_t()
        check_status(self.call(lib.pool_shutdown_now, cancelled_count))
        return cancelled_count.value

    def _get_futures(self) -> list[Future[Any]]:
        return [future for future in get_pending_futures() if future._pool is self]

    def cancel_pending(self) -> None:
        for future in self._get_futures():
            future.cancel()

    def _mark_broken(self) -> None:
        self.broken_reason = "A thread initializer failed, the thread pool is not usable anymore"
        self.shutdown()
        for future in self._get_futures():
            future._reject(BrokenThreadPool(self.broken_reason))


def _bind_worker_loop(pool_id: int, run: int, worker: int) -> Callable[[], None]:
    return functools.partial(_run_worker_loop, _pools[pool_id], lib.TaskFn(run), worker)


def _run_worker_loop(_retained_pool: Pool, run: Callable[[int], None], worker: int) -> None:
    run(worker)


def _start_thread(pool_id: int, run: int, worker: int) -> int:
    return 0 if _pools[pool_id].threads.start(_bind_worker_loop(pool_id, run, worker)) else 1


def _record_interrupted_start(pool_id: int, run: int, worker: int) -> int:
    worker_loop = _bind_worker_loop(pool_id, run, worker)
    _calls.defer_action(functools.partial(_pools[pool_id]._complete_interrupted_start, worker_loop))
    return 0


def _on_thread_start(pool_id: int, _index: int) -> None:
    pool = _pools[pool_id]
    assert pool.hooks.initializer is not None
    try:
        pool.hooks.initializer(*pool.hooks.initargs)
    except BaseException:
        LOGGER.critical("Exception in initializer:", exc_info=True)
        pool._mark_broken()
    workers_by_ident[threading.get_ident()].initial_context = contextvars.copy_context()


def _on_thread_stop(pool_id: int, _index: int, _local: None) -> None:
    call_hook(_pools[pool_id].hooks.finalizer)


def _on_terminated(pool_id: int) -> None:
    if (pool := _pools.get(pool_id)) is not None:  # None for a pool that `recreate` replaced.
        call_hook(pool.hooks.on_terminated)


_START_THREAD = _calls.create_callback(lib.FactoryFn, _start_thread, _record_interrupted_start)
_ON_THREAD_START = _calls.create_callback(lib.ThreadStartFn, _on_thread_start)
_ON_THREAD_STOP = _calls.create_callback(lib.ThreadStopFn, _on_thread_stop)
_ON_TERMINATED = _calls.create_callback(lib.TaskFn, _on_terminated, _on_terminated)
# Without a GIL these attach and detach the thread state, which is also worth batching.
_ACQUIRE_GIL = ctypes.cast(ctypes.pythonapi.PyGILState_Ensure, ctypes.c_void_p)
_RELEASE_GIL = ctypes.cast(ctypes.pythonapi.PyGILState_Release, ctypes.c_void_p)


def _get_all_pools() -> list[Pool]:
    return [pool for reference in _pools.valuerefs() if (pool := reference()) is not None]


def _drain_at_exit() -> None:
    """Rejects new tasks and runs the queued ones, as the standard executor does at exit."""
    global _is_exiting
    _is_exiting = True
    pools = _get_all_pools()
    try:
        for pool in pools:
            pool.shutdown()
        for pool in pools:
            pool.await_termination()
    except BaseException:
        # After KeyboardInterrupt, no worker may start a task in a finalizing interpreter.
        for pool in pools:
            pool.shutdown_now()
        raise


def _reopen_after_fork() -> None:
    """Gives each executor in the child an empty pool. Workers and tasks stay with the parent."""
    for future in get_pending_futures():
        future._fail_after_fork(Error("the task belongs to the parent process"))
    for pool in _get_all_pools():
        del _pools[pool.id]
        if pool.is_shut_down:  # Only the parent reports its termination.
            pool.hooks = dataclasses.replace(pool.hooks, on_terminated=None)
        pool._open()


threading._register_atexit(_drain_at_exit)  # type: ignore[attr-defined]
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reopen_after_fork)
