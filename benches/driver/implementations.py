"""The measured implementations, and the programs in build/bench that run them."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM_DIRECTORY = ROOT / "build" / "bench"

TITLES = {
    "bobbin-c": "bobbin C",
    "bobbin-cpp": "bobbin C++",
    "bobbin-rust": "bobbin Rust",
    "jdk": "JDK",
    "tbb": "oneTBB",
    "rayon": "rayon",
    "glib": "GLib",
    "asio": "Boost.Asio",
    "folly": "folly",
    "taskflow": "Taskflow",
    "taskflow-async": "Taskflow async",
    "dispatch": "libdispatch",
    "htslib": "htslib",
    "openmp": "OpenMP",
    "chili": "chili",
    "forte": "forte",
    "mutex-pool": "mutex pool",
    "ring": "ring",
    "claiming-ring": "claiming ring",
    "pthread": "pthread",
}

Names = tuple[str, ...]


def exclude_names(names: Names, *excluded: str) -> Names:
    return tuple(name for name in names if name not in excluded)


BOBBIN = ("bobbin-c", "bobbin-cpp", "bobbin-rust")
CPP = ("tbb", "asio", "folly", "taskflow")
NATIVE = (*CPP, "rayon", "glib")
POOLS = ("jdk", *NATIVE)
# oneTBB's workers spin through idle periods of 1 ms, as the CPU time of `low-rate` shows.
SLEEPING_POOLS = exclude_names(POOLS, "tbb")
# Taskflow's workers spin for a quarter of the time between bursts.
NON_SPINNING_POOLS = exclude_names(SLEEPING_POOLS, "taskflow")

# The name of the first --baseline-library. Further ones have a numeric suffix.
BASELINE_BUILD = "baseline-build"


def get_title(name: str) -> str:
    return TITLES.get(name, name.replace("-", " "))


def is_baseline_build(name: str) -> bool:
    return name.startswith(BASELINE_BUILD)


@dataclass(frozen=True)
class Implementation:
    name: str
    program: Path
    library: Path | None = None  # replaces the libbobbin that the program was linked with
    extra_arguments: tuple[str, ...] = ()

    @property
    def is_resident(self) -> bool:
        """Whether one process runs all rounds of a case, to amortize the JIT's warm-up."""
        return self.name == "jdk"

    def build_command(self, *arguments: str) -> list[str]:
        environment = ["env", f"LD_LIBRARY_PATH={self.library.parent}"] if self.library else []
        return [*environment, str(self.program), *arguments, *self.extra_arguments]

    def has_symbol(self, symbol: str) -> bool:
        """Returns False if the replacement library does not export `symbol`."""
        return self.library is None or hasattr(ctypes.CDLL(str(self.library)), symbol)


def get_implementation(name: str) -> Implementation:
    if name == "taskflow-async":
        program = PROGRAM_DIRECTORY / "taskflow"
        return Implementation(name, program, extra_arguments=("dynamic_graph=1",))
    return Implementation(name, PROGRAM_DIRECTORY / name)


def make_baseline_builds(directories: list[Path]) -> list[Implementation]:
    """Returns bobbin's C implementation once for the library in each directory."""
    builds = []
    for number, directory in enumerate(directories, start=1):
        library = directory.resolve() / "libbobbin.so.0"
        if not library.is_file():
            raise ValueError(f"--baseline-library: {library} does not exist")
        name = BASELINE_BUILD if number == 1 else f"{BASELINE_BUILD}-{number}"
        # A program beside the library was compiled with that library's struct sizes.
        program = library.with_name("bobbin-c")
        if not program.exists():
            program = PROGRAM_DIRECTORY / "bobbin-c"
        builds.append(Implementation(name, program, library))
    return builds
