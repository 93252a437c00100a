"""Compares a header's ABI with the ABI record. When run as a script, rewrites the record."""

import argparse
from pathlib import Path

from header import describe_abi

HEADING = "# The ABI of libbobbin.so.0 on 64-bit Linux. Written by `make abi-record`.\n"


def read_record(record: Path) -> list[str]:
    return [line for line in record.read_text().splitlines() if not line.startswith("#")]


def _parse_byte_count(description: str) -> int:
    return int(description.removesuffix(" bytes"))


def find_breaking_changes(recorded: list[str], current: list[str]) -> list[str]:
    """Returns the differences that could break a program built for `recorded` on `current`."""
    old = dict(line.split(": ", 1) for line in recorded)
    new = dict(line.split(": ", 1) for line in current)
    changes = []

    for name, old_description in old.items():
        if name not in new:
            changes.append(f"{name} was removed")
        elif new[name] != old_description:
            struct_grew = name.startswith("struct ") and _parse_byte_count(
                new[name]
            ) > _parse_byte_count(old_description)
            if not struct_grew:
                changes.append(f"{name} changed from `{old_description}` to `{new[name]}`")

    # A field added in padding changes no offset, but old programs leave that padding uninitialized.
    for name, description in new.items():
        if name.startswith("field ") and name not in old:
            struct = name.removeprefix("field ").partition(".")[0]
            old_size = _parse_byte_count(old.get(f"struct {struct}", "0 bytes"))
            if int(description.rpartition(" at ")[2]) < old_size:
                changes.append(f"{name} was added inside the struct's first {old_size} bytes")

    return changes


def main() -> None:
    parser = argparse.ArgumentParser(description="Rewrite the record of the ABI.")
    parser.add_argument("header", type=Path)
    parser.add_argument("record", type=Path)
    arguments = parser.parse_args()

    current = describe_abi(arguments.header)
    for change in find_breaking_changes(read_record(arguments.record), current):
        print(f"warning: this breaks existing programs: {change}")
    arguments.record.write_text(HEADING + "".join(f"{line}\n" for line in current))


if __name__ == "__main__":
    main()
