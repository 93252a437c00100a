"""Statistics, the worker listing, latency quantiles and metrics."""

import gc
import threading
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import Latch, wait_until


def test_workers_reports_tasks_of_blocked_workers(create_pool, latch):
    pool = create_pool(2, measure_latency=True)
    pool.submit(int)
    pool.wait_idle()
    start = time.monotonic()
    latch.block_workers(pool)
    latch.block_workers(pool.with_options(label="naïve import"))
    time.sleep(0.01)
    workers = pool.workers()
    seen = [(worker.index, worker.completed, worker.fn, worker.label) for worker in workers]
    assert seen == [(0, 1, latch, None), (1, 0, latch, "naïve import")]
    assert {worker.thread for worker in workers} == pool._threads
    for worker in workers:
        assert 0.01 <= worker.age <= time.monotonic() - start
        assert "__call__" in [frame.name for frame in worker.stack]
    latch.open()
    pool.wait_idle()
    assert [(item.fn, item.label, item.age, item.stack) for item in pool.workers()] == [
        (None,) * 3 + ([],)
    ] * 2


def test_workers_reports_calling_task_without_age_by_default(create_pool):
    pool = create_pool(1)
    assert pool.workers() == []
    (worker,) = pool.submit(pool.workers).result()
    assert (worker.fn, worker.age) == (pool.workers, None)


def test_workers_reports_valid_labels_while_tasks_finish(create_pool):
    pool = create_pool(3, keep_alive=0)
    labels = set()
    for number in range(300):
        submitter, latch = pool.with_options(label=f"task {number}"), Latch()
        if number % 100 == 0:  # These are certain to be listed.
            latch.block_workers(submitter)
        else:
            submitter.submit(time.sleep, 0.0001)
        labels.update(worker.label for worker in pool.workers())
        latch.open()
    assert labels <= {None, *(f"task {number}" for number in range(300))}
    assert labels >= {"task 0", "task 100", "task 200"}


def test_latency_quantiles_match_measured_times(create_pool):
    pool = create_pool(1)
    with pytest.raises(ValueError, match="measure_latency"):
        pool.latency(0.5)
    pool.reconfigure(measure_latency=True)
    start = time.monotonic()
    pool.submit(int)
    pool.wait_idle()
    sleep_seconds = 0.02 + 2 * (time.monotonic() - start)  # Longer even if `int` was preempted.
    pool.pause()
    pool.submit(time.sleep, sleep_seconds)
    pool.submit(int)
    pool.resume()
    pool.wait_idle()
    wait, run = pool.latency(1)
    elapsed_seconds = time.monotonic() - start
    assert sleep_seconds * 0.95 <= min(wait, run) <= max(wait, run) <= elapsed_seconds * 1.05
    assert pool.latency(0).run < run


def test_statistics_sum_to_submitted_count(create_pool, latch):
    pool = create_pool(1)
    pool.submit(int)
    pool.submit(divmod, 1, 0)
    latch.block_workers(pool)
    pool.submit(int).cancel()
    pool.with_options(deadline=0).submit(int)
    wait_until(lambda: pool.stats().expired)
    pool.submit(int)
    pool.with_options(delay=3600).submit(int)
    stats = pool.stats()
    parts = ("completed", "failed", "active", "cancelled", "expired", "queued", "scheduled")
    assert [getattr(stats, part) for part in parts] == [1] * 7
    assert (stats.submitted, stats.state) == (7, "running")
    latch.open()
    pool.shutdown()
    assert (pool.stats().state, pool.stats().threads) == ("terminated", 0)


def test_metrics_parse_with_special_characters_in_pool_name(create_pool):
    name = 'a "pool"\\\nnamed} ünï' * 20
    pool = create_pool(1, name, measure_latency=True)
    list(pool.map(abs, range(37)))
    pool.wait_idle()
    families = list(text_string_to_metric_families(pool.metrics()))
    samples = [sample for family in families for sample in family.samples]
    assert {sample.labels["pool"] for sample in samples} == {name}
    assert {"counter", "gauge", "summary"} <= {family.type for family in families}
    assert [sample.value for sample in samples if "submitted" in sample.name] == [37]


def test_workers_reports_task_blocked_in_done_callback(create_pool, latch):
    pool = create_pool(1)
    pool.pause()
    pool.submit(int).add_done_callback(lambda _future: latch())
    pool.resume()
    latch.wait_for_entries()
    (worker,) = pool.workers()
    assert worker.fn is int
    assert "__call__" in [frame.name for frame in worker.stack]


def test_workers_survives_collections_that_release_the_gil(create_pool):
    def recurse(depth):
        return recurse(depth - 1) if depth else time.sleep(0.0001)

    def release_gil(phase, info):
        if threading.current_thread() is threading.main_thread():
            time.sleep(0.0002)

    pool, thresholds, functions = create_pool(3, keep_alive=0), gc.get_threshold(), set()
    gc.callbacks.append(release_gil)
    try:
        for number in range(200):
            gc.set_threshold(1 + number % 40, 10**6, 10**6)
            pool.submit(recurse, 100)
            functions.update(worker.fn for worker in pool.workers())
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(release_gil)
    assert functions <= {None, recurse}
    assert gc.isenabled()
