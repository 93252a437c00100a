"""Fails if a panic could unwind out of an export, or if a test of every export omits one."""

import re
import sys
from pathlib import Path

TEST_DIRECTORY = Path(__file__).parent
ROOT = TEST_DIRECTORY.parent.parent

COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"', re.DOTALL)
DECLARATION = re.compile(r"\b(bobbin_\w+)\(([^;]*)\);")
HANDLE = re.compile(r"(struct )?bobbin_(pool|future|group|completions|promise|strand) \*\w")
SIZED_STRUCT = re.compile(r"bobbin_(config|task_options|stats|worker_info) \*")


def read_code(*paths: Path) -> str:
    return "".join(COMMENT_OR_STRING.sub("", path.read_text()) for path in paths)


def find_closing_bracket(code: str, opening: int) -> int:
    """Returns the index of the bracket that matches the one at index `opening`."""
    depth = 0
    for index in range(opening, len(code)):
        depth += (code[index] in "({[") - (code[index] in ")}]")
        if depth == 0:
            return index
    raise ValueError(f"unclosed bracket: {code[opening : opening + 60]}")


def catches_panics(export: str, rust: str) -> bool:
    """Returns whether the export's entire body is one call of a panic-catching wrapper."""
    definition = re.search(rf"\bfn {export}\(", rust)
    if not definition:
        return False
    start = rust.index("{", find_closing_bracket(rust, definition.end() - 1))
    body = rust[start + 1 : find_closing_bracket(rust, start)].strip().rstrip(";")
    call = re.match(r"catch_ffi_panic(_or)?\(", body)
    return call is not None and find_closing_bracket(body, call.end() - 1) == len(body) - 1


def get_required_test_files(parameters: str) -> list[tuple[str, ...]]:
    """Returns groups of test files. Each group must call an export with these `parameters`."""
    takes_handle = HANDLE.match(parameters) is not None
    file_groups: list[tuple[str, ...]] = [("allocator/allocation_failures.c",)]
    if takes_handle:
        file_groups.append(("support/handles.c",))
    if not takes_handle or "," in parameters:
        file_groups.append(("arguments.c", "support/blocking_calls.c"))
    if SIZED_STRUCT.search(parameters):
        file_groups.append(("struct_sizes.c",))
    return file_groups


def find_errors(export: str, parameters: str, rust: str) -> list[str]:
    errors = [
        f"is not called in {files[0]}"
        for files in get_required_test_files(parameters)
        if f"{export}(" not in read_code(*(TEST_DIRECTORY / file for file in files))
    ]
    if not catches_panics(export, rust):
        errors.append("could unwind: its body is not one call of a panic-catching wrapper")
    return errors


def check_that_errors_are_detected() -> None:
    for body in [
        "work()",
        "work(); catch_ffi_panic(|| rest())",
        "catch_ffi_panic(|| work()).unwrap()",
    ]:
        assert not catches_panics("bobbin_new", f"fn bobbin_new() {{ {body} }}"), body
    wrapped_source = "fn bobbin_new() { catch_ffi_panic(|| { work() }) }"
    parameters = "bobbin_pool *pool, bobbin_stats *out"
    assert len(find_errors("bobbin_new", parameters, wrapped_source)) == 4


def main() -> int:
    check_that_errors_are_detected()
    rust = read_code(*sorted((ROOT / "src/ffi").rglob("*.rs")))
    exports = dict(DECLARATION.findall(read_code(ROOT / "include/bobbin.h")))
    defined = set(re.findall(r"\bfn (bobbin_\w+)\(", rust))
    assert exports, "the header declares no function"
    assert set(exports) == defined, f"in the header or src/ffi only: {set(exports) ^ defined}"

    failed_count = 0
    for export, parameters in exports.items():
        errors = find_errors(export, parameters, rust)
        failed_count += bool(errors)
        for error in errors:
            print(f"FAILED {export} {error}")
    print(f"{len(exports) - failed_count} passed, {failed_count} failed")
    return 1 if failed_count else 0


if __name__ == "__main__":
    sys.exit(main())
