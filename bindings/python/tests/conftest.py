import faulthandler
import os
import sys
import threading
import time

import pytest
from support import TIMEOUT_SECONDS, Latch

# pytest redirects descriptor 2 while tests run.
STDERR = pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[STDERR] = os.dup(sys.__stderr__.fileno())
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnraisableExceptionWarning")
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnhandledThreadExceptionWarning")


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("skipped", ()):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        terminalreporter.write_line(f"SKIPPED {report.nodeid}: {reason}")


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    failed = len(stats.get("failed", ())) + len(stats.get("error", ()))
    print(f"{len(stats.get('passed', ()))} passed, {failed} failed")


@pytest.fixture(autouse=True)
def watchdog(request):
    """Dumps every thread's stack and exits if a test hangs, even with the GIL held."""
    limit = getattr(request.module, "WATCHDOG_SECONDS", 3 * TIMEOUT_SECONDS)
    faulthandler.dump_traceback_later(limit, exit=True, file=request.config.stash[STDERR])
    yield
    faulthandler.cancel_dump_traceback_later()


def list_threads():
    """Returns the running threads, except native ones, which the threading module never removes."""
    return [it for it in threading.enumerate() if not isinstance(it, threading._DummyThread)]


@pytest.fixture(autouse=True)
def leak_check(watchdog):
    """Fails a test that leaves a thread or task behind, which could affect a later test.

    The threads exit first, so the result does not depend on their timing.
    """
    earlier_threads = set(list_threads())
    yield
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while threads := set(list_threads()) - earlier_threads:
        assert time.monotonic() < deadline, f"the test left threads running: {threads}"
        time.sleep(0.001)
    if (module := sys.modules.get("bobbin._future")) is not None:
        futures = module.get_pending_futures()
        for future in futures:
            future.cancel()
        assert not futures, "the test left tasks unfinished"


@pytest.fixture
def create_pool(leak_check):
    """Returns a factory of executors that are shut down after the test."""
    import bobbin

    pools = []

    def create(*args, **kwargs):
        pools.append(bobbin.ThreadPoolExecutor(*args, **kwargs))
        return pools[-1]

    yield create
    for pool in pools:
        pool.shutdown_now()
        pool.await_termination()


@pytest.fixture
def latch(create_pool):
    """Returns a latch that opens before the executors shut down, so a failed test cannot hang."""
    latch = Latch()
    yield latch
    latch.open()
