"""The sweep over worker and producer counts, and its chart."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .case import CPU_COUNT, Case
from .cases import CASES
from .implementations import Names, get_title
from .report import sort_implementations
from .results import Results
from .svg import GRID, draw_line, draw_text, render_document

COLUMN_COUNT, PANEL_WIDTH, PANEL_HEIGHT, HEADER_HEIGHT = 2, 480, 290, 70
PLOT_LEFT, PLOT_TOP, PLOT_WIDTH, PLOT_HEIGHT = 60, 30, 390, 210
COLORS = ("black", "orange", "deepskyblue", "seagreen", "orchid", "blue", "red", "gray", "brown")

# By implementation: (thread count, millions of tasks per second) in ascending thread count.
Curves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Sweep:
    title: str
    base_case: str
    swept_settings: Names  # each is set to the thread count
    tasks_per_thread: int | None = None  # keeps the duration constant, if the tasks do real work


SWEEPS = {
    "workers": Sweep("Empty tasks, 1 producer, by workers", "throughput-1", ("workers",)),
    "producers": Sweep("Empty tasks, 1 worker, by producers", "throughput-1", ("producers",)),
    "both": Sweep(
        "Empty tasks, by producers and workers", "throughput-1", ("workers", "producers")
    ),
    "work-10us": Sweep(
        "Tasks of 10 µs, by workers", "work-10us", ("workers",), tasks_per_thread=3200
    ),
    "tree": Sweep("A tree of tasks, by workers", "tree", ("workers",)),
    "join": Sweep("Joins in Fibonacci, by workers", "join-fibonacci", ("workers",)),
}


def get_thread_counts(max_thread_count: int) -> list[int]:
    """Returns the powers of two below `max_thread_count`, and `max_thread_count` itself."""
    return [2**power for power in range((max_thread_count - 1).bit_length())] + [max_thread_count]


def build_cases(max_thread_count: int = CPU_COUNT) -> dict[str, Case]:
    cases = {}
    for sweep_name, sweep in SWEEPS.items():
        base = CASES[sweep.base_case]
        for thread_count in get_thread_counts(max_thread_count):
            name = f"{sweep_name}/{thread_count}"
            settings = base.settings | dict.fromkeys(sweep.swept_settings, thread_count)
            if sweep.tasks_per_thread:
                settings["n"] = sweep.tasks_per_thread * thread_count
            cases[name] = replace(
                base,
                name=name,
                title=f"{sweep.title}: {thread_count}",
                settings=settings,
                interfaces=("bobbin-c",),
                fixed_settings=("workers", "producers"),
            )
    return cases


def collect_curves(results: Results) -> dict[str, Curves]:
    curves_by_sweep: dict[str, Curves] = {}
    for name, result in results.cases.items():
        sweep_name, _, thread_count = name.partition("/")
        for implementation in result.samples:
            if duration_ns := result.get_median(implementation, "ns"):
                curve = curves_by_sweep.setdefault(sweep_name, {}).setdefault(implementation, [])
                curve.append((int(thread_count), 1000 / duration_ns))
    return curves_by_sweep


def draw_panel(title: str, curves: Curves, colors: dict[str, str]) -> Iterator[str]:
    """Draws one sweep with logarithmic axes, on which linear scaling is a straight line."""
    thread_counts = sorted({count for curve in curves.values() for count, _ in curve})
    exponents = [math.log10(rate) for curve in curves.values() for _, rate in curve]
    min_exponent, max_exponent = math.floor(min(exponents)), math.floor(max(exponents)) + 1

    def get_x(thread_count: int) -> float:
        return PLOT_LEFT + PLOT_WIDTH * math.log(thread_count, max(2, thread_counts[-1]))

    def get_y(rate: float) -> float:
        fraction = (max_exponent - math.log10(rate)) / (max_exponent - min_exponent)
        return PLOT_TOP + PLOT_HEIGHT * fraction

    yield draw_text(PLOT_LEFT, PLOT_TOP - 12, title)
    for rate in (10.0**exponent for exponent in range(min_exponent, max_exponent + 1)):
        yield draw_line([(PLOT_LEFT, get_y(rate)), (PLOT_LEFT + PLOT_WIDTH, get_y(rate))], GRID)
        yield draw_text(PLOT_LEFT - 10, get_y(rate) + 4, f"{rate:g}", "end")
    for x, thread_count in zip(map(get_x, thread_counts), thread_counts, strict=True):
        yield draw_line([(x, PLOT_TOP), (x, PLOT_TOP + PLOT_HEIGHT)], GRID)
        yield draw_text(x, PLOT_TOP + PLOT_HEIGHT + 18, str(thread_count), "middle")
    for name, curve in curves.items():
        points = [(get_x(thread_count), get_y(rate)) for thread_count, rate in curve]
        yield draw_line(points, colors[name], 2)
        yield from (
            f'<circle cx="{x:g}" cy="{y:g}" r="3" fill="{colors[name]}"/>' for x, y in points
        )


def render_svg(results: Results) -> str:
    curves_by_sweep = collect_curves(results)
    names = sort_implementations(name for curves in curves_by_sweep.values() for name in curves)
    colors = {name: COLORS[index % len(COLORS)] for index, name in enumerate(names)}
    heading = f"Millions of tasks per second by thread count, on {results.machine}"
    elements = [draw_text(PLOT_LEFT, 24, heading)]
    for index, name in enumerate(names):
        label = f"● {get_title(name)}"
        elements.append(draw_text(PLOT_LEFT + 95 * index, 50, label, color=colors[name]))
    for index, (sweep_name, curves) in enumerate(curves_by_sweep.items()):
        row, column = divmod(index, COLUMN_COUNT)
        x, y = column * PANEL_WIDTH, HEADER_HEIGHT + row * PANEL_HEIGHT
        panel = draw_panel(SWEEPS[sweep_name].title, curves, colors)
        elements += [f'<g transform="translate({x} {y})">', *panel, "</g>"]
    height = HEADER_HEIGHT + math.ceil(len(curves_by_sweep) / COLUMN_COUNT) * PANEL_HEIGHT
    return render_document(COLUMN_COUNT * PANEL_WIDTH, height, elements)
