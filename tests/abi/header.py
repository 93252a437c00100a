"""Extracts from a C header the ABI that compiled programs depend on."""

import re
import subprocess
import tempfile
from pathlib import Path

from pycparser import c_ast, c_generator, c_parser

# pycparser only needs to know that these are type names; sizes come from the C compiler.
STANDARD_TYPES = "typedef int size_t, int32_t, int64_t, uint32_t, uint64_t;\n"

LAYOUT_PROGRAM_PRELUDE = r"""
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#define IS_SIGNED(x) ((x) * 0 - 1 < 0)
#define CONSTANT(x) printf(IS_SIGNED(x) ? "constant %s: int%zu %jd\n" \
                                        : "constant %s: uint%zu %ju\n", \
                           #x, 8 * sizeof(x), (intmax_t)(x))
#define STRUCT(s) printf("struct %s: %zu bytes\n", #s, sizeof(s))
#define FIELD(s, f, type) printf("field %s.%s: %s at %zu\n", #s, #f, type, offsetof(s, f))
"""


class _DropNames(c_ast.NodeVisitor):
    def visit_TypeDecl(self, node: c_ast.TypeDecl) -> None:
        node.declname = None
        self.generic_visit(node)


def _format_type(declared: c_ast.Node) -> str:
    """Returns the type as C source without declarator names, which are not part of the ABI."""
    _DropNames().visit(declared)
    return str(c_generator.CGenerator().visit(c_ast.Typename(None, [], None, declared)))


def _preprocess(header: Path, *flags: str) -> str:
    text_without_includes = re.sub(r"^\s*#\s*include.*", "", header.read_text(), flags=re.MULTILINE)
    command = ["cc", "-E", "-P", *flags, "-x", "c", "-"]
    return subprocess.check_output(command, input=text_without_includes, text=True)


def _parse_declarations(header: Path) -> list[c_ast.Node]:
    unit = c_parser.CParser().parse(STANDARD_TYPES + _preprocess(header))
    return [node for node in unit.ext if node.coord.line > 1]


def _run_layout_program(header: Path, statements: list[str]) -> list[str]:
    source = LAYOUT_PROGRAM_PRELUDE + "int main(void) {\n" + ";\n".join(statements) + ";\n}\n"
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "program")
        command = ["cc", "-include", str(header), "-x", "c", "-", "-o", str(program)]
        subprocess.run(command, input=source, text=True, check=True)
        return subprocess.check_output([program], text=True).splitlines()


def get_function_names(header: Path) -> set[str]:
    return {node.name for node in _parse_declarations(header) if isinstance(node, c_ast.Decl)}


def describe_abi(header: Path) -> list[str]:
    """Returns one `KIND NAME: DESCRIPTION` line for each declaration and macro in `header`."""
    declared_entries, layout_statements = [], []

    macros = _preprocess(header, "-dM")
    # The version changes with every release, and is no part of the ABI.
    pattern = r"^#define (BOBBIN_(?!VERSION_)\w+)(\(.*?\))? (\S.*)"
    for name, parameters, body in sorted(re.findall(pattern, macros, flags=re.MULTILINE)):
        if parameters:
            declared_entries.append(f"macro {name}: {parameters} {body}")
        else:
            layout_statements.append(f"CONSTANT({name})")

    for node in _parse_declarations(header):
        inner = getattr(node.type, "type", None)
        if isinstance(node, c_ast.Decl):
            declared_entries.append(f"function {node.name}: {_format_type(node.type)}")
        elif isinstance(inner, c_ast.Struct) and inner.decls:
            layout_statements.append(f"STRUCT({node.name})")
            layout_statements += (
                f'FIELD({node.name}, {f.name}, "{_format_type(f.type)}")' for f in inner.decls
            )
        else:
            declared_entries.append(f"typedef {node.name}: {_format_type(node.type)}")

    return sorted(declared_entries) + _run_layout_program(header, layout_statements)
