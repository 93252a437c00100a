"""The SVG elements of a chart."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

FOREGROUND, GRID = "#222222", "#dddddd"


def draw_text(x: float, y: float, text: str, anchor: str = "start", color: str = FOREGROUND) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{color}">{escape(text)}</text>'


def draw_line(points: Iterable[tuple[float, float]], color: str, width: int = 1) -> str:
    path = " ".join(f"{x:g},{y:g}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{color}" stroke-width="{width}"/>'


def render_document(width: int, height: int, elements: Iterable[str]) -> str:
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *elements,
        "</svg>\n",
    ]
    return "\n".join(lines)
