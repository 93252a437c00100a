"""An invalid argument raises an error that names it, and is never truncated."""

import dataclasses
import inspect
import math
import pydoc
import sys
import typing
from datetime import timedelta

import pytest

import bobbin

SETTINGS = [
    ("max_workers", 0, ValueError),
    ("max_workers", 2**32 + 1, ValueError),
    ("max_workers", "2", TypeError),
    ("core_workers", -1, ValueError),
    ("core_workers", 2**32, ValueError),
    ("core_workers", 1.5, TypeError),
    ("keep_alive", -1, ValueError),
    ("keep_alive", math.nan, ValueError),
    ("keep_alive", 10**400, ValueError),
    ("keep_alive", "1", TypeError),
    ("allow_core_timeout", "no", TypeError),
    ("queue_capacity", -1, ValueError),
    ("queue_capacity", 2**64 + 1, ValueError),
    ("growth", "fast", ValueError),
    ("rejection", "block", ValueError),
    ("rejection", "overflow", ValueError),
    ("rejection", 1, TypeError),
    ("wake_order", None, TypeError),
    ("spin", timedelta(seconds=-1), ValueError),
    ("measure_latency", 2, TypeError),
    ("max_threads", 2, TypeError),
]
CONSTRUCTOR_ONLY = [
    ("thread_name_prefix", "a\0b", ValueError),
    ("initializer", 1, TypeError),
    ("finalizer", 1, TypeError),
    ("before_task", 1, TypeError),
    ("after_task", 1, TypeError),
    ("on_terminated", 1, TypeError),
]
OPTIONS = [
    ("priority", "urgent", ValueError),
    ("deadline", -1, ValueError),
    ("delay", None, TypeError),
    ("period", 0, ValueError),
    ("fixed_delay", True, ValueError),
    ("label", b"bytes", TypeError),
    ("rejection", "discard", ValueError),
    ("admit_timeout", math.nan, ValueError),
    ("dependencies", 1, TypeError),
    ("dependencies", [1], TypeError),
    ("run_after_failure", 1, TypeError),
    ("strand", "serial", TypeError),
    ("dealy", 1, TypeError),
]


@pytest.mark.parametrize(
    ("name", "value", "error"), SETTINGS + CONSTRUCTOR_ONLY, ids=lambda item: str(item)[:20]
)
def test_constructor_rejects_invalid_argument(name, value, error):
    with pytest.raises(error, match=name):
        bobbin.ThreadPoolExecutor(**{name: value})


def test_reconfigure_rejects_invalid_settings(create_pool):
    pool = create_pool(2)
    for name, value, error in SETTINGS:
        with pytest.raises(error, match=name):
            pool.reconfigure(**{name: value})
    assert pool.settings == bobbin.Settings(2)


@pytest.mark.parametrize(("name", "value", "error"), OPTIONS)
def test_with_options_rejects_invalid_option(create_pool, name, value, error):
    with pytest.raises(error, match=name):
        create_pool().with_options(**{name: value})


def test_unknown_keyword_error_names_the_function(create_pool):
    pool = create_pool()
    for call in (bobbin.ThreadPoolExecutor, pool.reconfigure, pool.with_options):
        message = rf"^{call.__name__}\(\) got an unexpected keyword argument 'keepalive'$"
        with pytest.raises(TypeError, match=message):
            call(keepalive=1)


def test_methods_reject_invalid_arguments(create_pool):
    pool = create_pool(measure_latency=True)
    for name, error, call in [
        ("buffersize", ValueError, lambda: pool.map(abs, [], buffersize=0)),
        ("buffersize", TypeError, lambda: pool.map(abs, [], buffersize=1.0)),
        ("buffersize", ValueError, lambda: pool.map_unordered(abs, [], buffersize=0)),
        ("period", ValueError, lambda: pool.with_options(period=1).map_unordered(abs, [1])),
        ("period", ValueError, lambda: pool.with_options(period=1).map(abs, [1])),
        ("timeout", TypeError, lambda: pool.wait_idle("soon")),
        ("timeout", ValueError, lambda: bobbin.Future().result(math.nan)),
        ("max_concurrency", ValueError, lambda: pool.create_strand(0)),
        ("quantile", ValueError, lambda: pool.latency(99)),
        ("quantile", TypeError, lambda: pool.latency("p99")),
        ("duration", ValueError, lambda: bobbin.sleep(-1)),
        ("return_when", ValueError, lambda: bobbin.wait([], return_when="now")),
    ]:
        with pytest.raises(error, match=name):
            call()
    assert pool.stats().submitted == 0


def test_duration_beyond_clock_range_is_infinite(create_pool):
    pool = create_pool(1, keep_alive=timedelta.max)
    future = pool.with_options(delay=2**64 / 1e9).submit(int)
    assert pool.wait_idle(math.inf)
    assert (future.done(), pool.stats().scheduled) == (False, 1)


def test_core_workers_can_raise_the_default_maximum(create_pool):
    assert create_pool(core_workers=100).settings.max_workers == 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_workers": 0}, "max_workers must be greater than 0, got 0"),
        ({"keep_alive": "1"}, "keep_alive must be seconds or a timedelta, got '1'"),
        ({"max_workers": 4, "core_workers": 8}, "core_workers (8) exceeds max_workers (4)"),
    ],
)
def test_error_message_names_python_parameter_and_value(settings, message):
    with pytest.raises((TypeError, ValueError)) as error:
        bobbin.ThreadPoolExecutor(**settings)
    assert str(error.value) == message


@pytest.mark.parametrize(("max_workers", "thread_count"), [(1.5, 2), (2.0, 2), (100_000, 3)])
def test_max_workers_accepts_values_of_standard_executor(
    create_pool, latch, max_workers, thread_count
):
    pool = create_pool(max_workers)
    for _ in range(3):
        pool.submit(latch)
    assert pool.stats().threads == thread_count


def test_constructor_lists_every_setting_with_resolvable_annotation():
    names = {field.name for field in dataclasses.fields(bobbin.Settings)}
    assert names < inspect.signature(bobbin.ThreadPoolExecutor).parameters.keys()
    assert names < typing.get_type_hints(bobbin.ThreadPoolExecutor.__init__).keys()
    assert "queue_capacity: " in pydoc.render_doc(bobbin.ThreadPoolExecutor.__init__)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs typing.ParamSpec and typing.Unpack")
def test_annotations_of_every_public_method_resolve():
    for name, method in inspect.getmembers(bobbin.ThreadPoolExecutor, inspect.isfunction):
        if not name.startswith("_"):
            assert "return" in typing.get_type_hints(method)
