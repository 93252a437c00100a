"""The executor under gevent's monkey patching, each case in a subprocess."""

import http.client
import socket
import subprocess
import sys
import textwrap

import pytest
from support import IS_FREE_THREADED, TIMEOUT_SECONDS, get_script_output, requires_fork

pytestmark = pytest.mark.skipif(IS_FREE_THREADED, reason="gevent needs the GIL")

PATCH = "from gevent import monkey; monkey.patch_all()\n"
IMPORTS = "import concurrent.futures, gevent, math, socket, threading, time, bobbin\n"


def run_patched(source, prelude=PATCH + IMPORTS):
    return get_script_output(prelude + textwrap.dedent(source))


@pytest.mark.parametrize("prelude", [PATCH + IMPORTS, IMPORTS + PATCH], ids=["before", "after"])
def test_tasks_share_sockets_and_locks_with_greenlets_as_on_standard_executor(prelude):
    source = """
        def echo():
            local.value = right.recv(1)
            gevent.sleep(0.001)
            right.sendall(local.value.upper())
            return gevent.get_hub() is hub

        for module in (concurrent.futures, bobbin):
            (left, right), hub, local = socket.socketpair(), gevent.get_hub(), threading.local()
            with module.ThreadPoolExecutor(50) as pool:
                future = pool.submit(echo)
                gevent.spawn(left.sendall, b"a")
                print(left.recv(1).decode(), future.result())
                barrier = threading.Barrier(50)
                futures = [pool.submit(barrier.wait) for _ in range(50)]
                print(sum(future.result() for future in module.as_completed(futures)))
                print(type(pool.submit(divmod, 1, 0).exception()).__name__)
    """
    assert run_patched(source, prelude) == ["A", "True", "1225", "ZeroDivisionError"] * 2


def test_blocking_calls_yield_to_other_greenlets_and_obey_timeout():
    source = """
        pool = bobbin.ThreadPoolExecutor(1, queue_capacity=0, rejection="block")
        event = threading.Event()
        future = pool.submit(event.wait)
        for wait in (future.result, pool.wait_idle, lambda: pool.submit(int), pool.shutdown):
            with gevent.Timeout(0.01, False):
                wait()
                print("returned")
        gevent.spawn(event.set)
        print(pool.await_termination(), pool.stats().submitted, len(bobbin._future.pending_futures))
    """
    assert run_patched(source) == ["True", "1", "0"]


def test_timed_and_unordered_waits_return_when_task_finishes():
    source = """
        pool = bobbin.ThreadPoolExecutor(2)
        print(pool.submit(time.sleep, 0.001).result(3600))
        print(*pool.map_unordered(time.sleep, [0.001, 0.002]))
    """
    assert run_patched(source) == ["None"] * 3


def test_timers_interrupts_recursion_and_monitoring_work():
    source = """
        def fibonacci(n):
            return n if n < 2 else sum(pool.map(fibonacci, [n - 1, n - 2]))

        pool = bobbin.ThreadPoolExecutor(1, initializer=print, initargs=["initialized"])
        print(pool.with_options(delay=0.05).submit(abs, -1).result())
        print(pool.submit(fibonacci, 8).result())
        sleeper = pool.submit(bobbin.sleep, math.inf)
        print(type(pool.with_options(deadline=0.01).submit(int).exception()).__name__)
        while not sleeper.running():
            gevent.sleep(0.001)
        (worker,) = pool.workers()
        print(worker.fn.__name__, "sleep" in [frame.name for frame in worker.stack])
        sleeper.cancel(interrupt=True)
        print(type(sleeper.exception()).__name__)
        print(type(pool.submit(pool.wait_idle).exception()).__name__)
        try:
            pool.reconfigure(core_workers=2)
        except ValueError as error:
            print(str(error).split()[0])
    """
    expected = "initialized 1 21 ExpiredError sleep True Interrupted DeadlockError core_workers"
    assert run_patched(source) == expected.split()


@requires_fork
def test_collection_fork_and_exit_run_queued_tasks():
    source = """
        import os, sys
        pool = bobbin.ThreadPoolExecutor(1)
        print(bobbin.ThreadPoolExecutor(1).submit(abs, -1).result(), flush=True)
        pool.submit(int).result()
        if (child := os.fork()) == 0:
            print(pool.submit(abs, -2).result())
            sys.exit()
        os.waitpid(child, 0)
        pool.submit(lambda: time.sleep(0.01) or print(3))
    """
    assert run_patched(source) == ["1", "2", "3"]


APPLICATION = """
import time, bobbin

pool = bobbin.ThreadPoolExecutor(4)

def application(environ, start_response):
    start_response("200 OK", [])
    return [b"%d" % sum(pool.map(lambda n: time.sleep(0.001) or n, range(10)))]
"""


@requires_fork
@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["import in worker", "preload"])
def test_gunicorn_gevent_worker_serves_concurrent_requests_and_exits(tmp_path, options):
    (tmp_path / "service.py").write_text(APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "-k", "gevent", *options, "service"]
        command += ["--bind", f"fd://{listener.fileno()}"]
        server = subprocess.Popen(
            command, cwd=tmp_path, pass_fds=[listener.fileno()], stderr=subprocess.PIPE, text=True
        )
        address = listener.getsockname()
    try:
        clients = [http.client.HTTPConnection(*address, timeout=TIMEOUT_SECONDS) for _ in range(8)]
        for client in clients:
            client.request("GET", "/", headers={"Connection": "close"})
        assert [client.getresponse().read() for client in clients] == [b"45"] * 8
    finally:
        server.terminate()
        log = server.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert server.returncode == 0
    assert "Traceback" not in log and "SIGKILL" not in log


def test_dependencies_and_strands_run_in_order():
    source = """
        pool, trigger = bobbin.ThreadPoolExecutor(2), concurrent.futures.Future()
        first = pool.with_options(dependencies=[trigger]).submit(print, "first")
        serial = pool.with_options(strand=pool.create_strand(), dependencies=[first])
        futures = [serial.submit(lambda n: time.sleep(0.001) or print(n), n) for n in range(3)]
        gevent.spawn_later(0.01, trigger.set_result, None)
        bobbin.wait(futures)
    """
    assert run_patched(source) == ["first", "0", "1", "2"]
