"""Times bobbin and a baseline on each workload, and prints nanoseconds per task as JSON.

The machine's speed drifts by more than some of the measured differences, so the two alternate.
"""

from __future__ import annotations

import argparse
import concurrent.futures
import gc
import json
import random
import statistics
import time
from multiprocessing.pool import ThreadPool
from typing import Any, Callable, NamedTuple

import patterns
from patterns import Pattern, burn_cpu, create_bulk_submit, create_map, increment, submit_bulk

import bobbin

MAX_BASELINE_BATCH = 2000  # The standard executor would take too long on the large native batch.


class Case(NamedTuple):
    name: str
    task_count: int
    runs_per_sample: int
    sample_count: int  # Per process.
    run: Pattern
    min_ratio: float | None = None  # The target, as a multiple of the baseline's speed.
    max_ns: float | None = None  # The target, as a time per task.
    settings: dict[str, Any] | None = None  # For bobbin's executor.
    worker_count: int = 4
    is_traced: bool = False
    create_baseline: Callable[[int], Any] = concurrent.futures.ThreadPoolExecutor


def create_feature_cases(
    name: str, run: Pattern, min_ratio: float | None = None, **settings: Any
) -> list[Case]:
    """Returns a small and a large case. The baseline runs without any feature that it lacks."""
    case = Case(name, 100, 3, 2, run, min_ratio, settings=settings)
    return [case, case._replace(task_count=2500, runs_per_sample=1, sample_count=1)]


def create_unordered_case(
    name: str, task_count: int, task: Callable[[int], int], min_ratio: float | None = None
) -> Case:
    """Returns a case whose baseline is ThreadPool.imap_unordered, which has no memory bound."""
    name, run = f"map_unordered vs imap_unordered, {name}", patterns.create_unordered_map(task)
    return Case(name, task_count, 1, 1, run, min_ratio, create_baseline=ThreadPool)


CASES = [
    Case("bulk submit", 100, 9, 4, submit_bulk, min_ratio=3),
    Case("bulk submit", 20_000, 1, 1, submit_bulk, min_ratio=3),
    Case("map", 100, 9, 4, create_map(increment), min_ratio=3),
    Case("map", 20_000, 1, 1, create_map(increment), min_ratio=3),
    create_unordered_case("small items", 2500, increment),
    create_unordered_case("1% slow items", 400, patterns.sleep_unevenly, min_ratio=1),
    Case("round trips", 10, 9, 6, patterns.run_round_trips, min_ratio=1),
    Case("round trips", 1000, 1, 1, patterns.run_round_trips, min_ratio=1),
    Case("CPU-bound tasks", 10, 5, 6, create_map(burn_cpu), min_ratio=1),
    Case("CPU-bound tasks", 500, 1, 1, create_map(burn_cpu), min_ratio=1),
    Case("CPU-bound tasks vs 1 worker", 500, 1, 1, create_map(burn_cpu))._replace(
        create_baseline=lambda _worker_count: concurrent.futures.ThreadPoolExecutor(1)
    ),
    Case("1 ms sleeps", 8, 3, 3, create_map(patterns.sleep_1ms), min_ratio=1),
    Case("1 ms sleeps", 200, 1, 1, create_map(patterns.sleep_1ms), min_ratio=1),
    Case("native batch", 2000, 3, 1, patterns.run_native_batch, max_ns=100),
    Case("native batch", 1_000_000, 1, 1, patterns.run_native_batch, max_ns=100),
    *create_feature_cases("as_completed", patterns.iterate_as_completed, 1),
    *create_feature_cases("done callbacks", patterns.collect_by_callbacks, 1),
    *create_feature_cases("asyncio", patterns.gather_in_asyncio, 1),
    *create_feature_cases("queue and cancel", patterns.submit_and_cancel, 1),
    *create_feature_cases("native calls", patterns.submit_native_calls, 1),
    *create_feature_cases("map, buffersize 16", patterns.map_with_buffer),
    *create_feature_cases("high priority", create_bulk_submit(priority="high")),
    *create_feature_cases("deadlines", create_bulk_submit(deadline=3600)),
    *create_feature_cases("delays of 0.1 ms", create_bulk_submit(delay=0.0001)),
    *create_feature_cases("queue of 64", submit_bulk, queue_capacity=64, rejection="block"),
    *create_feature_cases(
        "hooks", submit_bulk, before_task=lambda fn: None, after_task=lambda fn, exception: None
    ),
    *create_feature_cases("latency measured", submit_bulk, measure_latency=True),
    *(case._replace(is_traced=True) for case in create_feature_cases("tracing", submit_bulk)),
    *create_feature_cases("one strand", patterns.submit_to_strand),
    *create_feature_cases("a chain of dependencies", patterns.submit_chain),
]


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--only", default="", help="run only workloads whose name contains this")
    parser.add_argument("--times", type=float, default=1, help="multiply each task count by this")
    parser.add_argument("--seed", type=int, help="randomize each task count and worker count")
    return parser


def select_cases(options: argparse.Namespace) -> list[Case]:
    generator = random.Random(options.seed)

    def randomize(count: float) -> int:
        factor = 1 if options.seed is None else 2 ** generator.uniform(-1, 1.5)
        return max(1, round(count * factor))

    return [
        case._replace(
            task_count=randomize(case.task_count * options.times),
            worker_count=randomize(case.worker_count),
        )
        for case in CASES
        if options.only in case.name
    ]


def measure_sample(pool: Any, case: Case) -> float:
    """Returns the median time per task, in nanoseconds, and verifies each run's checksum."""
    count = case.task_count
    if case.run is patterns.run_native_batch and not patterns.is_bobbin(pool):
        count = min(count, MAX_BASELINE_BATCH)
    times = []
    for _ in range(case.runs_per_sample):
        start = time.perf_counter_ns()
        checksum = case.run(pool, count)
        times.append((time.perf_counter_ns() - start) / count)
        if checksum not in (None, count * (count + 1) // 2):
            raise SystemExit(f"{type(pool)} returned the wrong checksum for {case.name}")
    return statistics.median(times)


def measure_case(case: Case, is_bobbin_first: bool) -> list[tuple[float, float]]:
    """Returns pairs of bobbin's time and the baseline's, alternating which runs first."""
    executor = bobbin.ThreadPoolExecutor(case.worker_count, **case.settings or {})
    baseline = case.create_baseline(case.worker_count)
    order = [executor, baseline] if is_bobbin_first else [baseline, executor]
    samples = []
    with executor, baseline:
        for pool in order:
            list(pool.map(patterns.sleep_1ms, range(2 * case.worker_count)))  # Starts the threads.
        if case.is_traced:
            executor.start_trace()
        gc.collect()
        for _ in range(case.sample_count):
            times = {pool: measure_sample(pool, case) for pool in order}
            samples.append((times[executor], times[baseline]))
            order.reverse()
    return samples


def main() -> None:
    parser = create_parser()
    parser.add_argument("first", choices=["bobbin", "baseline"])
    options = parser.parse_args()
    is_bobbin_first = options.first == "bobbin"
    print(json.dumps([measure_case(case, is_bobbin_first) for case in select_cases(options)]))


if __name__ == "__main__":
    main()
