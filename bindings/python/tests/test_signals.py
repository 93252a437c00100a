"""SIGINT interrupts every wait, is never suppressed, and leaves the pool usable."""

import _thread
import asyncio
import concurrent.futures
import contextlib
import ctypes
import itertools
import linecache
import math
import signal
import subprocess
import sys
import threading

import pytest
from support import IS_WINDOWS, KERNELS_PATH, run_script, wait_until

import bobbin
from bobbin import _admission, _latches, _monitoring, _pool, _tasks

# The innermost frames of WAITS. The last two are those of asyncio's selector and proactor.
BLOCKING_FUNCTIONS = ("wait", "wait_for_latch", "call", "select", "_poll")


def send_sigint_to_main_thread():
    if IS_WINDOWS:  # The console, too, calls the C runtime's handler on another thread.
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@contextlib.contextmanager
def send_sigint_when_blocked(send_signal=send_sigint_to_main_thread):
    """Sends SIGINT to this thread once ten samples find the same instruction."""
    main = threading.get_ident()

    def send_sigint():
        locations = [None]

        def is_blocked():
            with _monitoring._suspend_garbage_collection():
                frame = sys._current_frames()[main]
            locations.append((frame.f_code, frame.f_lasti))
            return frame.f_code.co_name in BLOCKING_FUNCTIONS and len(set(locations[-10:])) == 1

        started.wait()
        wait_until(is_blocked)
        # CPython misses a signal that arrives just before a lock wait, so the signal repeats.
        while not caught.is_set():
            send_signal()
            caught.wait(1)

    def handler(*_):
        if not caught.is_set():  # A repeated signal can arrive after the first was handled.
            caught.set()
            raise KeyboardInterrupt

    started, caught = threading.Event(), threading.Event()
    previous = signal.signal(signal.SIGINT, handler)
    sender = threading.Thread(target=send_sigint)
    sender.start()
    started.set()
    try:
        yield
    finally:
        sender.join()
        signal.signal(signal.SIGINT, previous)


WAITS = {
    "result": lambda pool, future: future.result(),
    "timed result": lambda pool, future: future.result(3600),
    "exception": lambda pool, future: future.exception(),
    "standard wait": lambda pool, future: concurrent.futures.wait([future]),
    "wait": lambda pool, future: bobbin.wait([future]),
    "timed wait": lambda pool, future: bobbin.wait([future], 3600),
    "timed as_completed": lambda pool, future: next(bobbin.as_completed([future], 3600)),
    "as_completed": lambda pool, future: next(bobbin.as_completed([future])),
    "map": lambda pool, future: next(pool.map(abs, [1])),
    "map_unordered": lambda pool, future: next(pool.map_unordered(abs, [1])),
    "submit_async": lambda pool, future: asyncio.run(pool.submit_async(int)),
    "loop": lambda pool, future: pool.parallel_for(1, 0, 0),
    "blocked submit": lambda pool, future: [pool.submit(int) for _ in range(2)],
    "wait_idle": lambda pool, future: pool.wait_idle(),
    "await_termination": lambda pool, future: pool.await_termination(),
    "shutdown": lambda pool, future: pool.shutdown(),
    "sleep": lambda pool, future: bobbin.sleep(math.inf),
    "caller-run task": lambda pool, future: list(
        pool.with_options(rejection="caller_runs").map(bobbin.sleep, [0, math.inf])
    ),
}


@pytest.mark.parametrize("name", WAITS)
def test_sigint_interrupts_blocking_call(create_pool, latch, name):
    if IS_WINDOWS and name == "standard wait":
        pytest.skip("on Windows, no signal interrupts the standard library's lock waits")
    pool = create_pool(1, queue_capacity=1, rejection="block")
    (future,) = latch.block_workers(pool)
    with pytest.raises(KeyboardInterrupt), send_sigint_when_blocked():
        WAITS[name](pool, future)
    latch.open()
    pool.shutdown()
    assert not bobbin._future.pending_futures


@pytest.mark.parametrize("timeout", [None, 3600])
def test_sigint_handled_just_after_acquire_leaves_latch_released(timeout):
    def signal_and_release():
        _thread.interrupt_main()  # Makes the signal pending without ending a lock wait.
        if next(call_indexes) == 0:
            lock.release()

    lock, call_indexes = threading.Lock(), itertools.count()
    lock.acquire()
    with pytest.raises(KeyboardInterrupt), send_sigint_when_blocked(signal_and_release):
        _latches.wait_for_latch(lock, timeout)
        wait_until(bool)  # The handler raises here at the latest.
    assert not lock.locked()


def raise_interrupt_on_entry(function):
    """Raises KeyboardInterrupt before the first statement of `function`, as a handler can."""

    def profile(frame, event, _):
        if event == "call" and frame.f_code is function.__code__:
            raise KeyboardInterrupt

    sys.setprofile(profile)


@pytest.mark.parametrize(
    ("policy", "callback"),
    [("caller_runs", _tasks._run_task), ("discard_oldest", _tasks._on_unrun)],
)
def test_sigint_in_library_callback_is_raised_by_submit(create_pool, latch, policy, callback):
    pool = create_pool(1, queue_capacity=1, rejection=policy)
    latch.block_workers(pool)
    queued = pool.submit(int)
    with pytest.raises(KeyboardInterrupt):
        raise_interrupt_on_entry(callback)
        pool.submit(int)
    latch.open()
    pool.shutdown()
    assert queued.done()
    assert pool.stats().completed == 1 + (policy == "caller_runs")
    assert not bobbin._future.pending_futures


