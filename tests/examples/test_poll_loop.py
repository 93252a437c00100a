"""Checks poll_loop. The FIFO named "slow" blocks its reader until the test writes to it."""

import os
import signal
import subprocess
import threading

import pytest

ONE_HOUR_MS = 3_600_000


class Server:
    def __init__(self, program, directory, sizes, grace_ms):
        self.sizes_path = directory / "sizes"
        self.sizes_path.write_text(sizes)
        self.process = subprocess.Popen(
            [program, self.sizes_path, str(grace_ms)],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.watchdog = threading.Timer(60, self.process.kill)
        self.watchdog.start()

    def send_requests(self, *paths):
        self.process.stdin.write("".join(f"{path}\n" for path in paths))
        self.process.stdin.flush()

    def read_response(self):
        return self.process.stdout.readline().rstrip("\n")

    def resize(self, sizes):
        self.sizes_path.write_text(sizes)
        self.process.send_signal(signal.SIGHUP)
        return self.read_response()

    def read_until_exit(self):
        return sorted(self.process.stdout.read().splitlines()), self.process.wait()

    def close(self):
        self.watchdog.cancel()
        with self.process:
            self.process.kill()


@pytest.fixture
def start_server(examples_directory, tmp_path):
    (tmp_path / "three").write_text("a\nb\nc\n")
    os.mkfifo(tmp_path / "slow")
    servers = []

    def create_server(sizes, grace_ms=ONE_HOUR_MS):
        servers.append(Server(examples_directory / "poll_loop", tmp_path, sizes, grace_ms))
        assert servers[-1].read_response().startswith("sizes: ")
        return servers[-1]

    yield create_server
    for server in servers:
        server.close()


def test_all_requests_complete_after_end_of_input(start_server):
    server = start_server("2 8")
    server.send_requests("three", "missing", ".", "x" * 5000)
    server.process.stdin.write("three")
    server.process.stdin.close()
    assert server.read_until_exit() == (
        [
            ".: Is a directory",
            "missing: No such file or directory",
            "shutting down",
            "three: 3",
            "three: 3",
            "x" * 4096 + ": File name too long",
        ],
        0,
    )


def test_blocked_task_does_not_block_event_loop(start_server, tmp_path):
    server = start_server("2 0")
    server.send_requests("slow", "three")
    assert server.read_response() == "three: 3"
    (tmp_path / "slow").write_text("one\n")
    assert server.read_response() == "slow: 1"


def test_full_pool_rejects_requests_until_sighup_adds_threads(start_server):
    server = start_server("1 1")
    server.send_requests("slow", "three", "extra")
    assert server.read_response() == "extra: busy"
    assert server.resize("2 1") == "sizes: threads 2, queue 1"
    assert server.read_response() == "three: 3"


@pytest.mark.parametrize(
    ("sizes", "expected_text"), [("0 5", "max_threads"), ("many", "must contain")]
)
def test_invalid_sizes_leave_pool_unchanged(start_server, sizes, expected_text):
    server = start_server("1 0")
    assert expected_text in server.resize(sizes)
    server.send_requests("slow", "three")
    assert server.read_response() == "three: busy"


def test_sigterm_lets_accepted_requests_finish(start_server, tmp_path):
    server = start_server("1 1")
    server.send_requests("slow", "three", "extra")
    assert server.read_response() == "extra: busy"
    server.process.terminate()
    assert server.read_response() == "shutting down"
    (tmp_path / "slow").write_text("one\n")
    assert server.read_until_exit() == (["slow: 1", "three: 3"], 0)


def test_grace_timeout_interrupts_running_and_cancels_queued_requests(start_server):
    server = start_server("1 1", grace_ms=1000)
    server.send_requests("/dev/zero", "three")
    server.process.stdin.close()
    assert server.read_until_exit() == (
        ["/dev/zero: BOBBIN_ERR_INTERRUPTED", "shutting down", "three: BOBBIN_ERR_CANCELLED"],
        0,
    )


def test_blocked_task_does_not_prevent_exit(start_server):
    server = start_server("1 0", grace_ms=50)
    server.send_requests("slow")
    server.process.stdin.close()
    assert server.read_until_exit() == (
        ["poll_loop: requests still blocked: 1", "shutting down"],
        1,
    )
