"""Parses the metrics with the Prometheus client library, and checks them with promtool."""

import os
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

SPECIAL_CHARACTER_NAMES = [
    "",
    "two words",
    'say "hi"',
    "back\\slash\\",
    "\\n",
    "line\nbreak",
    '"} 1\nforged{pool="x',
    "a,b={c} # d",
    "%s%n{}",
    "tab\tand\rreturn",
    "näïve 糸巻き 🧵",
    "long" * 100,
]


# Includes a duplicate, and two that are equal once invalid UTF-8 has been replaced.
OTHER_POOL_NAMES = ["other", "pool", b"\xfe", b"\xff"]


def get_text(name, measure_latency=1, other_names=()):
    command = [os.environ["PRINT_METRICS"], name, str(measure_latency), *other_names]
    return subprocess.check_output(command, timeout=60).decode()


def get_families(name, measure_latency=1, other_names=()):
    return list(text_string_to_metric_families(get_text(name, measure_latency, other_names)))


def get_samples(families):
    return [sample for family in families for sample in family.samples]


def get_values(families):
    """Returns each sample value, keyed by its name and its labels other than `pool`."""
    samples = get_samples(families)
    values = {
        " ".join([s.name, *(value for key, value in s.labels.items() if key != "pool")]): s.value
        for s in samples
    }
    assert len(values) == len(samples)
    return values


def test_each_statistic_is_exported_under_its_metric_name():
    assert get_values(get_families("pool", measure_latency=0)) == {
        "bobbin_state running": 1,
        "bobbin_state shutdown": 0,
        "bobbin_state stop": 0,
        "bobbin_state tidying": 0,
        "bobbin_state terminated": 0,
        "bobbin_core_threads": 2,
        "bobbin_max_threads": 3,
        "bobbin_threads": 3,
        "bobbin_largest_threads": 3,
        "bobbin_threads_started_total": 3,
        "bobbin_active_tasks": 3,
        "bobbin_queued_tasks": 4,
        "bobbin_scheduled_tasks": 8,
        "bobbin_tasks_submitted_total": 37,
        "bobbin_tasks_rejected_total": 7,
        "bobbin_tasks_ended_total completed": 11,
        "bobbin_tasks_ended_total failed": 5,
        "bobbin_tasks_ended_total interrupted": 0,
        "bobbin_tasks_ended_total cancelled": 0,
        "bobbin_tasks_ended_total discarded": 6,
        "bobbin_tasks_ended_total expired": 0,
    }


def test_names_and_types_follow_prometheus_conventions():
    for family in get_families("pool"):
        assert family.documentation
        name = family.samples[0].name
        kind = {"total": "counter", "seconds": "summary"}.get(name.rpartition("_")[2], "gauge")
        kind = "histogram" if family.name.endswith("_duration_seconds") else kind
        assert family.type == kind, name


def test_latencies_are_summaries_in_seconds():
    values = get_values(get_families("pool"))
    # Eleven of the sixteen finished tasks slept for a millisecond.
    assert values["bobbin_task_run_seconds_count"] == 16
    assert 0.011 * 0.95 <= values["bobbin_task_run_seconds_sum"] < 180
    assert 0.001 * 0.95 <= values["bobbin_task_run_seconds 0.5"] < 60
    assert values["bobbin_task_wait_seconds_count"] >= 16
    waits = [values[f"bobbin_task_wait_seconds {q}"] for q in (0.5, 0.9, 0.99, 0.999)]
    assert waits == sorted(waits)
    assert 0 < waits[-1] < 60


@pytest.mark.parametrize("name", SPECIAL_CHARACTER_NAMES, ids=lambda name: ascii(name[:20]))
def test_pool_name_is_escaped_as_label_value(name):
    families = get_families(name)
    assert {sample.labels["pool"] for sample in get_samples(families)} == {name}
    assert get_values(families).keys() == get_values(get_families("plain")).keys()


def test_histogram_buckets_are_cumulative_and_in_seconds():
    values = get_values(get_families("pool"))
    name = "bobbin_task_run_duration_seconds"
    buckets = {float(key.split()[1]): n for key, n in values.items() if f"{name}_bucket" in key}
    assert list(buckets) == sorted(buckets) and list(buckets.values()) == sorted(buckets.values())
    # Eleven of the sixteen finished tasks slept for a millisecond.
    assert buckets[0.0005] <= 5
    assert buckets[50] == buckets[float("inf")] == values[f"{name}_count"] == 16
    assert values[f"{name}_sum"] == values["bobbin_task_run_seconds_sum"]


def test_several_pools_have_unique_families_and_series():
    families = get_families("pool", other_names=OTHER_POOL_NAMES)
    assert [family.name for family in families] == [family.name for family in get_families("pool")]
    samples = get_samples(families)
    assert len({(s.name, *s.labels.items()) for s in samples}) == len(samples)
    submitted = [s for s in samples if s.name == "bobbin_tasks_submitted_total"]
    assert [(s.labels["pool"], "pool_id" in s.labels, s.value) for s in submitted] == [
        ("other", False, 0),
        ("pool", True, 37),
        ("pool", True, 0),
        ("\ufffd", True, 0),
        ("\ufffd", True, 0),
    ]


@pytest.mark.skipif(
    not shutil.which("promtool") and not os.environ.get("CI"), reason="promtool is not installed"
)
def test_promtool_accepts_several_pools():
    text = get_text("pool", other_names=OTHER_POOL_NAMES)
    subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True, timeout=60)
