"""Pool growth and shrinkage, bounded queues and reconfiguration."""

import concurrent.futures
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from support import IS_WINDOWS, wait_until

import bobbin


@pytest.fixture
def create_full_pool(create_pool, latch):
    """Returns a factory of (pool, queued future) pairs whose only worker is blocked."""

    def create(**settings):
        pool = create_pool(1, queue_capacity=1, **settings)
        latch.block_workers(pool)
        return pool, pool.submit(str, "queued")

    return create


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ({}, 4),
        ({"core_workers": 1}, 1),
        ({"core_workers": 1, "growth": "threads_first"}, 4),
    ],
)
def test_growth_setting_determines_thread_count(create_pool, latch, settings, threads):
    pool = create_pool(4, queue_capacity=8, **settings)
    for _ in range(4):
        pool.submit(latch)
    latch.wait_for_entries(threads)
    assert (pool.stats().threads, pool.stats().queued) == (threads, 4 - threads)


def test_idle_workers_exit_and_their_names_are_reused(create_pool, latch):
    pool = create_pool(4, "w", core_workers=1, keep_alive=timedelta(milliseconds=1))
    latch.block_workers(pool, 4)
    latch.open()
    wait_until(lambda: sum(thread.is_alive() for thread in pool._threads) == 1)
    barrier = threading.Barrier(4)
    concurrent.futures.wait([pool.submit(barrier.wait) for _ in range(4)])
    assert sorted(thread.name for thread in pool._threads) == ["w_0", "w_1", "w_2", "w_3"]
    pool.reconfigure(allow_core_timeout=True)
    wait_until(lambda: pool.stats().threads == 0)
    assert pool.submit(abs, -1).result() == 1


@pytest.mark.skipif(IS_WINDOWS, reason="wine does not report whether a thread is blocked")
@pytest.mark.parametrize(("order", "used"), [("lifo", 1), ("fifo", 3)])
def test_wake_order_determines_how_many_workers_are_used(create_pool, order, used):
    pool = create_pool(3, core_workers=3, wake_order=order, spin=0)
    pool.prestart()

    def are_all_parked():
        threads = [f"/proc/self/task/{thread.native_id}/stat" for thread in pool._threads]
        return all(Path(path).read_text().rpartition(")")[2].split()[0] == "S" for path in threads)

    threads = set()
    for _ in range(6):
        wait_until(lambda: all(worker.thread for worker in pool.workers()) and are_all_parked())
        threads.add(pool.submit(threading.get_ident).result())
        pool.wait_idle()
    assert len(threads) == used


def test_abort_policy_raises_rejected_error(create_full_pool):
    pool, queued = create_full_pool()
    with pytest.raises(bobbin.RejectedError, match="full"):
        pool.submit(int)
    queued.cancel()
    pool.submit(int)
    assert (pool.stats().rejected, pool.stats().queued) == (1, 1)


def test_caller_runs_policy_runs_task_on_submitting_thread(create_full_pool):
    pool, _ = create_full_pool(rejection="caller_runs")
    assert pool.submit(threading.current_thread).result(0) is threading.current_thread()
    assert isinstance(pool.submit(divmod, 1, 0).exception(0), ZeroDivisionError)
    assert (pool.stats().completed, pool.stats().failed) == (1, 1)


@pytest.mark.parametrize("policy", ["discard", "discard_oldest"])
def test_discarded_task_fails_with_discarded_error(create_full_pool, latch, policy):
    pool, queued = create_full_pool(rejection=policy)
    new = pool.submit(str, "new")
    discarded, retained = (new, queued) if policy == "discard" else (queued, new)
    assert concurrent.futures.wait([discarded], timeout=0).done == {discarded}
    assert isinstance(discarded.exception(), bobbin.DiscardedError)
    latch.open()
    assert retained.exception() is None
    assert pool.stats().discarded == 1


def test_block_policy_waits_for_capacity_and_counts_no_rejection(create_full_pool, latch):
    pool, queued = create_full_pool(rejection="block")
    threading.Timer(0.12, latch.open).start()  # Exceeds two of the main thread's wait slices.
    future = pool.submit(queued.done)
    assert future.result()
    assert pool.stats().rejected == 0


def test_block_policy_bounds_queue_length(create_pool):
    pool = create_pool(2, queue_capacity=8, rejection="block")
    futures = [pool.submit(lambda: pool.stats().queued) for _ in range(500)]
    assert max(future.result() for future in futures) <= 8 + 2


def test_shutdown_wakes_a_blocked_submitter(create_pool, create_full_pool):
    pool, _ = create_full_pool(rejection="block")
    blocked = create_pool(1).submit(pool.submit, int)
    wait_until(blocked.running)
    pool.shutdown(wait=False)
    assert "after shutdown" in str(blocked.exception())


def test_block_policy_on_own_worker_runs_task_inline(create_pool):
    pool = create_pool(1, queue_capacity=0, rejection="block")
    assert pool.submit(lambda: pool.submit(abs, -2).result(0)).result() == 2


def test_task_options_override_rejection_policy_and_admit_timeout(create_full_pool):
    pool, _ = create_full_pool(rejection="block")
    with pytest.raises(bobbin.RejectedError):
        pool.with_options(rejection="abort", admit_timeout=0.06).submit(int)
    assert pool.stats().rejected == 1


def test_callable_policy_is_evaluated_for_each_submit(create_full_pool):
    pool, _ = create_full_pool(
        rejection={int: "caller_runs", str: "discard", float: "invalid"}.__getitem__
    )
    assert pool.submit(int).result(0) == 0
    assert isinstance(pool.submit(str).exception(0), bobbin.DiscardedError)
    with pytest.raises(ValueError, match="rejection"):
        pool.submit(float)
    with pytest.raises(KeyError):
        pool.submit(list)
    assert len(bobbin._future.pending_futures) == 2


def test_reconfigure_is_atomic(create_pool):
    pool = create_pool(30, core_workers=20, queue_capacity=5)
    pool.reconfigure(core_workers=40, max_workers=60)
    pool.reconfigure(core_workers=2, max_workers=2)
    before = pool.settings
    for changes in ({"core_workers": 3}, {"queue_capacity": None}):
        with pytest.raises(ValueError, match=next(iter(changes))):
            pool.reconfigure(wake_order="fifo", **changes)
    assert pool.settings == before
    assert pool._max_workers == 2


def test_raising_max_workers_starts_queued_tasks(create_pool, latch):
    pool = create_pool(1)
    for _ in range(3):
        pool.submit(latch)
    pool.reconfigure(max_workers=3)
    latch.wait_for_entries(3)
    assert pool.stats().active == 3


def test_paused_pool_starts_no_task(create_pool):
    pool = create_pool(1)
    pool.pause()
    future = pool.submit(int)
    assert not pool.wait_idle(0.01)
    assert not future.done()
    pool.resume()
    assert pool.wait_idle()
    assert future.done()


def test_thread_start_failure_loses_no_task(create_pool, latch, monkeypatch):
    def reject(_thread):
        raise RuntimeError("can't start new thread")

    pool = create_pool(2)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", reject)
        with pytest.raises(bobbin.Error, match="can't start new thread"):
            pool.submit(int)
    latch.block_workers(pool)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", reject)
        queued = pool.submit(int)
    latch.open()
    assert queued.result() == 0
    assert [thread.is_alive() for thread in pool._threads] == [True]
