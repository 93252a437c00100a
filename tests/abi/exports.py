"""Checks that each library's global symbols are exactly the functions that the header declares."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from header import get_function_names

# Hidden symbols are included: in an archive they can collide like default-visibility symbols.
DEFINED_SYMBOL = re.compile(r" (?:GLOBAL|WEAK|UNIQUE) .* (?:\d+|ABS|COM) (\S+)$", re.MULTILINE)


def get_global_symbols(library: Path) -> set[str]:
    table = "--symbols" if library.suffix == ".a" else "--dyn-syms"
    listing = subprocess.check_output(["readelf", "--wide", table, library], text=True)
    return set(DEFINED_SYMBOL.findall(listing))


def find_mismatches(header: Path, library: Path) -> list[str]:
    declared, defined = get_function_names(header), get_global_symbols(library)
    undeclared = [
        f"{library.name} exports undeclared {name}" for name in sorted(defined - declared)
    ]
    return undeclared + [
        f"{library.name} does not define {name}" for name in sorted(declared - defined)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("header", type=Path)
    parser.add_argument("libraries", type=Path, nargs="+")
    arguments = parser.parse_args()

    mismatches = [
        text for path in arguments.libraries for text in find_mismatches(arguments.header, path)
    ]
    if mismatches:
        sys.exit("\n".join(mismatches))


if __name__ == "__main__":
    main()
