"""Runs the commands of `make trace-chart`."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]


def test_chart_has_slice_and_label_for_each_build_step(tmp_path):
    trace_path, chart_path = tmp_path / "trace.json", tmp_path / "trace.svg"
    for command in (
        ["examples/python/build_runner.py", "--jobs=2", "--trace", trace_path],
        ["docs/draw_trace.py", trace_path, chart_path],
    ):
        subprocess.run([sys.executable, *command], cwd=ROOT, check=True, timeout=300)

    chart = ElementTree.parse(chart_path)
    names = [text.text for text in chart.findall("*[@class='name']")]
    assert sorted(names) == ["app", "area.o", "check", "libshapes.a", "main.o", "volume.o"]
    assert len(chart.findall("*[@class='slice']")) == len(names)
