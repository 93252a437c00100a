"""The results of a run, their JSON format, and the merging of partial runs."""

from __future__ import annotations

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class CaseResult:
    title: str
    settings: dict[str, int]
    # By implementation and metric: one sample per round.
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    # The mean number of cores that other processes or virtual machines used.
    background_load: float = 0
    duration_seconds: float = 0

    def add_sample(self, implementation: str, values: dict[str, float]) -> None:
        for metric, value in values.items():
            self.samples.setdefault(implementation, {}).setdefault(metric, []).append(value)

    def get_median(self, implementation: str, metric: str) -> float | None:
        values = self.samples.get(implementation, {}).get(metric)
        return statistics.median(values) if values else None


@dataclass
class Results:
    machine: str = ""
    date: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    cases: dict[str, CaseResult] = field(default_factory=dict)

    @property
    def failures(self) -> list[str]:
        return [failure for case in self.cases.values() for failure in case.failures]

    def get_median(self, case: str, implementation: str, metric: str) -> float | None:
        return self.cases[case].get_median(implementation, metric) if case in self.cases else None

    def merge(self, later: Results) -> None:
        """Adds the cases of `later`. A case in both is replaced whole, so that every ratio still
        compares samples from the same interleaved rounds."""
        if later.machine != self.machine:
            raise ValueError(f"cannot merge results from '{self.machine}' and '{later.machine}'")
        self.date = max(self.date, later.date)
        self.versions |= later.versions
        self.missing = list(dict.fromkeys(self.missing + later.missing))
        self.cases |= later.cases

    def save(self, path: Path) -> None:
        """Replaces `path` atomically, so that an interrupted run leaves a valid file."""
        temporary_path = path.with_name(f"{path.name}.tmp")
        temporary_path.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")
        temporary_path.replace(path)


def load_results(path: Path) -> Results:
    try:
        fields = json.loads(path.read_text(encoding="utf-8"))
        cases = {name: CaseResult(**case) for name, case in fields.pop("cases").items()}
        return Results(cases=cases, **fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is not a results file: {error!r}") from error


def load_and_merge(paths: Sequence[Path]) -> Results:
    results = load_results(paths[0])
    for path in paths[1:]:
        results.merge(load_results(path))
    return results
