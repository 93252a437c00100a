"""The user's hooks."""

from __future__ import annotations

import dataclasses
from concurrent.futures._base import LOGGER
from typing import Any, Callable

from . import _calls
from ._arguments import check_optional_callable


@dataclasses.dataclass(frozen=True)
class Hooks:
    initializer: Callable[..., object] | None = None
    initargs: tuple[Any, ...] = ()
    finalizer: Callable[[], object] | None = None
    before_task: Callable[[Any], object] | None = None
    after_task: Callable[[Any, BaseException | None], object] | None = None
    on_terminated: Callable[[], object] | None = None

    def __post_init__(self) -> None:
        for name in ("initializer", "finalizer", "before_task", "after_task", "on_terminated"):
            check_optional_callable(name, getattr(self, name))


def call_hook(hook: Callable[..., object] | None, *args: object) -> None:
    """Calls `hook` and logs its exception, which must not affect any task's outcome."""
    if hook is not None:
        try:
            hook(*args)
        except BaseException as error:
            LOGGER.exception("exception calling hook %r", hook)
            _calls.defer_exit_request(error)
