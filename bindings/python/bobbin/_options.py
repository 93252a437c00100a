"""Task options."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, Literal, Optional, TypedDict

from . import _library as lib
from ._arguments import (
    Duration,
    check_keywords,
    format_mismatch,
    parse_bool,
    parse_enum,
    to_c_string,
    to_nanoseconds,
)
from ._settings import Rejection
from ._strand import Strand

_PRIORITIES = {"low": lib.PRIORITY_LOW, "normal": lib.PRIORITY_NORMAL, "high": lib.PRIORITY_HIGH}

# The library may report a label's address after its task has finished, so it is never dereferenced.
_options_by_label: weakref.WeakValueDictionary[int, Options] = weakref.WeakValueDictionary()


class OptionChanges(TypedDict, total=False):
    """The keyword arguments of with_options."""

    priority: Literal["low", "normal", "high"]
    deadline: Optional[Duration]
    delay: Duration
    period: Optional[Duration]
    fixed_delay: bool
    label: Optional[str]
    rejection: Optional[Rejection]
    admit_timeout: Duration
    dependencies: Iterable[Future[Any]]
    run_after_failure: bool
    strand: Optional[Strand]


class Options:
    """Validated options, shared by every task that is submitted with them.

    In `keywords`, the dependencies have already been replaced by their library handles.
    """

    def __init__(self, keywords: OptionChanges, on_periodic_done: object) -> None:
        check_keywords("with_options", keywords, OptionChanges.__annotations__)
        self.keywords = keywords
        self.is_async = False  # If True, a submit to a full pool neither blocks nor fails.
        self.rejection = keywords.get("rejection")
        self.admit_timeout_ns = to_nanoseconds("admit_timeout", keywords.get("admit_timeout", 0))

        self.struct = struct = lib.TaskOptions()
        lib.task_options_init(struct, ctypes.sizeof(struct))
        self.pointer = ctypes.byref(struct) if keywords else None
        struct.priority = parse_enum("priority", keywords.get("priority", "normal"), _PRIORITIES)
        struct.delay_ns = to_nanoseconds("delay", keywords.get("delay", 0))
        struct.fixed_delay = parse_bool("fixed_delay", keywords.get("fixed_delay", False))
        if keywords.get("deadline") is not None:
            struct.deadline_ns = to_nanoseconds("deadline", keywords["deadline"])

        self.runs_once = keywords.get("period") is None
        if not self.runs_once:
            struct.period_ns = to_nanoseconds("period", keywords["period"])
            if struct.period_ns == 0:
                raise ValueError(format_mismatch("period", "greater than 0", keywords["period"]))
            struct.done = on_periodic_done
        elif struct.fixed_delay:
            raise ValueError("fixed_delay (True) requires a period")

        handles: tuple[Any, ...] = tuple(keywords.get("dependencies", ()))
        self._dependency_handles = handles
        if handles:
            self._dependencies = (ctypes.c_void_p * len(handles))(*handles)
            struct.dependencies = ctypes.addressof(self._dependencies)
            struct.dependency_count = len(handles)
        run_after_failure = keywords.get("run_after_failure", False)
        struct.run_after_failure = parse_bool("run_after_failure", run_after_failure)
        if (strand := keywords.get("strand")) is not None:
            if not isinstance(strand, Strand):
                raise TypeError(format_mismatch("strand", "a Strand or None", strand))
            struct.strand = strand._handle
        # Whether a task can be neither queued nor running.
        self.may_be_held = bool(struct.period_ns or struct.delay_ns or handles or strand)

        if keywords.get("label") is not None:
            self._label = ctypes.create_string_buffer(to_c_string("label", keywords["label"]))
            struct.label = ctypes.addressof(self._label)
            _options_by_label[struct.label] = self

    def copy_struct(self) -> lib.TaskOptions:
        return lib.TaskOptions.from_buffer_copy(self.struct)

    def follows(self, handle: lib.FutureHandle | None, options: Options) -> bool:
        """Returns whether a running task with `handle` and `options` holds back these tasks."""
        strand = self.keywords.get("strand")
        is_serial = strand is not None and strand.max_concurrency == 1
        if is_serial and strand is options.keywords.get("strand"):
            return True
        return any(dependency is handle for dependency in self._dependency_handles)

    def check_not_periodic(self, method_name: str) -> None:
        if not self.runs_once:
            raise ValueError(
                f"period ({self.keywords['period']!r}) cannot be used with {method_name}: "
                "a periodic task has no result"
            )


def find_label(address: int) -> str | None:
    options = _options_by_label.get(address)
    return None if options is None else options.keywords["label"]
