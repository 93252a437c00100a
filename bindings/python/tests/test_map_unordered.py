"""map_unordered is lazy, bounded and in completion order."""

import gc
import itertools
import weakref

import pytest

import bobbin


def test_slow_item_delays_no_other_result(create_pool, latch):
    results = create_pool(2).map_unordered(lambda n: n or latch() or 0, range(100), buffersize=2)
    assert list(itertools.islice(results, 99)) == list(range(1, 100))
    latch.open()
    assert list(results) == [0]


@pytest.mark.parametrize(("buffersize", "read_ahead"), [(None, 8), (3, 3)])
def test_input_is_read_at_most_buffersize_ahead(create_pool, buffersize, read_ahead):
    source = itertools.count()
    results = create_pool(2).map_unordered(abs, source, buffersize=buffersize)
    assert len(set(itertools.islice(results, 50))) == 50
    assert next(source) == 50 + read_ahead


def test_iterables_are_zipped(create_pool):
    pool = create_pool(2)
    assert sorted(pool.map_unordered(pow, [2, 3, 4], itertools.repeat(2))) == [4, 9, 16]
    assert list(pool.map_unordered(abs, [])) == list(pool.map_unordered(int)) == []


def test_task_exception_propagates_and_ends_iteration(create_pool):
    results = create_pool(1).map_unordered(divmod, itertools.repeat(1), itertools.count(-1))
    with pytest.raises(ZeroDivisionError):
        list(results)
    assert list(results) == []


@pytest.mark.parametrize("cause", ["close", "timeout", "input error"])
def test_early_exit_cancels_queued_tasks(create_pool, latch, cause):
    pool = create_pool(1)
    latch.block_workers(pool)
    if cause == "close":
        pool.map_unordered(abs, range(3)).close()
    elif cause == "timeout":
        with pytest.raises(bobbin.TimeoutError):
            next(pool.map_unordered(abs, range(3), timeout=0.001))
    else:
        with pytest.raises(ZeroDivisionError):
            pool.map_unordered(abs, (1 / n for n in range(3, -1, -1)))
    assert pool.stats().cancelled == 3


def test_default_buffersize_is_never_rejected_by_small_queue(create_pool):
    assert sum(create_pool(2, queue_capacity=1).map_unordered(abs, range(200))) == 19900


def test_yielded_result_is_not_retained(create_pool):
    pool = create_pool(1)
    results = pool.map_unordered(list.pop, ([{number}] for number in range(3)))
    pool.wait_idle()
    gc.disable()
    try:
        reference = weakref.ref(next(results))
        assert reference() is None
    finally:
        gc.enable()


def test_future_shared_by_two_iterators_is_delivered_to_both(create_pool, latch):
    pool = create_pool(1)
    (shared,) = latch.block_workers(pool)
    pool.submit = lambda *_: shared
    iterators = [pool.map_unordered(abs, [0]) for _ in range(3)]
    iterators.pop().close()
    latch.open()
    assert [list(iterator) for iterator in iterators] == [[shared.result()]] * 2


def test_unfinished_future_allocates_no_lock(create_pool):
    pool = create_pool(1)
    pool.pause()
    results = pool.map_unordered(abs, [-1])
    future = bobbin._future.get_pending_futures()[-1]
    pool.resume()
    assert list(results) == [1]
    assert future._state_lock is None
