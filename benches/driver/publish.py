"""Writes the range of several full runs into the tables of a page."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from .cases import CASES
from .implementations import BOBBIN, TITLES, get_title
from .report import Table, build_rows, format_number, format_totals, generate_warnings
from .results import Results
from .targets import AnyTarget, Comparison

# The cases of each table, each compared by its first target. `make bench` prints all the others.
SUMMARY_CASES = [
    "throughput-2", "producers-2", "bounded-2", "round-trip", "futures", "group", "completions",
    "work-10us", "latency-100k", "burst-100", "join-fibonacci", "loop-even-100k",
    "graph-chain-large", "strands-1-large", "pipeline-large", "cancels",
]  # fmt: skip
DETAIL_CASES = [
    "throughput-1", "throughput-16", "oversubscribed", "hand-off", "caller-runs", "priorities",
    "copy-64", "hooks", "work-1us", "uneven-100us", "blocking", "round-trip-pinned", "latency-1k",
    "latency-10k", "latency-500k", "latency-few-100k", "latency-background-10k", "low-rate",
    "burst-10", "burst-10000", "delays", "timers", "loop-even-1k", "loop-uneven-100k",
    "reduce-100k", "join-fibonacci-closures", "join-quicksort-large", "join-queens-large", "tree",
    "graph-wavefront-large", "graph-random-large", "strands-1000-large", "then-large", "lifecycle",
]  # fmt: skip
UNVERSIONED = (*BOBBIN, "taskflow-async", "mutex-pool", "ring", "claiming-ring", "pthread")
METRIC_SUFFIXES = {"p99_ns": " (p99)", "wake_ns": " (wake-up)", "overhead_ns": " (overhead)"}

Runs = Sequence[Results]


def format_duration(duration_ns: float) -> str:
    for unit, unit_ns in (("ms", 1e6), ("µs", 1e3)):
        if duration_ns >= unit_ns:
            return f"{format_number(duration_ns / unit_ns)} {unit}"
    return f"{format_number(duration_ns)} ns"


def format_ratio_range(ratios: Iterable[float]) -> str:
    ordered = sorted(ratios)
    bounds = (f"{ratio:#.2g}".rstrip(".") for ratio in (ordered[0], ordered[-1]))
    return " to ".join(f"{bound}x" for bound in dict.fromkeys(bounds))


def get_median(runs: Runs, case: str, implementation: str, metric: str = "ns") -> float:
    medians = [run.get_median(case, implementation, metric) for run in runs]
    if None in medians:
        raise ValueError(f"a run has no {metric} of {implementation} for {case}")
    return statistics.median(median for median in medians if median is not None)


def compare_with_peers(run: Results, case: str) -> Comparison:
    target = CASES[case].targets[0]
    peer_target = target.alternatives[-1] if isinstance(target, AnyTarget) else target
    comparison = peer_target.evaluate(run, case)
    if comparison is None:
        raise ValueError(f"a run has no comparison for {case}; each must be a full run")
    return comparison


def build_comparison_row(runs: Runs, case: str) -> tuple[float, list[str]]:
    """Returns the median ratio of `case`, and its cells."""
    comparisons = [compare_with_peers(run, case) for run in runs]
    first = comparisons[0]
    title = runs[0].cases[case].title + METRIC_SUFFIXES.get(first.metric, "")
    if first.subject != "bobbin-c":
        title += f", from {get_title(first.subject).removeprefix('bobbin ')}"
    peers = ", ".join(dict.fromkeys(each.baseline for each in comparisons))
    ratios = [each.ratio for each in comparisons]
    return statistics.median(ratios), [
        title,
        format_duration(statistics.median(each.actual for each in comparisons)),
        f"{format_duration(statistics.median(each.reference for each in comparisons))} ({peers})",
        format_ratio_range(ratios),
    ]


def build_comparison_table(runs: Runs, cases: list[str], *, is_sorted: bool) -> Table:
    rows = [build_comparison_row(runs, case) for case in cases]
    if is_sorted:
        rows.sort(reverse=True)
    return [["Workload", "bobbin", "Best peer", "Speed-up"], *(cells for _, cells in rows)]


def build_interface_table(runs: Runs) -> Table:
    table = [["Workload", *map(get_title, BOBBIN)]]
    for case in ("throughput-2", "round-trip", "futures"):
        cells = [format_duration(get_median(runs, case, name)) for name in BOBBIN]
        table.append([runs[0].cases[case].title, *cells])
    return table


def describe_costs(runs: Runs) -> str:
    def format_added_time(case: str) -> str:
        added_ns = [
            get_median([run], case, "bobbin-c") - get_median([run], "throughput-2", "bobbin-c")
            for run in runs
        ]
        return f"{format_duration(min(added_ns))} to {format_duration(max(added_ns))}"

    joins = ", ".join(
        f"{format_duration(get_median(runs, 'join-fibonacci-closures', name))} in {get_title(name)}"
        for name in ("bobbin-rust", "chili", "forte")
    )
    return (
        f"- A queued task takes {get_median(runs, 'backlog', 'bobbin-c', 'bytes'):.0f} bytes.\n"
        f"- An idle pool has {get_median(runs, 'idle', 'bobbin-c', 'wakeups'):.0f} wake-ups.\n"
        f"- Tracing adds {format_added_time('trace')} to an empty task, "
        f"and `measure_latency` {format_added_time('measure-latency')}.\n"
        f"- A join of closures takes {joins}."
    )


def describe_runs(runs: Runs) -> str:
    last = runs[-1]
    peers = [name for name in TITLES if name in last.versions and name not in UNVERSIONED]
    versions = ", ".join(f"{TITLES[name]} {last.versions[name]}" for name in peers)
    totals = [
        " ".join([f"{number}. {format_totals(build_rows(run))}", *generate_warnings(run)])
        for number, run in enumerate(runs, start=1)
    ]
    introduction = f"The figures are from {last.date}, on {last.machine}, beside {versions}."
    return "\n".join([f"{introduction} The runs:\n", *totals])


def format_table(table: Table) -> str:
    lines = [f"| {' | '.join(line)} |" for line in table]
    return "\n".join([lines[0], "|---" * len(table[0]) + "|", *lines[1:]])


def publish(runs: Runs, page: Path, python_table: str) -> None:
    """Replaces the text between each pair of comments `<!-- NAME -->` and `<!-- end -->`."""
    sections = {
        "summary": format_table(build_comparison_table(runs, SUMMARY_CASES, is_sorted=True)),
        "runs": describe_runs(runs),
        "details": format_table(build_comparison_table(runs, DETAIL_CASES, is_sorted=False)),
        "costs": describe_costs(runs),
        "interfaces": format_table(build_interface_table(runs)),
        "python": python_table.strip(),
    }
    text = page.read_text(encoding="utf-8")
    for name, content in sections.items():
        match = re.search(f"<!-- {name} -->(.*?)<!-- end -->", text, re.DOTALL)
        if not match:
            raise ValueError(f"{page} lacks the comment <!-- {name} -->")
        text = f"{text[: match.start(1)]}\n\n{content}\n\n{text[match.end(1) :]}"
    page.write_text(text, encoding="utf-8")
