"""Checks that the benchmarks run and that their checks can fail. No speed is asserted."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from . import report, runner, scaling
from .cases import CASES
from .implementations import (
    BOBBIN,
    PROGRAM_DIRECTORY,
    ROOT,
    get_implementation,
    make_baseline_builds,
)
from .publish import publish
from .results import CaseResult, Results, load_and_merge, load_results

LIBRARY_DIRECTORY = ROOT / "build" / "lib"
QUICK_OPTIONS = ("--scale=small", "--rounds=1", "--implementations=bobbin-c")


def run_driver(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "benches.driver", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)


def make_results(case: str, **samples: dict[str, float]) -> Results:
    result = CaseResult(case, {})
    for implementation, values in samples.items():
        result.add_sample(implementation.replace("_", "-"), values)
    return Results(cases={case: result})


def get_outcomes(results: Results) -> list[str]:
    return [row.outcome for row in report.build_rows(results)]


@pytest.mark.parametrize("name", CASES)
def test_bobbin_runs_each_task_once_and_reports_target_metrics(name: str) -> None:
    case = CASES[name].resize("small", None)
    tiny_settings = {"n": 8 if case.growth_base else 40, "ms": 2, "warmup_ms": 0}
    names = {"bobbin-c", "bobbin-cpp", "mutex-pool"} & {*case.supported_interfaces, *case.peers}
    tiny_case = replace(case, settings=case.settings | tiny_settings)
    result = runner.measure_case(tiny_case, list(map(get_implementation, names)), 1)
    assert result.failures == []
    samples = result.samples[min(names)]
    result.samples = dict.fromkeys((*case.interfaces, *case.peers, "baseline-build"), samples)
    rows = report.build_rows(Results(cases={"throughput-2": result, name: result}))
    assert all(row.comparison for row in rows if row.case == name)


@pytest.mark.parametrize("fault", ["none", "lose", "duplicate", "substitute"])
def test_checksum_detects_injected_fault(fault: str) -> None:
    command = [str(PROGRAM_DIRECTORY / "faulty"), "group", "n=100", "ms=1"]
    environment = os.environ | {"FAULT": fault}
    process = subprocess.run(command, env=environment, capture_output=True, timeout=60)
    is_detected = process.returncode == 1 and b"not every task ran once" in process.stderr
    assert process.returncode == 0 if fault == "none" else is_detected


def test_target_is_evaluated_against_its_best_baseline() -> None:
    results = make_results(
        "futures", bobbin_c={"ns": 20}, bobbin_cpp={"ns": 20}, jdk={"ns": 30}, tbb={"ns": 100}
    )
    assert [(row.outcome, *row.format_cells()[1:]) for row in report.build_rows(results)] == [
        ("MISSED", "30 (JDK)", "1.50x"),
        ("met", "100 (oneTBB)", "5.00x"),
    ]


@pytest.mark.parametrize(
    ("duration_ns", "expected"), [(100, "met"), (114, "met within 15%"), (116, "MISSED")]
)
def test_ratio_target_tolerates_15_percent(duration_ns: int, expected: str) -> None:
    results = make_results("group", bobbin_c={"ns": duration_ns}, jdk={"ns": 200})
    assert get_outcomes(results) == [expected]


def test_target_without_baseline_is_not_measured() -> None:
    assert get_outcomes(make_results("group", bobbin_c={"ns": 20})) == ["not measured"]


def make_full_run(bobbin_ns: float) -> Results:
    """Returns a run in which every metric is `bobbin_ns` for bobbin, and 100 for each peer."""
    results = Results()
    for name, case in CASES.items():
        results.cases[name] = result = CaseResult(name, {})
        for implementation in (*BOBBIN, *case.peers):
            value = bobbin_ns if implementation in BOBBIN else 100
            result.add_sample(implementation, dict.fromkeys(report.UNITS, value))
    return results


def test_page_shows_the_range_of_the_runs(tmp_path: Path) -> None:
    page = Path(shutil.copy(ROOT / "docs" / "benchmarks.md", tmp_path))
    publish([make_full_run(duration_ns) for duration_ns in (200, 8, 50)], page, "")
    assert "| cancels | 50 ns | 100 ns (JDK) | 0.50x to 12x |" in page.read_text(encoding="utf-8")


def test_publish_rejects_a_partial_run(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="no comparison for throughput-2"):
        publish([make_full_run(1), make_results("group")], tmp_path / "benchmarks.md", "")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "n" in case.settings])
def test_size_follows_scale_and_seed(name: str) -> None:
    case = CASES[name]
    small, large, huge = (
        case.resize(each, None).settings["n"] for each in ("small", "large", "huge")
    )
    assert small < large < huge
    assert len({case.resize("large", seed).settings["n"] for seed in range(20)}) > 1


def test_merge_replaces_whole_cases_and_keeps_the_others(tmp_path: Path) -> None:
    parts = [
        make_results("group", bobbin_c={"ns": 1}, jdk={"ns": 2}),
        make_results("tree", bobbin_c={"ns": 3}),
        make_results("group", bobbin_c={"ns": 4}),
    ]
    paths = [tmp_path / f"{index}.json" for index in range(len(parts))]
    for results, path in zip(parts, paths, strict=True):
        results.save(path)
    assert load_and_merge(paths).cases == parts[1].cases | parts[2].cases


def test_merge_rejects_results_from_another_machine() -> None:
    with pytest.raises(ValueError, match="cannot merge results from 'a' and 'b'"):
        Results(machine="a").merge(Results(machine="b"))


def test_resume_measures_only_the_missing_cases(tmp_path: Path) -> None:
    path = tmp_path / "results.json"
    run_driver("run", *QUICK_OPTIONS, "-w", "group", "--json", path).check_returncode()
    expected = load_results(path).cases["group"]
    run_driver("run", *QUICK_OPTIONS, "-w", "group,tree", "--json", path, "--resume")
    assert list(load_results(path).cases) == ["group", "tree"]
    assert load_results(path).cases["group"] == expected


def test_baseline_build_loads_the_given_library(tmp_path: Path) -> None:
    library = shutil.copy(LIBRARY_DIRECTORY / "libbobbin.so.0", tmp_path)
    [build] = make_baseline_builds([tmp_path])
    command = build.build_command("version")
    trace = subprocess.run(command, env=os.environ | {"LD_DEBUG": "libs"}, capture_output=True)
    assert f"calling init: {library}".encode() in trace.stderr
    assert build.has_symbol("bobbin_execute")
    assert not build.has_symbol("bobbin_no_such_function")


def test_baseline_build_is_compared_with_the_current_build() -> None:
    process = run_driver(
        "run", *QUICK_OPTIONS, "-w", "group", "--baseline-library", LIBRARY_DIRECTORY
    )
    assert process.returncode == 0
    assert "bobbin C  baseline build  ratio\ngroup" in process.stdout


def test_missing_baseline_library_is_rejected(tmp_path: Path) -> None:
    process = run_driver("run", "--baseline-library", tmp_path)
    assert process.returncode == 1
    assert f"{tmp_path}/libbobbin.so.0 does not exist" in process.stderr


def test_sweep_includes_powers_of_two_and_the_maximum() -> None:
    assert scaling.get_thread_counts(1) == [1]
    assert scaling.get_thread_counts(8) == [1, 2, 4, 8]
    assert scaling.get_thread_counts(12) == [1, 2, 4, 8, 12]


def test_sweep_draws_a_point_per_thread_count(tmp_path: Path) -> None:
    path = tmp_path / "scaling.svg"
    run_driver("sweep", *QUICK_OPTIONS, "--max-threads=3", "--chart", path).check_returncode()
    assert len(ElementTree.parse(path).findall(".//{*}circle")) == 3 * len(scaling.SWEEPS)
