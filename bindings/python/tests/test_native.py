"""C functions as tasks."""

import array
import ctypes
import gc
import types
import weakref

import cffi
import pytest
from support import KERNELS_PATH, wait_until

import bobbin

KERNELS = ctypes.CDLL(KERNELS_PATH)
WITH_GIL = ctypes.PyDLL(KERNELS_PATH)
FFI = cffi.FFI()
FFI.cdef("void increment(void *);")
ADDRESS = ctypes.cast(KERNELS.increment, ctypes.c_void_p).value


@pytest.mark.parametrize(
    "fn",
    [
        KERNELS.increment,
        FFI.dlopen(KERNELS_PATH).increment,
        types.SimpleNamespace(address=ADDRESS),
        ADDRESS,
    ],
    ids=["ctypes", "cffi", "numba's protocol", "address"],
)
def test_submit_native_accepts_each_function_type(create_pool, fn):
    counter = ctypes.c_long()
    assert create_pool().submit_native(fn, counter).result() is None
    assert counter.value == 1


def test_native_tasks_accept_each_argument_type(create_pool):
    counter = array.array("l", [0])
    address = counter.buffer_info()[0]
    view = ctypes.c_long.from_buffer(counter)
    arguments = [counter, address, view, ctypes.byref(view), ctypes.pointer(view)]
    arguments += [ctypes.c_void_p(address), memoryview(counter), FFI.cast("long *", address)]
    pool = create_pool()
    bobbin.wait([pool.submit_native(KERNELS.increment, argument) for argument in arguments])
    pool.parallel_each(KERNELS.increment, iter(arguments))
    assert counter[0] == 2 * len(arguments)


def test_bytes_and_none_are_passed_as_pointers(create_pool):
    seen = []
    record = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(seen.append)
    create_pool(1).parallel_each(record, [b"text", None])
    assert seen == [b"text", None]


def test_native_task_starts_and_runs_while_the_gil_is_held(create_pool):
    pool, counter = create_pool(1), ctypes.c_long()
    pool.submit(int)
    pool.wait_idle()
    future = pool.with_options(delay=0.02).submit_native(KERNELS.rendezvous, counter)
    WITH_GIL.rendezvous(ctypes.byref(counter))
    assert future.result() is None


def test_parallel_loops_run_on_several_workers_concurrently(create_pool):
    pool, counters = create_pool(2), [ctypes.c_long(), ctypes.c_long()]
    pool.parallel_each(KERNELS.rendezvous, [counters[0]] * 2)
    pool.parallel_for(KERNELS.rendezvous, 0, 2, counters[1], grain=1)
    assert [counter.value for counter in counters] == [2, 2]


@pytest.mark.parametrize("pack", [list, lambda addresses: array.array("Q", addresses)])
def test_parallel_each_calls_function_once_per_argument(create_pool, pack):
    counters = array.array("l", [0]) * 10_000
    start, step = counters.buffer_info()[0], counters.itemsize
    addresses = range(start, start + step * len(counters), step)
    create_pool(3).parallel_each(KERNELS.increment, pack(addresses))
    assert set(counters) == {1}


def test_buffer_of_32_bit_integers_is_not_read_as_addresses(create_pool):
    seen = []
    record = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append)
    for typecode in "IL":  # "L" has 32 bits on Windows.
        create_pool(1).parallel_each(record, array.array(typecode, [1, 2]))
    assert seen == [1, 2] * 2


def test_parallel_for_in_task_visits_each_index_once(create_pool):
    pool, counters = create_pool(1), array.array("l", [0]) * 1000
    pool.submit(pool.parallel_for, KERNELS.increment_range, 10, 990, counters).result()
    assert list(counters) == [0] * 10 + [1] * 980 + [0] * 10


