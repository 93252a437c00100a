"""Exit, fork and memory, each tested in a subprocess."""

import sys

import pytest
from support import get_script_output, requires_fork, run_script

import bobbin


def test_exit_runs_queued_tasks_and_cancels_scheduled_tasks():
    source = """
        import atexit, threading, bobbin
        pool, paused = bobbin.ThreadPoolExecutor(2), bobbin.ThreadPoolExecutor(1)
        paused.pause()
        ran = []
        for _ in range(10):
            pool.submit(lambda: ran.append(bobbin.sleep(0.001)))
            paused.submit(ran.append, None)
        later = pool.with_options(delay=3600).submit(ran.append, None)
        pool.with_options(period=0.001).submit(int)

        @atexit.register
        def report():
            print(len(ran), later.cancelled(), threading.active_count())
            try:
                bobbin.ThreadPoolExecutor().submit(int)
            except RuntimeError as error:
                print(str(error).endswith("after interpreter shutdown"))
    """
    assert get_script_output(source) == ["20", "True", "1", "True"]


@pytest.mark.parametrize("keep_alive", [0, 1])
@pytest.mark.parametrize("ending", ["pass", "del pool", "sys.exit()"])
def test_exit_waits_for_running_and_queued_tasks(ending, keep_alive):
    source = f"""
        import os, sys, threading, bobbin
        pool = bobbin.ThreadPoolExecutor(3, keep_alive={keep_alive})
        is_exiting = threading.Event()
        threading._register_atexit(is_exiting.set)
        for _ in range(10):
            pool.submit(lambda: is_exiting.wait() and os.write(1, b"x"))
        {ending}
    """
    assert get_script_output(source) == ["x" * 10]


@requires_fork
def test_exit_runs_pending_tasks_in_200_processes():
    # Each forked child exits as a script does, at a tenth of the cost of a new interpreter.
    source = """
        import gc, os, sys, time, bobbin
        gc.freeze()
        reader, writer = os.pipe()
        for number in range(200):
            if number >= 2:
                assert os.wait()[1] == 0
            if os.fork() == 0:
                pool = bobbin.ThreadPoolExecutor(3, keep_alive=number % 2)
                pool.submit(time.sleep, 0.001)
                for _ in range(10):
                    pool.submit(os.write, writer, b"x")
                if number % 3:
                    del pool
                sys.exit()
        print(os.wait()[1], os.wait()[1], len(os.read(reader, 4096)))
    """
    assert get_script_output(source) == ["0", "0", "2000"]


def test_exit_by_uncaught_exception_runs_queued_tasks():
    result = run_script("import bobbin; bobbin.ThreadPoolExecutor().submit(print, 'ran'); 1 / 0")
    assert (result.returncode, result.stdout) == (1, "ran\n")


@requires_fork
def test_forked_child_gets_new_pool_without_parent_tasks():
    source = """
        import os, sys, threading, bobbin
        pool, closed = bobbin.ThreadPoolExecutor(1), bobbin.ThreadPoolExecutor(1)
        closed.shutdown()
        latch = threading.Event()
        pool.submit(latch.wait)
        queued = pool.submit(print, "once", flush=True)
        queued.add_done_callback(lambda _: print("callback", flush=True))
        if os.fork() == 0:
            assert isinstance(queued.exception(), bobbin.Error)
            assert pool.submit(os.getpid).result() == os.getpid()
            assert pool.stats().submitted == 1
            assert closed.await_termination()
            sys.exit()
        print(os.wait()[1], flush=True)
        latch.set()
    """
    assert get_script_output(source) == ["0", "once", "callback"]


