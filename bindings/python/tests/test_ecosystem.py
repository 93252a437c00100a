"""Third-party libraries that accept an executor, and the examples."""

import asyncio
import io
import threading

import dask
import pytest
import tqdm
from support import ROOT, get_script_output, requires_compiler, run_script

import bobbin


def get_thread_name(*_):
    return threading.current_thread().name


def test_asyncio_default_executor_runs_tasks_and_shuts_down(create_pool, latch):
    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(pool)
        assert await asyncio.to_thread(get_thread_name) == "loop_0"
        with pytest.raises(ZeroDivisionError):
            await loop.run_in_executor(pool.with_options(priority="high"), divmod, 1, 0)
        latch.block_workers(pool)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(int), 0.001)
        latch.open()

    pool = create_pool(1, "loop")
    asyncio.run(main())
    assert pool.stats().state == "terminated"


@pytest.mark.parametrize("key", ["pool", "scheduler"])
def test_dask_runs_tasks_on_pool_workers(create_pool, key):
    names = dask.delayed(set)([dask.delayed(get_thread_name)(n) for n in range(50)])
    with dask.config.set({key: create_pool(2, "dask")}):
        assert names.compute() in ({"dask_0"}, {"dask_1"}, {"dask_0", "dask_1"})


def test_tqdm_counts_every_result(create_pool, monkeypatch):
    monkeypatch.setattr(tqdm.tqdm, "monitor_interval", 0)  # Its monitor thread never exits.
    pool, output = create_pool(2), io.StringIO()
    assert sum(tqdm.tqdm(pool.map(abs, range(40)), total=40, file=output)) == 780
    futures = [pool.submit(int) for _ in range(30)]
    assert set(tqdm.tqdm(bobbin.as_completed(futures), total=30, file=output)) == set(futures)
    assert sum(tqdm.tqdm(pool.map_unordered(abs, range(20)), total=20, file=output)) == 190
    assert "20/20" in output.getvalue()
    assert "40/40" in output.getvalue()
    assert "30/30" in output.getvalue()


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ("pipeline", "500 pages written in order"),
        ("progress_bar", "200/200"),
        pytest.param("build_runner", "built 6, failed 0, skipped 0", marks=requires_compiler),
        ("asyncio_offload", "shrank to 1"),
        pytest.param("native_cores", "9592 primes below 100000", marks=requires_compiler),
    ],
)
def test_example_prints_expected_output(example, words):
    source = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"
    assert words in " ".join(get_script_output(source, str(ROOT / f"examples/python/{example}.py")))


@requires_compiler
def test_build_runner_skips_only_dependents_of_failed_target():
    source = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    result = run_script(source, str(ROOT / "examples/python/build_runner.py"), "--break", "area.c")
    assert result.returncode == 1
    assert result.stdout.splitlines()[-1] == "built 2, failed 1, skipped 3"