@pytest.mark.parametrize("cancel", [False, True])
def test_function_and_argument_are_retained_until_task_finishes(create_pool, latch, cancel):
    pool, seen = create_pool(1), []
    latch.block_workers(pool)
    fn = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_long))(lambda item: seen.append(item[0]))
    argument = array.array("l", [42])
    future = pool.submit_native(fn, argument)
    with pytest.raises(BufferError):
        argument.extend(range(1000))
    fn, argument = weakref.ref(fn), weakref.ref(argument)
    gc.collect()
    assert None not in (fn(), argument())
    if cancel:
        assert future.cancel()
    latch.open()
    pool.wait_idle()
    assert (fn(), argument(), seen) == (None, None, [] if cancel else [42])


def test_native_tasks_sharing_an_argument_have_independent_futures(create_pool, latch):
    pool, counter = create_pool(1), ctypes.c_long()
    latch.block_workers(pool)
    futures = [pool.submit_native(KERNELS.increment, counter) for _ in range(3)]
    futures[1].cancel()
    latch.open()
    bobbin.wait(futures)
    assert ([future.cancelled() for future in futures], counter.value) == ([False, True, False], 2)


def test_native_failure_and_interrupt_raise_from_future(create_pool):
    pool, counter = create_pool(1), ctypes.c_long()
    assert isinstance(pool.submit_native(KERNELS.fail).exception(), bobbin.NativeTaskError)
    with pytest.raises(bobbin.NativeTaskError):
        pool.parallel_each(KERNELS.fail, [None])
    future = pool.with_options(label="blocked").submit_native(
        KERNELS.run_until_interrupted, counter
    )
    wait_until(lambda: counter.value)
    (worker,) = pool.workers()
    address = ctypes.cast(KERNELS.run_until_interrupted, ctypes.c_void_p).value
    assert (worker.fn, worker.label) == (address, "blocked")
    assert not future.cancel(interrupt=True)
    assert isinstance(future.exception(), bobbin.Interrupted)


def test_options_apply_to_native_tasks(create_pool):
    pool, counter = create_pool(1), ctypes.c_long()
    future = pool.with_options(period=0.001).submit_native(KERNELS.increment, counter)
    wait_until(lambda: counter.value >= 3)
    future.cancel()
    with pytest.raises(bobbin.CancelledError):
        future.result()


def test_native_methods_reject_invalid_arguments(create_pool):
    pool, fn = create_pool(), KERNELS.increment
    for name, error, call in [
        ("fn", TypeError, lambda: pool.submit_native(print)),
        ("fn", TypeError, lambda: pool.submit_native(WITH_GIL.increment)),
        ("fn", TypeError, lambda: pool.submit_native(FFI.new("long *"))),
        ("fn", ValueError, lambda: pool.submit_native(ctypes.CFUNCTYPE(None)())),
        ("fn", ValueError, lambda: pool.submit_native(2**64 + ADDRESS)),
        ("arg", ValueError, lambda: pool.submit_native(fn, 2**64)),
        ("arg", TypeError, lambda: pool.submit_native(fn, "text")),
        ("arg", TypeError, lambda: pool.submit_native(fn, memoryview(bytearray(8))[::2])),
        ("args", TypeError, lambda: pool.parallel_each(fn, 5)),
        (r"args\[1\]", ValueError, lambda: pool.parallel_each(fn, [0, -1])),
        ("begin", ValueError, lambda: pool.parallel_for(fn, -1, 5)),
        ("end", ValueError, lambda: pool.parallel_for(fn, 5, 4)),
        ("end", ValueError, lambda: pool.parallel_for(fn, 0, 2**64)),
        ("grain", TypeError, lambda: pool.parallel_for(fn, 0, 5, grain=0.5)),
    ]:
        with pytest.raises(error, match=name):
            call()
    assert pool.stats().submitted == 0


def test_each_submit_after_shutdown_counts_one_rejection():
    with bobbin.ThreadPoolExecutor(1) as pool:
        timed = pool.with_options(deadline=3600)
        timed.submit(int).result()
    submits = [(pool.submit, int), (timed.submit, int), (pool.submit_native, KERNELS.increment)]
    for count, (submit, fn) in enumerate(submits, 1):
        with pytest.raises(RuntimeError, match="after shutdown"):
            submit(fn)
        assert pool.stats().rejected == count
