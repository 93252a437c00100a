"""Counts primes with a C function on every core, without the GIL.

Usage: python native_cores.py [LIMIT]. It requires a C compiler; a numba cfunc also works.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bobbin


def load_kernel() -> object:
    source = Path(__file__).with_name("primes.c")
    with tempfile.TemporaryDirectory() as directory:
        library = f"{directory}/primes.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library).mark_primes


def main() -> None:
    limit = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    mark_primes = load_kernel()
    for worker_count in sorted({1, len(os.sched_getaffinity(0))}):
        flags = bytearray(limit)
        with bobbin.ThreadPoolExecutor(worker_count) as pool:
            start = time.perf_counter()
            pool.parallel_for(mark_primes, 0, limit, flags)
            elapsed = time.perf_counter() - start
        timing = f"{elapsed * 1e3:.1f} ms on {worker_count} worker(s)"
        print(f"{flags.count(1)} primes below {limit}: {timing}")


if __name__ == "__main__":
    main()
