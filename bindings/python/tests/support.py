"""Helpers shared by the tests."""

import subprocess
import sys
import sysconfig
import textwrap
import threading
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
TIMEOUT_SECONDS = 120  # Only a failing test waits this long.
IS_WINDOWS = sys.platform == "win32"
KERNELS_PATH = str(
    ROOT / "build/x86_64-pc-windows-gnu/python/kernels.dll"
    if IS_WINDOWS
    else ROOT / "build/python/kernels.so"
)

requires_fork = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no fork")
requires_compiler = pytest.mark.skipif(IS_WINDOWS, reason="wine cannot run the host's compiler")


class Latch:
    """A task that signals its start, then blocks until the latch is opened."""

    def __init__(self):
        self._entered = threading.Semaphore(0)
        self._open = threading.Event()

    def __call__(self):
        self._entered.release()
        self._open.wait()

    def open(self):
        self._open.set()

    def wait_for_entries(self, count=1):
        for _ in range(count):
            assert self._entered.acquire(timeout=TIMEOUT_SECONDS)

    def block_workers(self, pool, count=1):
        """Blocks `count` workers on the latch and returns the futures of their tasks."""
        futures = [pool.submit(self) for _ in range(count)]
        self.wait_for_entries(count)
        return futures


def wait_until(condition):
    end = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < end, "timed out waiting for the condition"
        time.sleep(0.001)


def run_script(source, *args):
    """Runs `source` in a subprocess, for tests that change process-wide state."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(source)]
    return subprocess.run(
        [*command, *args], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )


def get_script_output(source, *args):
    """Returns the words that `source` prints. Asserts exit status 0 and an empty stderr."""
    result = run_script(source, *args)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()
