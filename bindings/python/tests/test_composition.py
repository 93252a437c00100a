"""Dependencies, strands and the overflow policy."""

import array
import asyncio
import concurrent.futures
import ctypes
import random
import threading
import weakref

import pytest
from support import KERNELS_PATH

import bobbin

CHAIN_LENGTH = 10_000


def submit_after(pool, dependencies, fn, *args, **options):
    return pool.with_options(dependencies=dependencies, **options).submit(fn, *args)


def test_waiting_task_occupies_no_worker_or_capacity(create_pool, latch):
    (dependency,) = latch.block_workers(create_pool(1))
    pool = create_pool(1, queue_capacity=1)
    dependents = [submit_after(pool, [dependency], dependency.done) for _ in range(10)]
    assert pool.submit(abs, -1).result() == 1
    assert not any(future.running() or future.done() for future in dependents)
    latch.open()
    assert [future.result() for future in dependents] == [True] * 10


@pytest.mark.parametrize("is_finished_first", [False, True])
@pytest.mark.parametrize("future_type", [concurrent.futures.Future, bobbin.Future])
@pytest.mark.parametrize(
    ("finish", "succeeds"),
    [
        (lambda future: future.set_result(None), True),
        (lambda future: future.set_exception(OSError()), False),
        (lambda future: future.cancel(), False),
    ],
    ids=["result", "exception", "cancel"],
)
def test_future_without_task_starts_or_cancels_dependent(
    create_pool, future_type, finish, succeeds, is_finished_first
):
    pool, dependency = create_pool(1), future_type()
    if is_finished_first:
        finish(dependency)
    dependent = submit_after(pool, [dependency], dependency.done)
    cleanup = submit_after(pool, [dependency], dependency.done, run_after_failure=True)
    if not is_finished_first:
        finish(dependency)
    bobbin.wait([dependent])
    assert (dependent.cancelled(), cleanup.result()) == (not succeeds, True)


@pytest.mark.parametrize("outcome", ["succeeds", "fails", "is cancelled"])
def test_long_chain_finishes_without_recursion(create_pool, outcome):
    pool, order = create_pool(1), []
    pool.pause()
    futures = [pool.submit(divmod, 1, int(outcome != "fails"))]
    for index in range(CHAIN_LENGTH):
        futures.append(submit_after(pool, futures[-1:], order.append, index))
    if outcome == "is cancelled":
        futures[0].cancel()
    pool.shutdown()
    expected = list(range(CHAIN_LENGTH)) if outcome == "succeeds" else []
    assert (order, futures[-1].cancelled()) == (expected, outcome != "succeeds")
    assert not bobbin._future.pending_futures


@pytest.mark.parametrize("seed", range(10))
def test_random_graph_runs_exactly_the_tasks_whose_dependencies_succeeded(create_pool, seed):
    def run(dependencies, fails):
        assert all(dependency.done() for dependency in dependencies)
        if fails:
            raise OSError

    generator, pools = random.Random(seed), [create_pool(2), create_pool(1)]
    expected = {}
    for _ in range(200):
        dependencies = generator.sample(list(expected), min(len(expected), generator.randrange(4)))
        fails, is_forced = generator.random() < 0.1, generator.random() < 0.2
        pool = generator.choice(pools)
        future = submit_after(
            pool, dependencies, run, dependencies, fails, run_after_failure=is_forced
        )
        runs = is_forced or all(expected[dependency] is type(None) for dependency in dependencies)
        expected[future] = (OSError if fails else type(None)) if runs else "cancelled"
    bobbin.wait(expected)
    actual = {it: "cancelled" if it.cancelled() else type(it.exception()) for it in expected}
    assert actual == expected


def test_only_worker_can_wait_for_dependent_and_strand_tasks(create_pool):
    def wait_for_held_tasks():
        first = pool.submit(abs, -1)
        serial = pool.with_options(strand=pool.create_strand())
        futures = [serial.submit(abs, -n) for n in range(3)]
        return submit_after(pool, [first], first.result).result(), futures[-1].result()

    pool = create_pool(1)
    assert pool.submit(wait_for_held_tasks).result() == (1, 2)


