"""The methods that submit tasks."""

from __future__ import annotations

import concurrent.futures
import itertools
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from ctypes import byref
from types import MethodType
from typing import TYPE_CHECKING, Any, Callable, Optional, TypeVar, cast

from . import _calls
from . import _library as lib
from ._admission import admit_task, roll_back_submit, submit_call, submit_task
from ._arguments import Duration, format_mismatch, parse_integer
from ._dependencies import get_dependency_handles
from ._future import Future, TaskFuture, pending_futures
from ._library import FutureHandle, as_pointer, try_submit
from ._native import NativeFuture, run_loop
from ._options import OptionChanges, Options
from ._pointers import get_data_address, get_function_address, to_address_array
from ._pool import Pool
from ._settings import check_rejection, parse_max_workers
from ._standard import UNWRAPPED_SUBMIT, StandardExecutor, submit_through_wrappers
from ._tasks import ON_DONE
from ._waiting import map_in_completion_order, map_in_order

if sys.version_info >= (3, 11):
    from typing import ParamSpec, Unpack

    P = ParamSpec("P")
elif TYPE_CHECKING:
    from typing_extensions import ParamSpec, Unpack

    P = ParamSpec("P")

T = TypeVar("T")

_BUFFERED_TASKS_PER_WORKER = 4


class Submitter(concurrent.futures.Executor):
    """Submits to a pool with fixed options. ThreadPoolExecutor is one, as is with_options()."""

    _pool: Pool
    _options: Options
    # None in the executor itself. The reference keeps it from being collected and shut down.
    _executor: Optional[Submitter]
    # By thread: the options of a submitter that is calling the executor's override of submit.
    _forwarded_options: dict[int, Options]

    def _bind(self, pool: Pool, options: Options, executor: Submitter | None) -> None:
        self._pool, self._options, self._executor = pool, options, executor
        self._forwarded_options = {}

    def _get_executor(self) -> Submitter:
        return self if self._executor is None else self._executor

    def _derive(self, options: Options) -> Submitter:
        executor = self._get_executor()
        is_indirect = options.is_async or _overrides_submit(executor)
        submitter = _IndirectSubmitter() if is_indirect else Submitter()
        submitter._bind(self._pool, options, executor)
        return submitter

    def with_options(self, **options: Unpack[OptionChanges]) -> Submitter:
        """Returns a submitter to the same pool that adds these options to each of its tasks."""
        if "dependencies" in options:
            options["dependencies"] = cast(Any, get_dependency_handles(options["dependencies"]))
        merged = Options({**self._options.keywords, **options}, ON_DONE)
        if merged.rejection is not None:
            check_rejection(merged.rejection, self._pool.settings.queue_capacity)
        return self._derive(merged)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedules fn(*args, **kwargs) on a worker, and returns its future."""
        pool = self._pool
        if (
            self._forwarded_options
            or pool.is_tracing
            or StandardExecutor.submit is not UNWRAPPED_SUBMIT
        ):
            return self._submit_with_options(None, fn, args, kwargs)
        # The rest is submit_call, inlined because each call costs 5% of a small task.
        future: Future[T] = TaskFuture()
        future._final_state = future._result = future._exception = future._handle = None
        future._is_started = future._is_contended = False
        future._has_waiters = future._interrupt_observed = False
        future._pool = pool
        future._options = options = self._options
        future._fn = fn
        future._args = args
        future._kwargs = kwargs or None
        handle = FutureHandle()  # A rejected submit writes it briefly, so it is published later.
        try:
            pending_futures[future] = None
            arg = id(future)
            if status := try_submit(
                pool.pointer, pool.task_pointer, as_pointer(arg), options.pointer, byref(handle)
            ):
                struct = options.copy_struct()
                admit_task(status, pool, future, pool.task_function, arg, struct, handle)
            future._handle = handle
        except BaseException:
            roll_back_submit(future, handle)
            raise
        return future

    def _submit_with_options(
        self, options: Options | None, fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Future[Any]:
        """Submits through any wrappers of the standard submit, but not through an override."""
        executor, ident = self._get_executor(), threading.get_ident()
        # Removed meanwhile, so that a task that runs on this thread does not inherit them.
        forwarded = executor._forwarded_options.pop(ident, None)
        try:
            if options is None:
                options = forwarded or self._options
            elif forwarded is not None:
                options = Options({**forwarded.keywords, **options.keywords}, ON_DONE)
                options.is_async = forwarded.is_async
            if StandardExecutor.submit is UNWRAPPED_SUBMIT:
                return submit_call(self._pool, options, fn, args, kwargs)
            future: Future[Any] = submit_through_wrappers(executor, options, fn, args, kwargs)
            return future
        finally:
            if forwarded is not None:
                executor._forwarded_options[ident] = forwarded

    async def submit_async(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs fn(*args, **kwargs) on a worker, and returns its result.

        If the pool is full it waits for capacity, whatever the rejection policy, without blocking
        the event loop. Cancelling the await cancels the task, or interrupts it if it is running.
        """
        import asyncio  # Costs 30 ms, which programs without an event loop should not pay.

        options = Options(self._options.keywords, ON_DONE)
        options.is_async = True
        future = self._derive(options).submit(fn, *args, **kwargs)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if isinstance(future, Future):  # An override of submit may return any future.
                future.cancel(interrupt=True)
            raise

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: Optional[Duration] = None,
        chunksize: int = 1,
        buffersize: Optional[int] = None,
    ) -> Generator[T, None, None]:
        """Returns an iterator of the results of fn over the iterables, in input order.

        Every call is submitted immediately, unless `buffersize` limits the number of tasks whose
        results are unread. `chunksize` is ignored, as it is by the standard executor.
        """
        self._options.check_not_periodic("map")
        if buffersize is not None:
            buffersize = _parse_buffersize(buffersize)
        return map_in_order(self._submit_lazily(fn, iterables), timeout, buffersize)

    def map_unordered(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: Optional[Duration] = None,
        buffersize: Optional[int] = None,
    ) -> Generator[T, None, None]:
        """Returns an iterator of the results of fn over the iterables, in completion order.

        The input is read lazily: at most `buffersize` tasks are unfinished or unread. The default
        is four per worker.
        """
        self._options.check_not_periodic("map_unordered")
        submitter, settings = self, self._pool.settings
        if buffersize is None:
            buffersize = _BUFFERED_TASKS_PER_WORKER * parse_max_workers(settings.max_workers)
            policy = self._options.rejection or settings.rejection
            if settings.queue_capacity is not None and policy == "abort":
                submitter = self.with_options(rejection="block")  # The default may not fit.
        submissions = submitter._submit_lazily(fn, iterables)
        return map_in_completion_order(submissions, timeout, _parse_buffersize(buffersize))

    def _submit_lazily(
        self, fn: Callable[..., T], iterables: tuple[Iterable[Any], ...]
    ) -> Iterator[Future[T]]:
        return map(self.submit, itertools.repeat(fn) if iterables else (), *iterables)

    def submit_native(self, fn: object, arg: object = None) -> Future[None]:
        """Schedules the C function `void fn(void *arg)`, which runs without the GIL."""
        function = get_function_address("fn", fn)
        address, retained = get_data_address("arg", arg)
        future = NativeFuture()
        future._pool, future._options = self._pool, self._options
        future._fn, future._args = fn, (retained,)
        struct = self._options.copy_struct()
        struct.done, struct.done_arg = ON_DONE, id(future)
        submit_task(self._pool, future, function, address, struct)
        return future

    def parallel_each(self, fn: object, args: Iterable[Any]) -> None:
        """Calls the C function `void fn(void *arg)` for each of `args`, and waits for all calls."""
        self._options.check_not_periodic("parallel_each")
        function = get_function_address("fn", fn)
        addresses, retained = to_address_array("args", args)
        start, count = addresses.buffer_info()
        if count:
            loop_args = (function, start, count, 0)
            self._run_loop(lib.parallel_each, loop_args, (fn, addresses, retained))

    def parallel_for(
        self, body: object, begin: int, end: int, arg: object = None, *, grain: int = 0
    ) -> None:
        """Calls `void body(void *arg, size_t begin, size_t end)` on chunks of a range and waits."""
        self._options.check_not_periodic("parallel_for")
        function = get_function_address("body", body)
        begin = parse_integer("begin", begin, 0, lib.UNBOUNDED)
        end = parse_integer("end", end, begin, lib.UNBOUNDED)
        grain = parse_integer("grain", grain, 0, lib.UNBOUNDED)
        address, retained = get_data_address("arg", arg)
        self._run_loop(lib.parallel_for, (begin, end, grain, function, address), (body, retained))

    def _run_loop(self, loop: Callable[..., int], args: tuple[Any, ...], retained: object) -> None:
        # A worker runs the loop, so that the caller waits where a signal can interrupt it.
        task_args = (self._pool, loop, args, retained)
        future = submit_call(self._pool, self._options, run_loop, task_args, {})
        try:
            future.result()
        except BaseException:
            future.cancel(interrupt=True)
            raise


