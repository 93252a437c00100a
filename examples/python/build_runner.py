"""Builds a small C project, running each step as soon as its prerequisites have been built.

It requires a C compiler and ar. No worker waits for another step, and a failed step cancels only
the steps that depend on it.
"""

from __future__ import annotations

import argparse
import graphlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import bobbin


class Rule(NamedTuple):
    prerequisites: list[str]
    command: str


SOURCES = {
    "area.c": "int get_area(int side) { return side * side; }",
    "volume.c": "int get_area(int); int get_volume(int side) { return side * get_area(side); }",
    "main.c": "int get_volume(int); int main(void) { return get_volume(3) != 27; }",
}
RULES = {
    "check": Rule(["app"], "./app"),
    "app": Rule(["main.o", "libshapes.a"], "cc main.o libshapes.a -o app"),
    "libshapes.a": Rule(["area.o", "volume.o"], "ar rcs libshapes.a area.o volume.o"),
    "main.o": Rule([], "cc -c main.c"),
    "area.o": Rule([], "cc -c area.c"),
    "volume.o": Rule([], "cc -c volume.c"),
}


def run_command(command: str, directory: str) -> None:
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)


def submit_rules(pool: bobbin.ThreadPoolExecutor, directory: str) -> dict[str, bobbin.Future[None]]:
    """Submits every rule after its prerequisites, and returns each target's future."""
    graph = {target: rule.prerequisites for target, rule in RULES.items()}
    futures: dict[str, bobbin.Future[None]] = {}
    for target in graphlib.TopologicalSorter(graph).static_order():
        dependencies = [futures[prerequisite] for prerequisite in graph[target]]
        submitter = pool.with_options(dependencies=dependencies, label=target)
        futures[target] = submitter.submit(run_command, RULES[target].command, directory)
    return futures


def get_status(future: bobbin.Future[None]) -> str:
    if future.cancelled():
        return "skipped"
    return "built" if future.exception() is None else "failed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--break", dest="broken", choices=SOURCES, help="add a compile error")
    parser.add_argument("--jobs", type=int, help="the maximum number of concurrent steps")
    parser.add_argument("--trace", metavar="FILE", help="write a timeline that Perfetto opens")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name, text in SOURCES.items():
            Path(directory, name).write_text("#error" if name == arguments.broken else text)
        with bobbin.ThreadPoolExecutor(arguments.jobs) as pool:
            if arguments.trace:
                pool.start_trace()
            futures = submit_rules(pool, directory)
    if arguments.trace:
        pool.write_trace(arguments.trace)
    statuses = {target: get_status(future) for target, future in futures.items()}
    for target, status in statuses.items():
        print(f"{status:8}{target}")
    values = list(statuses.values())
    print(", ".join(f"{name} {values.count(name)}" for name in ("built", "failed", "skipped")))
    return int("failed" in values)


if __name__ == "__main__":
    sys.exit(main())
