"""Starts the implementations' processes and parses their output."""

from __future__ import annotations

import os
import platform
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from .case import CPU_COUNT, Case
from .implementations import Implementation
from .results import CaseResult

TIMEOUT_SECONDS = 120
Process = subprocess.Popen[str]


class RunError(Exception):
    """An implementation crashed, timed out or failed its checksum."""


def build_command(case: Case, implementation: Implementation) -> list[str]:
    taskset = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] if case.is_pinned else []
    settings = [f"{key}={value}" for key, value in case.settings.items()]
    return [*taskset, *implementation.build_command(case.workload, *settings)]


def start_process(arguments: list[str]) -> Process:
    pipe = subprocess.PIPE
    return subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


@contextmanager
def kill_on_timeout(process: Process) -> Iterator[None]:
    watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
    watchdog.start()
    try:
        yield
    finally:
        watchdog.cancel()


def wait_for_output(process: Process) -> str:
    with kill_on_timeout(process):
        output, errors = process.communicate()
    if process.returncode == -signal.SIGKILL:
        raise RunError(f"killed: out of memory, or timeout of {TIMEOUT_SECONDS} s")
    if process.returncode != 0:
        raise RunError(f"exit status {process.returncode}: {errors.strip()}")
    return output


def run_resident_rounds(arguments: list[str], count: int) -> Iterator[str]:
    """The process ends each round with an empty line, and starts the next when it gets one."""
    with start_process([*arguments, "resident=1"]) as process:
        assert process.stdin and process.stdout
        for remaining_count in reversed(range(count)):
            with kill_on_timeout(process):
                output = "".join(takewhile(str.strip, process.stdout))
            if not remaining_count or not output:
                wait_for_output(process)
            yield output
            with suppress(BrokenPipeError):  # the next round then reports its exit status
                os.write(process.stdin.fileno(), b"\n")


def run_rounds(case: Case, implementation: Implementation, count: int) -> Iterator[str]:
    arguments = build_command(case, implementation)
    if implementation.is_resident:
        return run_resident_rounds(arguments, count)
    return (wait_for_output(start_process(arguments)) for _ in range(count))


def parse_metrics(output: str) -> dict[str, float]:
    return {metric: float(value) for metric, value in map(str.split, output.splitlines())}


def get_background_cpu_seconds() -> float:
    """Returns a cumulative clock of the CPU time used by other processes."""
    allowed_cpus = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    lines = map(str.split, Path("/proc/stat").read_text().splitlines())
    idle_ticks = sum(int(line[4]) + int(line[5]) for line in lines if line[0] in allowed_cpus)
    return (
        CPU_COUNT * time.monotonic() - idle_ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
    )


def measure_case(case: Case, implementations: list[Implementation], round_count: int) -> CaseResult:
    """Runs the rounds in rotating order. A failing implementation's samples are discarded."""
    result = CaseResult(case.title.format(**case.settings), case.settings)
    round_count = 1 if case.is_deterministic else round_count
    outputs = {each.name: run_rounds(case, each, round_count) for each in implementations}
    start_time, background_seconds = time.monotonic(), get_background_cpu_seconds()
    for round_index in range(round_count):
        order = deque(outputs)
        order.rotate(-round_index)
        for name in order:
            try:
                result.add_sample(name, parse_metrics(next(outputs[name])))
            except RunError as error:
                result.failures.append(f"{name} on {case.name}: {error}")
                result.samples.pop(name, None)
                del outputs[name]
    result.duration_seconds = time.monotonic() - start_time
    # The kernel counts in ticks, which are too coarse for intervals under a second.
    background_seconds = get_background_cpu_seconds() - background_seconds
    result.background_load = background_seconds / max(1, result.duration_seconds)
    return result


def get_version(implementation: Implementation) -> str:
    return wait_for_output(start_process(implementation.build_command("version"))).strip()


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = models[0] if models else platform.machine()
    return f"{CPU_COUNT} cores of {processor}, Linux {platform.release().partition('-')[0]}"