@pytest.mark.parametrize(
    "step", [_pool._start_thread, threading.Thread.start, threading.Event.wait]
)
def test_sigint_during_thread_start_leaves_pool_usable(create_pool, step):
    pool = create_pool(1)
    with pytest.raises(KeyboardInterrupt):
        raise_interrupt_on_entry(step)
        pool.submit(int)
    assert pool.submit(abs, -1).result() == 1
    pool.shutdown()
    assert not bobbin._future.pending_futures


def raise_interrupt_at_line(number, functions):
    """Raises KeyboardInterrupt before the executed line of `functions` with index `number`.

    The final return is excluded, because an interrupt there equals one after the call.
    """
    steps, codes = itertools.count(), {function.__code__ for function in functions}

    def trace(frame, event, _):
        is_step = event == "line" and not is_return(frame)
        if is_step and next(steps) == number:
            raise KeyboardInterrupt
        return trace

    def is_return(frame):
        return "return future" in linecache.getline(frame.f_code.co_filename, frame.f_lineno)

    sys.settrace(lambda frame, event, _: trace if frame.f_code in codes else None)


SUBMITS = {
    "queued": lambda pool: pool.submit(int),
    "delayed": lambda pool: pool.with_options(delay=3600).submit(int),
    "native": lambda pool: pool.submit_native(ctypes.CDLL(KERNELS_PATH).fail),
}


@pytest.mark.parametrize("name", SUBMITS)
def test_sigint_at_each_line_of_submit_leaks_no_task(create_pool, latch, name):
    pool = create_pool(1)
    running = latch.block_workers(pool)
    functions = (
        bobbin.Submitter.submit,
        bobbin.Submitter.submit_native,
        _admission.submit_task,
        _admission.admit_task,
    )
    for number in itertools.count():
        try:
            raise_interrupt_at_line(number, functions)
            SUBMITS[name](pool)
            break
        except KeyboardInterrupt:
            assert list(bobbin._future.pending_futures) == running
        finally:
            sys.settrace(None)
    stats = pool.stats()
    assert stats.queued + stats.scheduled == 1
    assert stats.cancelled > 0, "no line was interrupted after the task was accepted"


@pytest.mark.parametrize("step", [bobbin.Future._store_outcome, bobbin.Future._cancel_core_task])
def test_sigint_during_cancel_still_wakes_waiters(create_pool, latch, step):
    pool = create_pool(1)
    latch.block_workers(pool)
    future = pool.submit(int)
    with pytest.raises(KeyboardInterrupt):
        raise_interrupt_on_entry(step)
        future.cancel()
    latch.open()
    assert concurrent.futures.wait([future]).done == {future}
    assert future.cancelled()


@pytest.mark.parametrize("undefined_result", [0, 1])
def test_interrupted_thread_factory_keeps_thread_count_consistent(
    create_pool, monkeypatch, undefined_result
):
    def interrupted_factory(*args):
        _pool._record_interrupted_start(*args)
        return undefined_result

    monkeypatch.setattr(_pool, "_START_THREAD", bobbin._library.FactoryFn(interrupted_factory))
    pool = create_pool(1)
    with pytest.raises(bobbin.Error) if undefined_result else contextlib.nullcontext():
        assert pool.submit(int).result() == 0
    assert len(pool._threads) == pool.stats().threads == 1 - undefined_result


@pytest.mark.parametrize("task", ["threading.Event().wait()", "time.sleep(0.001)", "pass"])
def test_sigint_interrupts_wait_at_exit(task):
    source = f"""
        import os, signal, threading, time, bobbin

        def loop_forever():
            while True:
                {task}

        def send_sigint():
            while pool.stats().state == "running":
                time.sleep(0.001)
            if os.name == "nt":  # There, os.kill terminates the process.
                signal.raise_signal(signal.SIGINT)
            else:
                os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        pool = bobbin.ThreadPoolExecutor(3, finalizer=int, on_terminated=int)
        for fn in (send_sigint, loop_forever, loop_forever, loop_forever, loop_forever):
            pool.submit(fn)
    """
    result = run_script(source)
    assert "KeyboardInterrupt" in result.stderr
    assert result.returncode in (0, -signal.SIGINT)


@pytest.mark.parametrize("exits", [False, True])
@pytest.mark.parametrize(
    "step", [_pool._start_thread, threading.Thread.start, threading.Event.wait]
)
def test_shutdown_in_signal_handler_during_thread_start_waits_for_earlier_tasks(
    create_pool, latch, step, exits
):
    def handle_signal(*_):
        threading.Timer(0.01, latch.open).start()
        pool.shutdown()
        states.append(earlier.done())
        if exits:
            sys.exit()

    def profile(frame, event, _):
        if event == "call" and frame.f_code is step.__code__:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGTERM)

    pool, states = create_pool(2), []
    (earlier,) = latch.block_workers(pool)
    previous = signal.signal(signal.SIGTERM, handle_signal)
    try:
        with pytest.raises(SystemExit) if exits else contextlib.suppress(RuntimeError):
            sys.setprofile(profile)
            assert pool.submit(abs, -1).result() == 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert states == [True]
    assert pool.await_termination()
    assert not bobbin._future.pending_futures


@pytest.mark.skipif(IS_WINDOWS, reason="Windows has no signal masks")
@pytest.mark.parametrize("delay", [0, 0.001], ids=["started by submit", "started by timer"])
def test_subprocess_of_task_has_standard_signal_mask(create_pool, delay):
    def get_child_mask():
        return subprocess.check_output(["grep", "SigBlk", "/proc/self/status"])

    with concurrent.futures.ThreadPoolExecutor(1) as standard:
        expected = standard.submit(get_child_mask).result()
    assert create_pool(1).with_options(delay=delay).submit(get_child_mask).result() == expected
