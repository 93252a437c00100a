"""Strands, which order tasks and limit their concurrency."""

from __future__ import annotations

from . import _library as lib
from ._arguments import parse_integer
from ._errors import check_status


class Strand:
    """Starts its tasks in submit order, at most `max_concurrency` at a time.

    Create one with `create_strand`, and pass it to `with_options(strand=...)`.
    """

    __slots__ = ("__weakref__", "_handle", "_max_concurrency", "_pool_handle")

    def __init__(self, pool_handle: lib.PoolHandle, max_concurrency: int) -> None:
        self._max_concurrency = parse_integer("max_concurrency", max_concurrency, 1, 2**31 - 1)
        self._pool_handle, self._handle = pool_handle, lib.StrandHandle()
        check_status(lib.strand_new(pool_handle, max_concurrency, lib.UNBOUNDED, self._handle))

    @property
    def max_concurrency(self) -> int:
        return self._max_concurrency

    def __repr__(self) -> str:
        return f"Strand(max_concurrency={self._max_concurrency})"
