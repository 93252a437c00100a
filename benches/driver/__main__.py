"""Compares bobbin with its peers. `make bench-build` builds the programs that this runs."""

from __future__ import annotations

import argparse
import datetime
import shlex
import sys
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from . import report, runner, scaling
from .case import CPU_COUNT, SCALES, Case
from .cases import CASES
from .implementations import (
    ROOT,
    TITLES,
    Implementation,
    get_implementation,
    make_baseline_builds,
)
from .publish import publish
from .results import Results, load_and_merge, load_results

Parser = argparse.ArgumentParser
Options = argparse.Namespace
Plan = list[tuple[Case, list[Implementation]]]


def parse_positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def make_parser() -> Parser:
    selection = Parser(add_help=False)
    add_option = selection.add_argument
    add_option("-w", "--workloads", help="comma-separated names or globs; '*' adds optional cases")
    add_option("-i", "--implementations", default="*", help=f"likewise, from: {' '.join(TITLES)}")
    add_option("--all-interfaces", action="store_true", help="also measure C++ and Rust everywhere")
    add_option("--scale", choices=SCALES, default="large", help="small is 0.01x large; huge is 10x")
    add_option(
        "--seed", type=int, help="multiply each size and thread count by a random 0.5 to 2.8"
    )
    add_option("--pin", action="store_true", help="run every case on one CPU")
    add_option(
        "--baseline-library",
        type=Path,
        action="append",
        default=[],
        metavar="DIRECTORY",
        help="also run bobbin C against the libbobbin.so.0 in DIRECTORY; may be repeated",
    )
    measurement = Parser(add_help=False, parents=[selection])
    add_option = measurement.add_argument
    add_option("-r", "--rounds", type=parse_positive_integer, default=15, help="samples per median")
    add_option("--json", type=Path, help="save the results to this file after each case")
    add_option("--resume", action="store_true", help="skip the cases that --json already holds")
    saved = Parser(add_help=False)
    saved.add_argument("json", type=Path, nargs="+", help="a later file's cases take precedence")

    parser = Parser(prog="python3 -m benches.driver", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def add_command(name: str, action: object, parent: Parser) -> Parser:
        subparser = commands.add_parser(name, parents=[parent], help=action.__doc__)
        subparser.set_defaults(action=action)
        return subparser

    add_command("run", run_benchmarks, measurement)
    add_option = add_command("sweep", run_sweep, measurement).add_argument
    add_option("--max-threads", type=parse_positive_integer, default=CPU_COUNT)
    add_option("--chart", type=Path, required=True, help="the SVG file to write")
    add_command("list", list_commands, selection)
    add_command("show", show_results, saved)
    add_option = add_command("publish", publish_results, Parser(add_help=False)).add_argument
    add_option("json", type=Path, nargs="+", help="a full run in each file")
    add_option("--python", type=Path, required=True, help="the output of `make bench-python`")
    add_option("--page", type=Path, default=ROOT / "docs" / "benchmarks.md")
    return parser


def match_names(patterns: str, names: Iterable[str]) -> list[str]:
    names, globs = list(names), patterns.split(",")
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            raise ValueError(f"'{glob}' matches none of: {' '.join(names)}")
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]


def make_plan(options: Options, cases: dict[str, Case]) -> Plan:
    selected_names = match_names(options.implementations, TITLES)
    baseline_builds = make_baseline_builds(options.baseline_library)
    case_names = [name for name, case in cases.items() if case.is_default]
    plan = []
    for case_name in match_names(options.workloads, cases) if options.workloads else case_names:
        case = cases[case_name].resize(options.scale, options.seed)
        interfaces = case.supported_interfaces if options.all_interfaces else case.interfaces
        names = [name for name in (*interfaces, *case.peers) if name in selected_names]
        implementations = [get_implementation(name) for name in names]
        if "bobbin-c" in names:
            implementations += [
                each for each in baseline_builds if each.has_symbol(case.required_symbol)
            ]
        if implementations:
            plan.append((replace(case, is_pinned=case.is_pinned or options.pin), implementations))
    if not plan:
        raise ValueError(
            "no selected implementation runs a selected workload; see --all-interfaces"
        )
    return plan


def measure_plan(options: Options, plan: Plan) -> Results:
    """Measures, prints and saves each case of `plan` in turn."""
    if options.resume and not options.json:
        raise ValueError("--resume requires --json")
    required = {each.name: each for _, implementations in plan for each in implementations}
    built = {name: each for name, each in required.items() if each.program.exists()}
    if not built:
        raise ValueError("no selected implementation is built: run `make bench-build`")
    results = Results(
        machine=runner.describe_machine(),
        date=datetime.date.today().isoformat(),
        versions={name: runner.get_version(each) for name, each in built.items()},
        missing=[name for name in required if name not in built],
    )
    if options.resume and options.json.exists():
        results.merge(load_results(options.json))
    print(f"{results.machine}. Median (min..max) of {options.rounds} rounds.\n")
    for case, implementations in plan:
        previous = results.cases.get(case.name)
        if previous and previous.settings == case.settings and not previous.failures:
            continue
        available = [each for each in implementations if each.name in built]
        results.cases[case.name] = runner.measure_case(case, available, options.rounds)
        print(report.format_case(case.name, results.cases[case.name]), flush=True)
        if options.json:
            results.save(options.json)
    return results


def run_benchmarks(options: Options) -> int:
    """measure the cases and evaluate their targets"""
    results = measure_plan(options, make_plan(options, CASES))
    print(report.format_summary(results))
    return 1 if results.failures else 0


def run_sweep(options: Options) -> int:
    """measure throughput by thread count and draw a chart"""
    results = measure_plan(options, make_plan(options, scaling.build_cases(options.max_threads)))
    options.chart.write_text(scaling.render_svg(results), encoding="utf-8")
    print(*report.generate_warnings(results), f"Wrote {options.chart}.", sep="\n")
    return 1 if results.failures else 0


def list_commands(options: Options) -> int:
    """print the command line of each measurement"""
    for case, implementations in make_plan(options, CASES):
        for implementation in implementations:
            print(f"{case.name:24} {shlex.join(runner.build_command(case, implementation))}")
    return 0


def show_results(options: Options) -> int:
    """merge saved results and print them"""
    results = load_and_merge(options.json)
    for name, result in results.cases.items():
        print(report.format_case(name, result))
    print(report.format_summary(results))
    return 0


def publish_results(options: Options) -> int:
    """write the range of several saved runs into the docs"""
    runs = list(map(load_results, options.json))
    publish(runs, options.page, options.python.read_text(encoding="utf-8"))
    return 0


if __name__ == "__main__":
    parsed_options = make_parser().parse_args()
    try:
        sys.exit(parsed_options.action(parsed_options))
    except (ValueError, OSError, runner.RunError) as error:
        sys.exit(f"error: {error}")
