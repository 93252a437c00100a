"""Draws a short bobbin trace as SVG. Usage: draw_trace.py TRACE.json CHART.svg"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

Event = dict[str, Any]

WIDTH, PLOT_LEFT, PLOT_RIGHT, PLOT_TOP = 880, 110, 820, 40
ROW_HEIGHT, SLICE_HEIGHT, CHARACTER_WIDTH = 52, 24, 7
# The background is opaque, so that the chart is legible on a light or a dark page.
HEADER = """<title>A trace: each worker's tasks, their dependencies, and the queue length</title>
<style>text{font:13px Helvetica,Arial,sans-serif;fill:#24292f}.tick{text-anchor:middle;fill:#57606a}
.grid{stroke:#e4e8ec}.slice{fill:#b6d7f5;stroke:#1769aa}.queue{fill:#d0d7de;stroke:#57606a}
.flow{fill:none;stroke:#c2571a;stroke-width:1.5;marker-end:url(#arrow)}</style>
<marker id="arrow" markerWidth="6" markerHeight="6" refX="6" refY="3" orient="auto">
<path d="M0 0L6 3L0 6z" fill="#c2571a"/></marker>
<rect width="100%" height="100%" rx="6" fill="#fff"/>"""


def draw_text(x: float, y: float, text: str, css_class: str = "label") -> str:
    return f'<text class="{css_class}" x="{x:.1f}" y="{y:.1f}">{escape(text)}</text>'


class Timeline:
    """Lays out a row for each thread, and a final row for the queue length."""

    def __init__(self, events: list[Event]) -> None:
        self.events = events
        self.slices = self.find_events(ph="X")
        self.start_us = min(event["ts"] for event in self.slices)
        end_us = max(event["ts"] + event["dur"] for event in self.slices)
        self.duration_us = end_us - self.start_us
        tracks = self.find_events(ph="M", name="thread_name")
        self.track_names = {track["tid"]: track["args"]["name"] for track in tracks}
        self.row_tops = {
            thread_id: PLOT_TOP + row * ROW_HEIGHT for row, thread_id in enumerate(self.track_names)
        }
        self.bottom = PLOT_TOP + len(tracks) * ROW_HEIGHT + SLICE_HEIGHT

    def find_events(self, **fields: str) -> list[Event]:
        return [event for event in self.events if fields.items() <= event.items()]

    def get_x(self, time_us: float) -> float:
        fraction = min(max((time_us - self.start_us) / self.duration_us, 0), 1)
        return float(PLOT_LEFT + fraction * (PLOT_RIGHT - PLOT_LEFT))

    def get_extent(self, event: Event) -> tuple[float, float]:
        return self.get_x(event["ts"]), self.get_x(event["ts"] + event["dur"])

    def draw_axis(self) -> Iterator[str]:
        magnitude = 10 ** math.floor(math.log10(self.duration_us / 8))
        step_us = next(
            n * magnitude for n in (1, 2, 5, 10) if self.duration_us <= 8 * n * magnitude
        )
        for index in range(int(self.duration_us / step_us) + 1):
            x = self.get_x(self.start_us + index * step_us)
            yield f'<path class="grid" d="M{x:.1f} {PLOT_TOP - 20}V{self.bottom + 6}"/>'
            yield draw_text(x, self.bottom + 22, f"{index * step_us / 1000:g} ms", "tick")

    def draw_slices(self) -> Iterator[str]:
        for thread_id, name in self.track_names.items():
            yield draw_text(12, self.row_tops[thread_id] + 17, name)
        for event in self.slices:
            (left, right), top = self.get_extent(event), self.row_tops[event["tid"]]
            yield (
                f'<rect class="slice" x="{left:.1f}" y="{top}" width="{right - left:.1f}" '
                f'height="{SLICE_HEIGHT}" rx="2"/>'
            )
            if len(event["name"]) * CHARACTER_WIDTH + 12 < right - left:
                yield draw_text(left + 8, top + 17, event["name"], "name")
            else:
                yield draw_text(left, top - 6, event["name"], "name")

    def draw_flows(self) -> Iterator[str]:
        """Yields an arrow from the end of each dependency to the start of its dependent."""
        slices = {(event["tid"], event["ts"]): event for event in self.slices}
        targets = {event["id"]: event for event in self.find_events(ph="f")}
        for flow in self.find_events(ph="s"):
            source, target = slices[flow["tid"], flow["ts"]], targets[flow["id"]]
            source_left, source_right = self.get_extent(source)
            x1, x2 = max(source_left, source_right - 16), self.get_x(target["ts"]) + 4
            y1, y2 = (self.row_tops[event["tid"]] + SLICE_HEIGHT for event in (source, target))
            # Each arrow runs through the gaps between rows, so that it covers no label.
            if y1 < y2:
                y2 -= SLICE_HEIGHT
            elif y1 > y2:
                y1 -= SLICE_HEIGHT
            bend = y1 + 18 if y1 == y2 else (y1 + y2) / 2
            curve = f"M{x1:.1f} {y1}C{x1:.1f} {bend} {x2:.1f} {bend} {x2:.1f} {y2}"
            yield f'<path class="flow" d="{curve}"/>'

    def draw_queue_length(self) -> Iterator[str]:
        samples = sorted(self.find_events(name="queue_length"), key=lambda sample: sample["ts"])
        max_length = max(sample["args"]["value"] for sample in samples)
        scale = SLICE_HEIGHT / max(max_length, 1)
        steps = "".join(
            f"H{self.get_x(sample['ts']):.1f}V{self.bottom - sample['args']['value'] * scale:.1f}"
            for sample in samples
        )
        yield draw_text(12, self.bottom - 7, "queue length")
        outline = f"M{PLOT_LEFT} {self.bottom}{steps}H{PLOT_RIGHT}V{self.bottom}z"
        yield f'<path class="queue" d="{outline}"/>'
        yield draw_text(PLOT_LEFT + 8, self.bottom - SLICE_HEIGHT - 5, f"peak: {max_length}")


def draw_trace(events: list[Event]) -> str:
    timeline = Timeline(events)
    height = timeline.bottom + 36
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">',
        HEADER,
        *timeline.draw_axis(),
        *timeline.draw_slices(),
        *timeline.draw_flows(),
        *timeline.draw_queue_length(),
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    trace = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(draw_trace(trace["traceEvents"]))