class _IndirectSubmitter(Submitter):
    """A submitter that calls the executor's override of submit, or else the general submit path."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        executor = self._get_executor()
        if not _overrides_submit(executor) or _is_inside_submit(executor):
            return self._submit_with_options(self._options, fn, args, kwargs)
        ident = threading.get_ident()
        try:
            executor._forwarded_options[ident] = self._options
            return executor.submit(fn, *args, **kwargs)
        finally:
            executor._forwarded_options.pop(ident, None)


def _overrides_submit(executor: Submitter) -> bool:
    submit = executor.submit
    # A proxy, such as wrapt's, forwards __func__ to the method that it wraps.
    return type(submit) is not MethodType or submit.__func__ is not _BASE_SUBMIT


def _is_inside_submit(executor: Submitter) -> bool:
    """Returns whether the executor's override is the caller, so calling it again would recurse."""
    frames = itertools.takewhile(
        lambda frame: not _calls.is_task_frame(frame), _calls.walk_stack(sys._getframe(2))
    )
    return any(
        frame.f_code.co_name == "submit"
        and any(value is executor for value in frame.f_locals.values())
        for frame in frames
    )


def _parse_buffersize(buffersize: object) -> int:
    if not isinstance(buffersize, int):
        raise TypeError(format_mismatch("buffersize", "an integer or None", buffersize))
    if buffersize < 1:
        raise ValueError(format_mismatch("buffersize", "None or > 0", buffersize))
    return min(buffersize, sys.maxsize)


_BASE_SUBMIT = Submitter.submit
