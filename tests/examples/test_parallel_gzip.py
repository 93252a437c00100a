"""Checks parallel_gzip against `gzip -d`, and its memory use while nothing reads its output."""

import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest

BLOCK_SIZE = 256 * 1024
MIB = 1024 * 1024
TIMEOUT_SECONDS = 120


@pytest.fixture
def program(examples_directory):
    return examples_directory / "parallel_gzip"


def run_filter(command, data):
    return subprocess.run(
        command, input=data, stdout=subprocess.PIPE, timeout=TIMEOUT_SECONDS, check=True
    ).stdout


def generate_data(size):
    """Returns blocks that differ in content and in compression time, so they finish unordered."""
    generator = random.Random(size)
    blocks = [
        generator.randbytes(BLOCK_SIZE // repeat_count) * repeat_count
        for repeat_count in generator.choices([1, 64, 4096], k=size // BLOCK_SIZE + 1)
    ]
    return b"".join(blocks)[:size]


@pytest.mark.parametrize("size", [0, 1, BLOCK_SIZE - 1, BLOCK_SIZE, BLOCK_SIZE + 1, 24 * MIB + 7])
def test_gzip_restores_input(program, size):
    data = generate_data(size)
    assert run_filter(["gzip", "-d"], run_filter([program], data)) == data


def test_repetitive_input_shrinks(program):
    assert len(run_filter([program], b"bobbin\n" * MIB)) < MIB // 10


def test_write_error_exits_with_message(program):
    with open("/dev/full", "wb") as full_device:
        result = subprocess.run(
            [program],
            input=b"x",
            stdout=full_device,
            stderr=subprocess.PIPE,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    assert result.returncode == 1
    assert b"cannot write standard output" in result.stderr


def wait_until_all_threads_block(pid):
    """Returns once two consecutive samples show the same sleeping threads and context switches."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    previous = None
    while time.monotonic() < deadline:
        text = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
        sample = re.findall(r"ctxt_switches:\t(\d+)", text)
        if set(re.findall(r"State:\t(\w)", text)) == {"S"} and sample == previous:
            return
        previous = sample
        time.sleep(0.05)
    pytest.fail("parallel_gzip did not block")


def test_memory_is_bounded_while_consumer_stalls(program, tmp_path):
    # The first block exceeds the pipe's buffer even when compressed. Zeros follow it.
    input_size = 128 * MIB
    path = tmp_path / "input"
    path.write_bytes(random.Random(1).randbytes(BLOCK_SIZE))
    os.truncate(path, input_size)
    # The queue's capacity is proportional to the CPU count.
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    command = ["taskset", "--cpu-list", cpus, program]
    with (
        path.open("rb", buffering=0) as source,
        subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE) as process,
    ):
        wait_until_all_threads_block(process.pid)
        status = Path(f"/proc/{process.pid}/status").read_text()
        read_size = source.tell()
        compressed = process.communicate(timeout=TIMEOUT_SECONDS)[0]
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024 < 12 * MIB
    assert BLOCK_SIZE < read_size < 4 * MIB
    assert process.returncode == 0
    assert run_filter(["gzip", "-d"], compressed) == path.read_bytes()
