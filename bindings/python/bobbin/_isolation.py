"""Hides a waiting task's state from a task that the library runs inline on the same thread."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from collections.abc import Iterator

from ._threads import workers_by_ident


@contextlib.contextmanager
def isolate_inline_tasks() -> Iterator[contextvars.Context]:
    """Hides the running event loop, and yields a new worker's context to call the library in."""
    worker = workers_by_ident.get(threading.get_ident())
    context = contextvars.Context() if worker is None else worker.initial_context.copy()
    asyncio = sys.modules.get("asyncio")
    # The attribute is missing while another thread is importing asyncio.
    loop = getattr(asyncio, "_get_running_loop", lambda: None)()
    if asyncio is None or loop is None:
        yield context
        return

    task = asyncio.current_task(loop)
    if task is not None:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield context
    finally:
        asyncio._set_running_loop(loop)
        if task is not None:
            asyncio._enter_task(loop, task)
