"""The header compiles under every C and C++ standard that a host might use."""

import re
import subprocess
from pathlib import Path

import pytest
from header import describe_abi

INCLUDE = Path(__file__).parents[2] / "include"
STRICT_FLAGS = ["-pedantic-errors", "-Wall", "-Wextra", "-Wundef", "-Werror", "-fsyntax-only"]


@pytest.fixture(scope="module")
def source():
    """Returns a program that includes the header twice and expands each macro, because the compiler
    does not check an unused macro."""
    text = "\n".join(describe_abi(INCLUDE / "bobbin.h"))
    uses = re.findall(r"^constant (\w+)", text, flags=re.MULTILINE)
    uses += [f"{name}(1.5)" for name in re.findall(r"^macro (\w+)", text, flags=re.MULTILINE)]
    body = "".join(f"(void){use};\n" for use in uses)
    return f"#include <bobbin.h>\n#include <bobbin.h>\nint main(void) {{\n{body}return 0;\n}}\n"


@pytest.mark.parametrize("standard", ["c89", "c99", "c11", "c17", "c++98", "c++11", "c++20"])
def test_header_compiles_standalone(source, standard):
    language = "c++" if "++" in standard else "c"
    command = ["cc", f"-std={standard}", *STRICT_FLAGS, f"-I{INCLUDE}", "-x", language, "-"]
    assert subprocess.run(command, input=source, text=True).returncode == 0
