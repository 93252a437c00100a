"""Compares bobbin with the standard library, and prints a Markdown table of medians.

Each round is a new process, in which the two implementations alternate on every workload.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections.abc import Iterator

import workloads

TOLERANCE = 0.15  # A ratio that misses its target by more is printed in bold.
PRINT_VERSION = "import platform, sys; print(platform.python_version() + sys.abiflags)"

# Nanoseconds per task: bobbin's and the baseline's.
Samples = list[tuple[float, float]]


def get_output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def collect_samples(python: str, options: argparse.Namespace) -> list[Samples]:
    """Returns the samples of each selected case, from all rounds."""
    samples_by_case: list[Samples] = [[] for _ in workloads.select_cases(options)]
    command = [python, workloads.__file__, f"--only={options.only}", f"--times={options.times}"]
    command += [] if options.seed is None else [f"--seed={options.seed}"]
    for round_index in range(options.rounds):
        first = "baseline" if round_index % 2 else "bobbin"
        for samples, new_samples in zip(samples_by_case, json.loads(get_output(*command, first))):
            samples += new_samples
    return samples_by_case


def format_cell(cases: list[workloads.Case], samples_by_case: list[Samples]) -> str:
    """Returns bobbin's time at the last size, and its ratio to the baseline at each size."""
    ratios = []
    for case, samples in zip(cases, samples_by_case):
        bobbin_ns, baseline_ns = map(statistics.median, zip(*samples))
        ratio = baseline_ns / bobbin_ns
        is_missed = bobbin_ns > (case.max_ns or math.inf) or ratio * (1 + TOLERANCE) < (
            case.min_ratio or 0
        )
        text = f"{ratio:.{0 if ratio >= 10 else 2}f}x"
        ratios.append(f"**{text}**" if is_missed else text)
    return f"{', '.join(ratios)} ({bobbin_ns:,.0f} ns)"


def format_target(case: workloads.Case) -> str:
    if case.max_ns is not None:
        return f"{case.max_ns:g} ns"
    return "" if case.min_ratio is None else f"{case.min_ratio:g}x"


def generate_rows(options: argparse.Namespace) -> Iterator[list[str]]:
    """Yields a row for each workload, with a column for each interpreter."""
    versions = [get_output(python, "-c", PRINT_VERSION) for python in options.pythons]
    yield ["Workload", "Tasks", "Target", *(f"Python {version}" for version in versions)]
    yield ["---"] * (3 + len(versions))
    cases = workloads.select_cases(options)
    samples_by_python = [collect_samples(python, options) for python in options.pythons]
    for name in dict.fromkeys(case.name for case in cases):
        indices = [index for index, case in enumerate(cases) if case.name == name]
        sizes = [cases[index] for index in indices]
        task_counts = "; ".join(f"{case.task_count:,}" for case in sizes)
        cells = [format_cell(sizes, [each[i] for i in indices]) for each in samples_by_python]
        yield [name, task_counts, format_target(sizes[0]), *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[workloads.create_parser()])
    parser.add_argument("--rounds", type=int, default=15, help="processes per interpreter")
    parser.add_argument("pythons", nargs="*", default=[sys.executable], help="interpreters")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {options.rounds}")
    for row in generate_rows(options):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
