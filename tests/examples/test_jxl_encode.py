"""Compares libjxl's output on a bobbin pool with its single-threaded output."""

import subprocess

import pytest

JXL_SIGNATURE = b"\xff\x0a"


@pytest.fixture(scope="module")
def encode(examples_directory, tmp_path_factory):
    """Returns a function that encodes one image, and returns its bytes and the used slot count."""
    directory = tmp_path_factory.mktemp("jxl")
    input_path, output_path = directory / "input.ppm", directory / "output.jxl"
    # libjxl parallelizes over tiles of 256 by 256 pixels; this image has 12.
    subprocess.run([examples_directory / "mandelbrot", input_path, "1024"], check=True, timeout=60)

    def run_encoder(thread_count):
        command = [examples_directory / "jxl_encode", input_path, output_path, str(thread_count)]
        report = subprocess.check_output(command, text=True, timeout=60)
        return output_path.read_bytes(), int(report.removeprefix("slots used: "))

    return run_encoder


@pytest.fixture(scope="module")
def expected_output(encode):
    output, used_slot_count = encode(0)
    assert (output[:2], used_slot_count) == (JXL_SIGNATURE, 0)
    return output


@pytest.mark.parametrize("thread_count", [1, 2, 8])
def test_output_equals_single_threaded_output(encode, expected_output, thread_count):
    output, used_slot_count = encode(thread_count)
    assert output == expected_output
    assert min(thread_count, 2) <= used_slot_count <= thread_count


@pytest.mark.parametrize(
    ("contents", "expected_text"),
    [(b"P5 1 1 255\n\0", "not an 8-bit binary PPM"), (b"P6 2 2 255\n\0", "fewer than 12 bytes")],
)
def test_invalid_image_is_reported(examples_directory, tmp_path, contents, expected_text):
    (tmp_path / "input.ppm").write_bytes(contents)
    command = [examples_directory / "jxl_encode", "input.ppm", "output.jxl", "2"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert expected_text in result.stderr
