"""Wrappers of the standard submit, and overrides of submit, apply to every way of submitting."""

import asyncio
import concurrent.futures
import functools
import queue
import threading

import pytest
from opentelemetry import baggage, context
from opentelemetry.instrumentation.threading import ThreadingInstrumentor
from support import get_script_output

import bobbin

Standard = concurrent.futures.ThreadPoolExecutor

CALLS = {
    "submit": lambda pool, fn: pool.submit(fn, 0).result(),
    "map": lambda pool, fn: next(pool.map(fn, [0])),
    "map_unordered": lambda pool, fn: next(pool.map_unordered(fn, [0])),
    "submit_async": lambda pool, fn: asyncio.run(pool.submit_async(fn, 0)),
    "with_options": lambda pool, fn: pool.with_options(delay=0.001).submit(fn, 0).result(),
    "with_options.map": lambda pool, fn: next(pool.with_options(label="map").map(fn, [0])),
}
for_each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


class TaggingExecutor(bobbin.ThreadPoolExecutor):
    def submit(self, fn, /, *args, **kwargs):
        return super().submit(lambda: ("tagged", fn(*args, **kwargs)))


@pytest.fixture
def opentelemetry():
    ThreadingInstrumentor().instrument()
    yield
    ThreadingInstrumentor().uninstrument()


@for_each_call
def test_opentelemetry_context_is_that_of_each_submitter(create_pool, opentelemetry, call):
    pool, request_ids = create_pool(1), []
    for request_id in "abc":
        token = context.attach(baggage.set_baggage("request_id", request_id))
        request_ids.append(call(pool, lambda _: baggage.get_baggage("request_id")))
        context.detach(token)
    assert request_ids == ["a", "b", "c"]


def test_instrumented_submit_keeps_options_backpressure_and_interrupts(
    create_pool, latch, opentelemetry
):
    pool = create_pool(1, queue_capacity=1)
    latch.block_workers(pool.with_options(label="traced"))
    queued = pool.submit(int)
    with pytest.raises(bobbin.RejectedError):
        pool.submit(int)
    assert pool.workers()[0].label == "traced"
    assert queued.cancel(interrupt=True)
    assert pool.stats().queued == 0


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_sentry_scope_is_that_of_each_submitter(is_imported_first):
    source = f"""
        import sentry_sdk
        from sentry_sdk.integrations.threading import ThreadingIntegration
        if {is_imported_first}:
            import bobbin
        sentry_sdk.init(dsn="", default_integrations=False, integrations=[ThreadingIntegration()])
        import bobbin

        pool = bobbin.ThreadPoolExecutor(1)
        for request_id in "abc":
            with sentry_sdk.isolation_scope() as scope:
                scope.set_tag("id", request_id)
                print(pool.submit(lambda: sentry_sdk.get_isolation_scope()._tags["id"]).result())
    """
    assert get_script_output(source) == ["a", "b", "c"]


def test_wrapper_sees_executor_and_outcome_of_its_future(create_pool, monkeypatch):
    def submit(executor, fn, *args):
        future = original(executor, fn, *args)
        future.add_done_callback(lambda it: outcomes.append((executor, type(it.exception()))))
        return future

    original, outcomes, pool = Standard.submit, [], create_pool(1)
    monkeypatch.setattr(Standard, "submit", submit)
    pool.submit(int)
    pool.with_options(label="failing").submit(divmod, 1, 0)
    pool.wait_idle()
    assert outcomes == [(pool, type(None)), (pool, ZeroDivisionError)]


def test_object_returned_by_wrapper_can_cancel_task(create_pool, latch, monkeypatch):
    original, pool = Standard.submit, create_pool(1)
    latch.block_workers(pool)
    monkeypatch.setattr(Standard, "submit", lambda *args: [original(*args)])
    (future,) = pool.submit(int)
    assert future.cancel()
    assert pool.stats().cancelled == 1


def test_standard_submit_called_explicitly_runs_task(create_pool):
    assert Standard.submit(create_pool(1), abs, -1).result() == 1


@for_each_call
def test_submit_override_applies_once(call):
    with TaggingExecutor(1) as pool:
        assert call(pool, str) == ("tagged", "0")


def test_instance_attribute_submit_applies_to_with_options(create_pool):
    pool = create_pool(1)
    pool.submit = functools.partial(pool.submit, abs)
    assert pool.with_options(label="patched").submit(-1).result() == 1


def test_options_pass_through_override_to_that_task_only():
    def get_label():
        return pool.workers()[0].label

    with TaggingExecutor(1) as pool:
        assert pool.with_options(label="first").submit(get_label).result() == ("tagged", "first")
        assert pool.submit(get_label).result() == ("tagged", None)


def test_caller_run_task_does_not_inherit_forwarded_options():
    def submit_nested():
        with pytest.raises(bobbin.RejectedError):
            pool.submit(int)

    with TaggingExecutor(1, queue_capacity=0) as pool:
        pool.pause()
        future = pool.with_options(rejection="caller_runs").submit(submit_nested)
        assert future.result() == ("tagged", None)


def test_override_that_calls_with_options_runs_once_and_merges_options():
    class LabellingExecutor(bobbin.ThreadPoolExecutor):
        def submit(self, fn):
            return self.with_options(label="override").submit(lambda: [fn()])

    with LabellingExecutor(1) as pool:
        assert pool.submit(lambda: pool.workers()[0].label).result() == ["override"]
        pool.with_options(delay=3600).submit(int)
        assert pool.stats().scheduled == 1


def test_work_queue_recipe_bounds_queue_and_blocks_submit(latch):
    class BoundedExecutor(bobbin.ThreadPoolExecutor):
        def __init__(self):
            super().__init__(1, on_terminated=lambda: terminations.append(self))
            self._work_queue = queue.Queue(maxsize=2)

    terminations = []
    with BoundedExecutor() as pool:
        (blocker,) = latch.block_workers(pool)
        for _ in range(2):
            pool.submit(int)
        assert (pool._work_queue.qsize(), pool._work_queue.full()) == (2, True)
        threading.Timer(0.05, latch.open).start()
        pool.submit(int)
        assert blocker.done()
    assert terminations == [pool]


def test_work_queue_that_cannot_apply_raises_error_naming_queue_capacity(create_pool):
    pool = create_pool(1)
    with pytest.raises(TypeError, match="queue_capacity"):
        pool._work_queue = queue.LifoQueue()
    pool.submit(int)
    with pytest.raises(bobbin.Error, match="queue_capacity=5"):
        pool._work_queue = queue.Queue(5)
