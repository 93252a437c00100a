"""Timeline traces. Each file is checked against the Chrome Trace Event format."""

import collections
import functools
import gc
import json
import threading
from decimal import Decimal

import pytest
from support import IS_WINDOWS

REQUIRED_FIELDS = {
    "M": {"args"},
    "C": {"ts", "args"},
    "X": {"ts", "tid", "dur"},
    "i": {"ts", "tid", "s"},
    "s": {"ts", "tid", "cat", "id"},
    "f": {"ts", "tid", "cat", "id", "bp"},
}


class Trace:
    def __init__(self, path):
        document = json.loads(path.read_bytes().decode(), parse_float=Decimal)
        self.dropped_event_count = document["otherData"]["dropped_event_count"]
        self.events = collections.defaultdict(list)
        for event in document["traceEvents"]:
            assert event.keys() >= REQUIRED_FIELDS[event["ph"]] | {"pid", "name"}
            self.events[event["ph"]].append(event)
        self.slices = sorted(self.events["X"], key=lambda event: event["ts"])
        names = [event for event in self.events["M"] if event["name"] == "thread_name"]
        self.track_names = {event["tid"]: event["args"]["name"] for event in names}
        self._check_slices_nest()

    def _check_slices_nest(self):
        end_times = {thread_id: [] for thread_id in self.track_names}
        for event in self.slices:
            stack, end_time = end_times[event["tid"]], event["ts"] + event["dur"]
            while stack and stack[-1] <= event["ts"]:
                stack.pop()
            assert not stack or end_time <= stack[-1]
            stack.append(end_time)

    def get_statuses(self, phase):
        return {event["name"]: event["args"]["status"] for event in self.events[phase]}

    def get_counter(self, name):
        return [event["args"]["value"] for event in self.events["C"] if event["name"] == name]

    def get_flows(self):
        """Returns the names of the two slices that each flow connects."""
        names = {(event["tid"], event["ts"]): event["name"] for event in self.slices}
        sources = {event["id"]: names[event["tid"], event["ts"]] for event in self.events["s"]}
        targets = {event["id"]: names[event["tid"], event["ts"]] for event in self.events["f"]}
        assert len(sources) == len(self.events["s"]) and sources.keys() == targets.keys()
        return sorted((sources[flow_id], targets[flow_id]) for flow_id in sources)


@pytest.fixture
def read_trace(tmp_path):
    def read(pool):
        path = tmp_path / "trace 糸.json"
        pool.write_trace(path)
        return Trace(path)

    return read


def test_slices_have_function_name_status_and_queue_wait(create_pool, read_trace):
    pool = create_pool(1)
    pool.start_trace()
    pool.pause()
    pool.submit(int)
    pool.submit(functools.partial(divmod, 1), 0)
    pool.submit(str).cancel()
    pool.with_options(deadline=0).submit(float).exception()
    pool.resume()
    pool.wait_idle()
    trace = read_trace(pool)
    assert trace.get_statuses("X") == {"int": "completed", "divmod": "failed"}
    assert trace.get_statuses("i") == {"str": "cancelled", "float": "expired"}
    first, second = trace.slices
    assert second["args"]["queue_wait_us"] > first["dur"]
    assert trace.dropped_event_count == 0


def test_each_worker_has_a_track_and_counters_follow_the_pool(create_pool, latch, read_trace):
    pool = create_pool(2)
    pool.start_trace()
    latch.block_workers(pool, 2)
    for _ in range(5):
        pool.submit(int)
    trace = read_trace(pool)
    assert trace.track_names == {w.thread.native_id: f"worker {w.index}" for w in pool.workers()}
    assert trace.get_statuses("X") == {"Latch": "running"}
    for name, expected in [("thread_count", (0, 2)), ("queue_length", (0, 5))]:
        assert (trace.get_counter(name)[0], trace.get_counter(name)[-1]) == expected


def test_events_outlive_their_worker(create_pool, read_trace):
    pool = create_pool(1)
    pool.start_trace()
    thread_id = pool.submit(threading.get_native_id).result()
    pool.shutdown()
    trace = read_trace(pool)
    assert [event["tid"] for event in trace.slices] == [thread_id]
    assert trace.get_counter("thread_count")[-2:] == [1, 0]


def test_flows_connect_pending_and_finished_dependencies(create_pool, read_trace):
    pool = create_pool(2)
    pool.start_trace()
    expected = []
    for index in range(300):  # Later tasks reuse the addresses of earlier ones.
        pool.pause()
        first = pool.with_options(label=f"first {index}").submit(int)
        second = pool.with_options(label=f"second {index}").submit(int)
        if index % 2:
            pool.resume()
            pool.wait_idle()
        last = pool.with_options(label=f"last {index}", dependencies=[first, second]).submit(int)
        pool.resume()
        last.result()
        expected += [(f"first {index}", f"last {index}"), (f"second {index}", f"last {index}")]
    assert read_trace(pool).get_flows() == sorted(expected)


@pytest.mark.parametrize(
    "label", ["", '"}],\\', "\n\t\x01\x7f", "%s{}", "糸巻き 🧵", "x" * 70_000], ids=len
)
def test_label_stays_text_after_it_is_freed(create_pool, read_trace, label):
    pool = create_pool(1, label[:100])
    pool.start_trace()
    pool.with_options(label=label).submit(int)
    pool.wait_idle()
    gc.collect()
    assert [event["name"] for event in read_trace(pool).slices] == [label]


@pytest.mark.parametrize("max_event_count", [1, 100, 2500])
def test_events_past_the_limit_are_counted_as_dropped(create_pool, read_trace, max_event_count):
    pool = create_pool(2)
    pool.start_trace(max_event_count)
    list(pool.map(int, range(3000)))
    trace = read_trace(pool)
    assert max_event_count - 1 <= len(trace.slices) <= max_event_count
    assert len(trace.slices) + trace.dropped_event_count == 3000


def test_failed_write_stops_tracing_and_keeps_the_events(create_pool, read_trace, tmp_path):
    pool = create_pool(1)
    pool.start_trace()
    pool.submit(int).result()
    with pytest.raises(FileNotFoundError, match="missing"):
        pool.write_trace(tmp_path / "missing/trace.json")
    with pytest.raises(PermissionError if IS_WINDOWS else IsADirectoryError):
        pool.write_trace(tmp_path)
    pool.submit(str).result()
    assert [event["name"] for event in read_trace(pool).slices] == ["int"]


def test_each_trace_is_started_and_written_once(create_pool, latch, read_trace):
    pool = create_pool(1)
    pool.start_trace()
    with pytest.raises(ValueError, match="in progress"):
        pool.start_trace()
    latch.block_workers(pool)
    read_trace(pool)
    with pytest.raises(ValueError, match="no trace"):
        read_trace(pool)
    pool.start_trace()
    latch.open()
    pool.submit(int).result()
    assert [event["name"] for event in read_trace(pool).slices] == ["int"]
