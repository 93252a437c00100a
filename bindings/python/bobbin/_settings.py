"""The pool settings that reconfigure can change."""

from __future__ import annotations

import dataclasses
import math
import os
from typing import Any, Callable, Literal, Optional, TypedDict, Union

from . import _library as lib
from ._arguments import Duration, parse_bool, parse_enum, parse_integer, to_nanoseconds

Policy = Literal["abort", "block", "caller_runs", "discard", "discard_oldest", "overflow"]
Rejection = Union[Policy, Callable[[Any], Policy]]
Growth = Literal["auto", "queue_first", "threads_first"]
WakeOrder = Literal["lifo", "fifo"]

POLICIES = {
    "abort": lib.REJECT_ABORT,
    "block": lib.REJECT_BLOCK,
    "caller_runs": lib.REJECT_CALLER_RUNS,
    "discard": lib.REJECT_DISCARD,
    "discard_oldest": lib.REJECT_DISCARD_OLDEST,
    "overflow": lib.REJECT_OVERFLOW,
}
_GROWTH_POLICIES = {
    "auto": lib.GROW_AUTO,
    "queue_first": lib.GROW_QUEUE_FIRST,
    "threads_first": lib.GROW_THREADS_FIRST,
}
_WAKE_ORDERS = {"lifo": lib.WAKE_LIFO, "fifo": lib.WAKE_FIFO}
_MAX_THREAD_COUNT = 32_767


class SettingChanges(TypedDict, total=False):
    """The keyword arguments of reconfigure."""

    max_workers: int
    core_workers: int
    keep_alive: Duration
    allow_core_timeout: bool
    queue_capacity: Optional[int]
    growth: Growth
    rejection: Rejection
    wake_order: WakeOrder
    spin: Optional[Duration]
    measure_latency: bool


@dataclasses.dataclass(frozen=True)
class Settings:
    """An executor's current settings, as they were passed."""

    max_workers: int
    core_workers: int = 0
    keep_alive: Duration = math.inf
    allow_core_timeout: bool = False
    queue_capacity: Optional[int] = None
    growth: Growth = "threads_first"
    rejection: Rejection = "abort"
    wake_order: WakeOrder = "lifo"
    spin: Optional[Duration] = 0  # A spinning worker takes a core from the GIL's next holder.
    measure_latency: bool = False


def get_default_max_workers(core_workers: int) -> int:
    """Returns the standard executor's default, raised to `core_workers` if that is larger."""
    cpu_count = getattr(os, "process_cpu_count", os.cpu_count)() or 1
    return max(min(32, cpu_count + 4), _parse_core_workers(core_workers))


def _parse_core_workers(core_workers: int) -> int:
    return parse_integer("core_workers", core_workers, 0, _MAX_THREAD_COUNT)


def parse_max_workers(max_workers: float) -> int:
    """Returns the thread limit. The standard executor accepts a float, or an unreachable limit."""
    if isinstance(max_workers, float) and math.isfinite(max_workers):
        max_workers = math.ceil(max_workers)
    return min(parse_integer("max_workers", max_workers, 1, 2**31 - 1), _MAX_THREAD_COUNT)


def check_rejection(rejection: Rejection, queue_capacity: int | None) -> None:
    if not callable(rejection):
        parse_enum("rejection", rejection, POLICIES)
    if rejection not in ("abort", "overflow") and queue_capacity is None:
        raise ValueError(
            f"rejection ({rejection!r}) requires a queue_capacity: an unbounded queue is never full"
        )


def write_config(settings: Settings, config: lib.Config) -> None:
    """Validates `settings` and writes them to `config`, except `rejection`, which is per submit."""
    config.max_threads = parse_max_workers(settings.max_workers)
    config.core_threads = _parse_core_workers(settings.core_workers)
    config.keep_alive_ns = to_nanoseconds("keep_alive", settings.keep_alive)
    config.allow_core_timeout = parse_bool("allow_core_timeout", settings.allow_core_timeout)
    config.queue_capacity = (
        lib.UNBOUNDED
        if settings.queue_capacity is None
        else parse_integer("queue_capacity", settings.queue_capacity, 0, lib.UNBOUNDED - 1)
    )
    if settings.rejection == "overflow":
        raise ValueError("rejection ('overflow') is valid only in with_options")
    check_rejection(settings.rejection, settings.queue_capacity)
    config.growth = parse_enum("growth", settings.growth, _GROWTH_POLICIES)
    config.wake_order = parse_enum("wake_order", settings.wake_order, _WAKE_ORDERS)
    config.spin_ns = lib.AUTO if settings.spin is None else to_nanoseconds("spin", settings.spin)
    config.measure_latency = parse_bool("measure_latency", settings.measure_latency)
