"""Verifies each declaration of _library.py against bobbin.h with the C++ compiler.

As a script, it prints the assertions, for a cross compiler that the interpreter cannot run.
"""

import ctypes
import os
import re
import subprocess

from support import ROOT, requires_compiler

import bobbin
from bobbin import _library as lib

STRUCTS = {
    lib.Config: "bobbin_config",
    lib.TaskOptions: "bobbin_task_options",
    lib.Stats: "bobbin_stats",
    lib.WorkerInfo: "bobbin_worker_info",
}
UNDECLARED = {"try_submit": lib.submit.argtypes, "future_free": [ctypes.c_void_p]}
SCALARS = {
    None: "void",
    ctypes.c_int32: "int32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_double: "double",
    ctypes.c_char_p: "const char *",
    ctypes.c_void_p: "void *",
}

# A void * in Python matches any pointer. Other types must be equal, ignoring const.
PRELUDE = """
#include <bobbin.h>
#include <type_traits>
template <class Py, class C>
struct is_compatible : std::is_same<std::remove_cv_t<Py>, std::remove_cv_t<C>> {};
template <class Py, class C>
struct is_compatible<Py *, C *>
    : std::disjunction<std::is_void<Py>, is_compatible<Py, std::remove_cv_t<C>>> {};
template <class R, class... A, class S, class... B>
struct is_compatible<R(A...), S(B...)>
    : std::conjunction<is_compatible<R, S>, is_compatible<A, B>...> {};
template <class T> using ptr = T *;
"""


def format_type(ctype):
    if ctype in SCALARS or ctype in STRUCTS:
        return SCALARS.get(ctype) or STRUCTS[ctype]
    if issubclass(ctype, ctypes._Pointer):
        return f"ptr<{format_type(ctype._type_)}>"
    return f"ptr<{format_signature(ctype._restype_, ctype._argtypes_)}>"


def format_signature(result, parameters):
    return f"{format_type(result)}({', '.join(map(format_type, parameters))})"


def format_function_check(name, result, parameters):
    return f"is_compatible<{format_signature(result, parameters)}, decltype({name})>::value"


def generate_checks():
    for name, value in vars(lib).items():
        if re.fullmatch("[A-Z][A-Z_]*", name) and isinstance(value, int):
            yield f"BOBBIN_{name} == {value}{'u' * (value > lib.FOREVER)}ll"
        elif isinstance(value, ctypes._CFuncPtr) and not name.startswith("_"):
            parameters = UNDECLARED.get(name, value.argtypes)
            yield format_function_check(value.__name__, value.restype, parameters)
    for struct, name in STRUCTS.items():
        yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
        for field, ctype in struct._fields_:
            yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
            yield f"is_compatible<{format_type(ctype)}, decltype({name}::{field})>::value"


def format_source(conditions):
    return PRELUDE + "".join(f'static_assert({item}, "{item}");\n' for item in conditions)


def get_compiler_errors(conditions):
    source = format_source(conditions)
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsyntax-only", "-xc++", "-"]
    return subprocess.run(
        [*command, f"-I{ROOT}/include"], input=source, capture_output=True, text=True
    ).stderr


@requires_compiler
def test_every_declaration_matches_the_header():
    conditions = list(generate_checks())
    assert len(conditions) > 150
    assert get_compiler_errors(conditions) == ""


@requires_compiler
def test_incorrect_declaration_fails_to_compile():
    narrow = format_function_check("bobbin_sleep", ctypes.c_int32, [ctypes.c_int32])
    short = format_function_check("bobbin_future_wait", ctypes.c_int32, [ctypes.c_void_p])
    assert "error" in get_compiler_errors([narrow])
    assert "error" in get_compiler_errors([short])


def test_package_version_equals_crate_version():
    assert f'\nversion = "{bobbin.__version__}"\n' in (ROOT / "Cargo.toml").read_text()


if __name__ == "__main__":
    print(format_source(generate_checks()))
