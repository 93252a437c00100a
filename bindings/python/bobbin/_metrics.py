"""The Prometheus metrics of several executors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from . import _monitoring
from ._arguments import format_mismatch
from ._executor import ThreadPoolExecutor
from ._pool import Pool


def _get_pool(executor: ThreadPoolExecutor) -> Pool:
    if not isinstance(executor, ThreadPoolExecutor):
        raise TypeError(format_mismatch("executor", "a bobbin.ThreadPoolExecutor", executor))
    return executor._pool


def format_metrics(executors: Iterable[ThreadPoolExecutor]) -> str:
    """Returns the statistics of `executors` as one Prometheus exposition."""
    return _monitoring.format_metrics([_get_pool(executor) for executor in executors])


class MetricsCollector:
    """A collector for prometheus_client: `REGISTRY.register(MetricsCollector([executor]))`.

    It does not keep its executors from being garbage collected.
    """

    def __init__(self, executors: Iterable[ThreadPoolExecutor] = ()) -> None:
        self._pools = dict.fromkeys(map(_get_pool, executors))

    def add(self, executor: ThreadPoolExecutor) -> None:
        """Includes `executor` in later scrapes."""
        self._pools[_get_pool(executor)] = None

    def remove(self, executor: ThreadPoolExecutor) -> None:
        """Excludes `executor` from later scrapes, if it was included."""
        self._pools.pop(_get_pool(executor), None)

    def collect(self) -> list[Any]:
        """Returns the metric families. Only prometheus_client calls it, so that is installed."""
        from prometheus_client.parser import text_string_to_metric_families

        return list(text_string_to_metric_families(_monitoring.format_metrics(list(self._pools))))