@requires_fork
def test_fork_under_load_leaves_child_pool_usable():
    source = """
        import os, threading, bobbin
        pool, stop = bobbin.ThreadPoolExecutor(3), threading.Event()

        def load():
            while not stop.wait(0.0005):
                assert sum(pool.map(abs, range(20))) == 190

        def fork():
            if (child := os.fork()) == 0:
                os._exit(sum(pool.map(abs, range(5))) - 10)
            return os.waitpid(child, 0)[1]

        loader = pool.submit(load)
        print({status for _ in range(20) for status in (fork(), pool.submit(fork).result())})
        stop.set()
        loader.result()
    """
    assert get_script_output(source) == ["{0}"]


@pytest.mark.parametrize(
    "method", [*(pytest.param(it, marks=requires_fork) for it in ("fork", "forkserver")), "spawn"]
)
def test_multiprocessing_child_runs_queued_tasks_at_exit(method, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing, sys, bobbin\n"
        "pool = bobbin.ThreadPoolExecutor(2)\n"
        "def child():\n"
        "    pool.submit(lambda: (bobbin.sleep(0.01), print('drained', flush=True)))\n"
        "if __name__ == '__main__':\n"
        "    process = multiprocessing.get_context(sys.argv[1]).Process(target=child)\n"
        "    pool.submit(process.start).result()\n"
        "    process.join()\n"
        "    print(process.exitcode)\n"
    )
    source = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    assert get_script_output(source, str(script), method) == ["drained", "0"]


MEMORY = """
        import collections, contextlib, ctypes, sys, bobbin

        def get_resident_kib():
            if sys.platform == "win32":
                counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
                get_counters = ctypes.windll.kernel32.K32GetProcessMemoryInfo
                assert get_counters(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
                assert (working_set_size := counters[2])
                return working_set_size // 1024
            with open("/proc/self/statm") as statm:
                return int(statm.read().split()[1]) * 4

        def measure_growth_kib(work, count):
            work(count // 50)
            before = get_resident_kib()
            work(count)
            return get_resident_kib() - before
"""


def test_one_million_tasks_use_constant_memory():
    source = """
        def stream(count):
            collections.deque(pool.map(abs, range(count), buffersize=1000), maxlen=0)

        pool = bobbin.ThreadPoolExecutor(2)
        print(measure_growth_kib(stream, 1_000_000))
    """
    assert (
        int(*get_script_output(MEMORY + source)) < 4096
    )  # A leak of five bytes per task would fail.


def test_registry_shrinks_after_backlog_drains(create_pool, latch):
    pool = create_pool(1)
    latch.block_workers(pool)
    for _ in range(10_000):
        pool.submit(int)
    assert sys.getsizeof(bobbin._future.pending_futures) > 200_000
    latch.open()
    pool.wait_idle()
    assert sys.getsizeof(bobbin._future.pending_futures) < 1000


def test_rejections_cancellations_and_executors_leak_no_memory():
    source = """
        def reject(count):
            for _ in range(count):
                with contextlib.suppress(RuntimeError):
                    closed.submit(int)
                paused.submit(int).cancel()

        def create_executors(count):
            for _ in range(count):
                with bobbin.ThreadPoolExecutor(1) as pool:
                    pool.submit(int)

        closed, paused = bobbin.ThreadPoolExecutor(1), bobbin.ThreadPoolExecutor(1)
        closed.shutdown()
        paused.pause()
        print(measure_growth_kib(reject, 30_000), measure_growth_kib(create_executors, 1000))
    """
    assert max(map(int, get_script_output(MEMORY + source))) < 1024


def test_finalizer_can_cancel_futures_in_its_own_garbage_cycle():
    source = """
        import gc, bobbin

        class Job:
            def __del__(self):
                print(any([future.cancel(interrupt=True) for future in self.futures]))

        gc.disable()
        with bobbin.ThreadPoolExecutor(1) as pool:
            pool.prestart()
            pool.pause()
            futures = [pool.submit(int) for _ in range(20_000)]
            pool.resume()
        job = Job()
        job.futures, job.cycle = futures, job
        del job, futures, pool
        gc.collect()
    """
    assert get_script_output(source) == ["False"]
