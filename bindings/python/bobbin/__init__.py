"""A drop-in replacement for concurrent.futures.ThreadPoolExecutor."""

from concurrent.futures import (
    ALL_COMPLETED,
    FIRST_COMPLETED,
    FIRST_EXCEPTION,
    BrokenExecutor,
    CancelledError,
    Executor,
    InvalidStateError,
    TimeoutError,
)

from . import _library
from ._errors import (
    DeadlockError,
    DiscardedError,
    Error,
    ExpiredError,
    Interrupted,
    NativeTaskError,
    RejectedError,
)
from ._executor import ThreadPoolExecutor
from ._future import Future
from ._metrics import MetricsCollector, format_metrics
from ._monitoring import Latency, Stats, Worker
from ._settings import Settings
from ._strand import Strand
from ._submitter import Submitter
from ._tasks import interrupted, sleep
from ._waiting import as_completed, wait

__version__: str = _library.version().decode()

__all__ = [
    "ALL_COMPLETED",
    "FIRST_COMPLETED",
    "FIRST_EXCEPTION",
    "BrokenExecutor",
    "CancelledError",
    "DeadlockError",
    "DiscardedError",
    "Error",
    "Executor",
    "ExpiredError",
    "Future",
    "Interrupted",
    "InvalidStateError",
    "Latency",
    "MetricsCollector",
    "NativeTaskError",
    "RejectedError",
    "Settings",
    "Stats",
    "Strand",
    "Submitter",
    "ThreadPoolExecutor",
    "TimeoutError",
    "Worker",
    "as_completed",
    "format_metrics",
    "interrupted",
    "sleep",
    "wait",
]
