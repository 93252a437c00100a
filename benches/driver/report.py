"""Formats results as text for the terminal."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .cases import CASES
from .implementations import BASELINE_BUILD, TITLES, get_title, is_baseline_build
from .results import CaseResult, Results
from .targets import TOLERANCE, Comparison

UNITS = {
    "ns": "ns each",
    "overhead_ns": "ns overhead",
    "submit_p999_ns": "ns p99.9",
    "p50_ns": "ns p50",
    "p99_ns": "ns p99",
    "worker_cpu_ns": "ns worker CPU",
    "wake_ns": "ns to wake",
    "cpu_ns": "ns CPU",
    "wakeups": "wake-ups",
    "bytes": "bytes each",
    "retained_percent": "% retained",
    "busy_cores": "cores busy",
    "peak_mib": "MiB peak",
}
DIAGNOSTIC_METRICS = ("busy_cores", "peak_mib")  # not compared between builds
MAX_BACKGROUND_LOAD = 0.1  # cores; more makes a case unreliable
MET_WITHIN_TOLERANCE = f"met within {TOLERANCE:.0%}"

Table = list[list[str]]


@dataclass(frozen=True)
class Row:
    """One target of one case."""

    case: str
    title: str
    target: str
    comparison: Comparison | None

    @property
    def outcome(self) -> str:
        if self.comparison is None:
            return "not measured"
        if self.comparison.is_met(tolerance=0):
            return "met"
        return MET_WITHIN_TOLERANCE if self.comparison.is_met() else "MISSED"

    def format_cells(self) -> list[str]:
        """Returns bobbin's value, the baseline's value and their ratio."""
        comparison = self.comparison
        if comparison is None:
            return ["", "", ""]
        actual = f"{format_number(comparison.actual)} {UNITS[comparison.metric]}"
        if comparison.required_ratio is None:
            return [actual, "", ""]
        reference = f"{format_number(comparison.reference)} ({comparison.baseline})"
        return [actual, reference, f"{comparison.ratio:.2f}x"]


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def sort_implementations(names: Iterable[str]) -> list[str]:
    """Returns `names` in the order of TITLES, followed by the baseline builds."""
    unique_names = set(names)
    return [name for name in TITLES if name in unique_names] + sorted(unique_names - set(TITLES))


def get_ordered_cases(results: Results) -> dict[str, CaseResult]:
    return {name: results.cases[name] for name in CASES if name in results.cases}


def build_rows(results: Results) -> list[Row]:
    rows = []
    for name, result in get_ordered_cases(results).items():
        targets = CASES[name].targets
        if BASELINE_BUILD in result.samples:
            targets += CASES[name].regression_targets
        rows += [
            Row(name, result.title, each.text, each.evaluate(results, name)) for each in targets
        ]
    return rows


def get_metrics(result: CaseResult, *excluded: str) -> list[str]:
    reported = {metric for metrics in result.samples.values() for metric in metrics}
    return [metric for metric in UNITS if metric in reported and metric not in excluded]


def align_columns(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in table)


def format_range(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(map(format_number, values))
    median, low, high = map(format_number, (statistics.median(values), min(values), max(values)))
    return f"{median} ({low}..{high})"


def format_case(name: str, result: CaseResult) -> str:
    metrics = get_metrics(result)
    table = [["", "", *(UNITS[metric] for metric in metrics)]]
    for implementation in sort_implementations(result.samples):
        samples = result.samples[implementation]
        ranges = [format_range(samples.get(metric, [])) for metric in metrics]
        table.append(["", get_title(implementation), *ranges])
    return f"{name}: {result.title} ({result.duration_seconds:.1f} s)\n{align_columns(table)}\n"


def generate_warnings(results: Results) -> Iterator[str]:
    cases = results.cases.items()
    if names := [name for name, case in cases if case.background_load > MAX_BACKGROUND_LOAD]:
        yield f"Unreliable because of background CPU load: {' '.join(names)}."
    if results.missing:
        titles = ", ".join(map(get_title, results.missing))
        yield f"Not built, and excluded from every ratio: {titles}. See `make bench-peers`."
    for failure in results.failures:
        yield f"FAILED: {failure}"


def format_totals(rows: list[Row]) -> str:
    count = [row.outcome for row in rows].count
    return (
        f"{count('met')} targets met, {count(MET_WITHIN_TOLERANCE)} more {MET_WITHIN_TOLERANCE}, "
        f"{count('MISSED')} missed, {count('not measured')} not measured."
    )


def build_baseline_table(results: Results, build: str) -> Table:
    """Compares bobbin's C interface with a baseline build. A ratio above 1x is an improvement."""
    table = [["case", "unit", "bobbin C", get_title(build), "ratio"]]
    for name, result in get_ordered_cases(results).items():
        for metric in get_metrics(result, *DIAGNOSTIC_METRICS):
            actual, reference = (result.get_median(each, metric) for each in ("bobbin-c", build))
            if actual is not None and reference is not None:
                ratio = f"{reference / actual:.2f}x" if actual > 0 else ""
                table.append([name, UNITS[metric], *map(format_number, (actual, reference)), ratio])
    return table


def format_summary(results: Results) -> str:
    rows = build_rows(results)
    targets = [["case", "bobbin", "best baseline", "ratio", "result", "target"]]
    targets += [[row.case, *row.format_cells(), row.outcome, row.target] for row in rows]
    builds = filter(is_baseline_build, results.versions)
    tables = [*(build_baseline_table(results, build) for build in builds), targets]
    notes = "\n".join([format_totals(rows), *generate_warnings(results)])
    return "\n\n".join([*map(align_columns, tables), notes])
