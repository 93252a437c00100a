"""The definition of a benchmark case, and how --scale and --seed resize it."""

from __future__ import annotations

import math
import os
import random
from dataclasses import dataclass, replace

from .implementations import BOBBIN, Names
from .targets import Target

CPU_COUNT = len(os.sched_getaffinity(0))
SCALES = {"small": 0.01, "large": 1, "huge": 10}
SEEDED_SETTINGS = {"n", "workers", "producers", "capacity", "batch", "window", "strands"}


@dataclass(frozen=True)
class Case:
    name: str
    title: str  # a format string over the settings
    workload: str  # a workload of harness/main.c
    settings: dict[str, int]
    peers: Names
    targets: tuple[Target, ...] = ()
    regression_targets: tuple[Target, ...] = ()  # apply only with --baseline-library
    interfaces: Names = ("bobbin-c",)  # bobbin's interfaces that are measured by default
    supported_interfaces: Names = BOBBIN  # those that --all-interfaces measures
    required_symbol: str = "bobbin_execute"  # a baseline library without it skips the case
    is_default: bool = True  # if not, the case runs only when --workloads selects it
    is_pinned: bool = False
    is_deterministic: bool = False  # a count, not a timing, so one round suffices
    fixed_settings: Names = ()  # settings that no scale or seed may change
    growth_base: float | None = None  # set if the work is proportional to growth_base ** n

    def resize(self, scale: str, seed: int | None) -> Case:
        settings = {"workers": CPU_COUNT, "ms": 30, **self.settings}
        if scale == "huge":
            settings["ms"] *= 10
        for key in SEEDED_SETTINGS.intersection(settings).difference(self.fixed_settings):
            factor = SCALES[scale] if key == "n" else 1
            if seed is not None:
                # Equal settings get equal factors, so that related cases stay comparable.
                factor *= 2 ** random.Random(f"{seed} {key} {settings[key]}").uniform(-1, 1.5)
            if key == "n" and self.growth_base:
                settings[key] = max(4, settings[key] + round(math.log(factor, self.growth_base)))
            else:
                settings[key] = max(1, round(settings[key] * factor))
        return replace(self, settings=settings)
