"""The Prometheus metrics of several executors."""

import prometheus_client
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import get_script_output

import bobbin


def test_format_metrics_writes_each_family_once(create_pool):
    pools = [create_pool(1, "disk"), create_pool(2, "network")]
    families = list(text_string_to_metric_families(bobbin.format_metrics(pools)))
    (samples,) = [family.samples for family in families if family.name == "bobbin_max_threads"]
    assert {s.labels["pool"]: s.value for s in samples} == {"disk": 1, "network": 2}
    with pytest.raises(TypeError, match="executor"):
        bobbin.format_metrics([None])


def test_registered_collector_reports_current_values_of_its_executors(create_pool):
    disk, network = create_pool(1, "disk"), create_pool(1, "network", measure_latency=True)
    registry = prometheus_client.CollectorRegistry(auto_describe=True)
    collector = bobbin.MetricsCollector([disk])
    registry.register(collector)
    collector.add(network)
    network.submit(int)
    network.wait_idle()

    get_value = registry.get_sample_value
    assert get_value("bobbin_tasks_submitted_total", {"pool": "disk"}) == 0
    assert get_value("bobbin_tasks_submitted_total", {"pool": "network"}) == 1
    bucket = 'bobbin_task_run_duration_seconds_bucket{le="+Inf",pool="network"} 1.0'
    assert bucket in prometheus_client.generate_latest(registry).decode()
    collector.remove(disk)
    assert get_value("bobbin_tasks_submitted_total", {"pool": "disk"}) is None


def test_creating_collector_does_not_import_prometheus_client():
    source = """
        import sys, bobbin
        bobbin.MetricsCollector([bobbin.ThreadPoolExecutor()])
        print("prometheus_client" in sys.modules)
    """
    assert get_script_output(source) == ["False"]
