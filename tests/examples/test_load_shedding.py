import subprocess
import threading

CAPACITY, REQUEST_COUNT, TIMEOUT_SECONDS = 12, 20, 120


def test_requests_beyond_capacity_are_rejected_immediately(examples_directory):
    command = [examples_directory / "load_shedding", "3600000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        watchdog = threading.Timer(TIMEOUT_SECONDS, server.kill)
        watchdog.start()
        lines = [server.stdout.readline() for _ in range(CAPACITY, REQUEST_COUNT)]
        watchdog.cancel()
        server.kill()
    assert lines == [
        f"request {request_id}: 503 Service Unavailable\n"
        for request_id in range(CAPACITY, REQUEST_COUNT)
    ]


def test_accepted_requests_time_out_and_free_their_capacity(examples_directory):
    command = [examples_directory / "load_shedding", "50"]
    lines = subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS).splitlines()
    codes = {int(line.split()[1].rstrip(":")): int(line.split()[2]) for line in lines}
    assert len(lines) == len(codes) == REQUEST_COUNT + 1
    assert [codes[request_id] for request_id in range(CAPACITY)] == [504] * CAPACITY
    # The last request is always accepted, but a stalled process can miss its deadline.
    assert codes[REQUEST_COUNT] in (200, 504)