def test_cancel_and_shutdown_finish_tasks_that_still_wait(create_pool):
    pool, dependency = create_pool(1), concurrent.futures.Future()
    first, second = (submit_after(pool, [dependency], int) for _ in range(2))
    assert first.cancel()
    pool.shutdown()
    assert second.cancelled()


def test_dependent_does_not_retain_its_dependency(create_pool):
    pool = create_pool(1)
    pool.pause()
    dependency = pool.submit(int)
    dependent, dependency = submit_after(pool, [dependency], int), weakref.ref(dependency)
    pool.shutdown()
    assert (dependent.result(), dependency()) == (0, None)


def test_native_and_python_tasks_depend_on_each_other(create_pool):
    increment = ctypes.CDLL(KERNELS_PATH).increment
    pool, counter = create_pool(2), array.array("l", [0])
    pool.pause()
    first = pool.submit(counter.__setitem__, 0, 10)
    second = pool.with_options(dependencies=[first]).submit_native(increment, counter)
    third = submit_after(pool, [second], counter.tolist)
    pool.resume()
    assert third.result() == [11]


def test_each_strand_runs_its_tasks_in_submit_order(create_pool):
    pool = create_pool(4)
    logs = {pool.with_options(strand=pool.create_strand()): [] for _ in range(200)}
    for index in range(20):
        for submitter, log in logs.items():
            submitter.submit(log.append, index)
    pool.shutdown()
    assert list(logs.values()) == [list(range(20))] * 200


def test_strand_limits_concurrency_and_outlives_its_reference(create_pool, latch):
    pool = create_pool(4)
    submitter = pool.with_options(strand=pool.create_strand(max_concurrency=2))
    latch.block_workers(submitter, 2)
    third = submitter.submit(threading.get_ident)
    del submitter
    assert pool.submit(third.running).result() is third.done() is False
    latch.open()
    assert third.exception() is None


def test_strand_of_another_pool_is_rejected(create_pool):
    other_pool = create_pool(1)
    with pytest.raises(ValueError, match="strand"):
        create_pool(1).with_options(strand=other_pool.create_strand()).submit(int)


@pytest.mark.parametrize("rejection", ["abort", "block", "caller_runs"])
def test_overflow_queues_beyond_capacity(create_pool, latch, rejection):
    pool = create_pool(1, queue_capacity=1, rejection=rejection)
    latch.block_workers(pool)
    overflow = pool.with_options(rejection="overflow")
    futures = [overflow.submit(abs, -n) for n in range(5)]
    assert (pool.stats().queued, pool.stats().rejected) == (5, 0)
    latch.open()
    assert [future.result() for future in futures] == list(range(5))
    assert asyncio.run(overflow.submit_async(abs, -5)) == 5


def test_contradictory_options_raise_error_with_python_names(create_pool):
    pool = create_pool(1)
    with pytest.raises(ValueError, match=r"^strand cannot be combined with delay \(1.5\)$"):
        pool.with_options(strand=pool.create_strand(), delay=1.5).submit(int)
    with pytest.raises(ValueError, match=r"^dependencies cannot be combined with period \(2\)$"):
        submit_after(pool, [bobbin.Future()], int, period=2)
    assert not bobbin._future.pending_futures


@pytest.mark.parametrize("worker_count", [1, 2])
def test_waiting_for_later_task_of_own_strand_raises_deadlock_error(create_pool, worker_count):
    pool = create_pool(worker_count)
    serial = pool.with_options(strand=pool.create_strand())
    future = serial.submit(lambda: serial.submit(int).result())
    assert isinstance(future.exception(), bobbin.DeadlockError)


def test_waiting_for_own_dependent_raises_deadlock_error(create_pool, latch):
    pool = create_pool(2)
    future = pool.submit(lambda: latch() or submit_after(pool, [future], int).result())
    latch.open()
    assert isinstance(future.exception(), bobbin.DeadlockError)
