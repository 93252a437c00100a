"""Checks the examples that write images."""

import subprocess
from collections import Counter
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def count_escape_iterations(c):
    z = 0
    for iteration in range(500):
        z = z * z + c
        if abs(z) > 16:
            return iteration
    return None


def test_mandelbrot_is_black_exactly_where_orbit_is_bounded(examples_directory, tmp_path):
    width, height = 160, 120
    subprocess.run(
        [examples_directory / "mandelbrot", tmp_path / "m.ppm", str(width)], check=True, timeout=60
    )
    header = f"P6\n{width} {height}\n255\n".encode()
    data = (tmp_path / "m.ppm").read_bytes()
    assert data.startswith(header)
    pixels = [data[i : i + 3] for i in range(len(header), len(data), 3)]
    assert len(pixels) == width * height

    inside_count = 0
    for index, pixel in enumerate(pixels):
        row, column = divmod(index, width)
        c = complex(column + 0.5, row + 0.5 - height / 2) * (3.2 / width) - 2.2
        iteration_count = count_escape_iterations(c)
        # A long orbit amplifies the rounding difference of a fused multiply-add, so it is skipped.
        if iteration_count is None or iteration_count < 100:
            assert (pixel == b"\0\0\0") == (iteration_count is None), (row, column)
        inside_count += iteration_count is None
    assert inside_count > len(pixels) // 10


def get_task_rows(panel):
    return [bar.get("y") for bar in panel.iter(f"{SVG}rect") if bar.get("class") == "task"]


def test_wake_order_chart_shows_fifo_retaining_threads_and_lifo_shrinking(
    examples_directory, tmp_path
):
    chart_path = tmp_path / "wake-order.svg"
    output = subprocess.check_output(
        [examples_directory / "wake_order", chart_path], text=True, timeout=60
    )
    assert output.splitlines() == [
        "BOBBIN_WAKE_FIFO, as in Java: 6 threads remain",
        "BOBBIN_WAKE_LIFO, the default: 2 threads remain",
    ]

    fifo, lifo = ElementTree.parse(chart_path).findall(f"{SVG}g")
    results = [panel.find(f"{SVG}text[@class='result end']").text for panel in (fifo, lifo)]
    assert results == ["6", "2"]
    for panel in fifo, lifo:
        assert len(get_task_rows(panel)) == 33
        assert len(set(get_task_rows(panel)[:10])) == 6
    assert len(set(get_task_rows(fifo)[10:])) == 6
    [(_, max_task_count)] = Counter(get_task_rows(lifo)[10:]).most_common(1)
    assert max_task_count > 23 // 2
