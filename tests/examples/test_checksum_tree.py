"""Compares the output of checksum_tree with that of cksum."""

import os
import random
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

NOBODY_UID = 65534
SPECIAL_NAMES = [
    b"two words",
    b"line\nbreak",
    b"-n",
    b"%s%n",
    b"$(false) `false` 'x' \"y\" \\",
    "näïve 糸".encode(),
    b"not utf-8 \xff\xfe",
    b"n" * 255,
    b"...",
]


@pytest.fixture
def work_directory(build_directory, examples_directory):
    """Yields a world-readable directory that contains the program and its library."""
    old_umask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for source in examples_directory / "checksum_tree", build_directory / "lib/libbobbin.so.0":
            os.chmod(shutil.copy(source, name), 0o755)
        yield Path(name)
    os.umask(old_umask)


@pytest.fixture
def files(work_directory):
    """Populates `tree` and returns the paths of its regular files."""
    tree = work_directory / "tree"
    deep = tree.joinpath(*["deep"] * 40)
    deep.mkdir(parents=True)
    (tree / "empty").mkdir()
    generator = random.Random(1)
    sizes = {deep / str(size): size for size in (0, 1, 255, 256, 32768, 32769, 1_000_003)}
    for name in map(os.fsdecode, SPECIAL_NAMES):
        (tree / name).mkdir()
        sizes[tree / name / name] = 100
        sizes.update({tree / name / str(i): generator.randrange(5000) for i in range(20)})
    for path, size in sizes.items():
        path.write_bytes(generator.randbytes(size))

    (deep / "loop").symlink_to(tree)
    (tree / "itself").symlink_to("itself")
    (tree / "dangling").symlink_to("nowhere")
    os.mkfifo(tree / "fifo")
    return list(sizes)


def run_checksum_tree(work_directory, *arguments):
    # Root bypasses file permissions, so the program runs as an unprivileged user.
    user_options = (
        {"user": NOBODY_UID, "group": NOBODY_UID, "extra_groups": []} if os.geteuid() == 0 else {}
    )
    return subprocess.run(
        [work_directory / "checksum_tree", *arguments],
        env={"LD_LIBRARY_PATH": str(work_directory)},
        capture_output=True,
        timeout=60,
        **user_options,
    )


def run_cksum(files):
    """Returns each file's CRC and size. Uses symlinks, because cksum does not quote names."""
    with tempfile.TemporaryDirectory() as links:
        names = [str(number) for number in range(len(files))]
        for name, path in zip(names, files):
            Path(links, name).symlink_to(path)
        output = subprocess.check_output(["cksum", *names], cwd=links)
    return [line.split()[:2] for line in output.splitlines()]


def assert_listing_matches(result, files):
    expected = [b" ".join([*sums, bytes(path)]) for sums, path in zip(run_cksum(files), files)]
    assert sorted(result.stdout.split(b"\0")) == sorted([*expected, b""])


def test_listing_matches_cksum(work_directory, files):
    result = run_checksum_tree(work_directory, "--list", work_directory / "tree")
    assert (result.returncode, result.stderr) == (0, b"")
    assert_listing_matches(result, files)


def test_unreadable_entries_are_reported_and_skipped(work_directory, files):
    locked = [work_directory / "tree/locked directory", work_directory / "tree/locked file"]
    locked[0].mkdir(mode=0)
    locked[1].touch(mode=0)
    result = run_checksum_tree(work_directory, "--list", work_directory / "tree")
    assert result.returncode == 1
    assert sorted(result.stderr.decode().splitlines()) == [
        f"cannot read {path}: Permission denied" for path in locked
    ]
    assert_listing_matches(result, files)


def test_demo_prints_pool_stats_and_equal_checksums_for_all_strategies(work_directory, files):
    result = run_checksum_tree(work_directory, work_directory / "tree")
    assert (result.returncode, result.stderr) == (0, b"")
    text = result.stdout.decode()
    sums = run_cksum(files)
    assert f"{len(files)} files, {sum(int(size) for _, size in sums)} bytes" in text

    threads = [int(count) for count in re.findall(r"^(?: +\d+){3} +(\d+)  [#.]*$", text, re.M)]
    started = int(re.search(r"tasks on (\d+) threads", text)[1])
    assert (threads[0], threads[-1]) == (0, 2)
    assert 2 < started <= 8

    total = str(sum(int(crc) for crc, _ in sums))
    assert re.findall(r"^(.+?) +[\d.]+ ms +sum of checksums (\d+)$", text, re.M) == [
        ("one thread", total),
        ("a thread for each file", total),
        ("the pool", total),
    ]


def test_missing_directory_exits_with_error(work_directory):
    result = run_checksum_tree(work_directory, work_directory / "missing")
    assert result.returncode == 1
    assert b"missing: No such file or directory" in result.stderr
