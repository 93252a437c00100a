"""The symbols that the libraries export, and the glibc versions that they require."""

import subprocess
from pathlib import Path

import pytest
from exports import find_mismatches

ROOT = Path(__file__).parents[2]
HEADER = ROOT / "include/bobbin.h"


def build_library(path, source, *flags):
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", *flags, "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


@pytest.mark.parametrize("name", ["libbobbin.so.0", "libbobbin.a"])
def test_library_exports_exactly_the_declared_functions(name):
    assert find_mismatches(HEADER, ROOT / "build/lib" / name) == []


def test_undeclared_and_missing_symbols_are_reported(tmp_path):
    header = tmp_path / "sample.h"
    header.write_text("void present(void); void missing(void);")
    library = build_library(tmp_path / "sample.so", "void present(void) {} int extra;")
    assert find_mismatches(header, library) == [
        "sample.so exports undeclared extra",
        "sample.so does not define missing",
    ]


def test_runtime_symbols_in_cargo_archive_are_reported():
    mismatches = find_mismatches(HEADER, ROOT / "target/release/libbobbin.a")
    assert "libbobbin.a exports undeclared rust_eh_personality" in mismatches


def check_glibc(library):
    command = [ROOT / "packaging/check-glibc.sh", "2.17", library]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("version", "is_compatible"),
    [("2.2.5", True), ("2.9", True), ("2.17", True)]
    + [(version, False) for version in ("2.17.1", "2.18", "2.100", "3.0", "ABI_DT_RELR")],
)
def test_glibc_check_rejects_versions_above_minimum(tmp_path, version, is_compatible):
    script = tmp_path / "versions"
    script.write_text(f"GLIBC_{version} {{ global: needed; }};")
    provider = build_library(
        tmp_path / "provider.so", "void needed(void) {}", f"-Wl,--version-script={script}"
    )
    source = "void needed(void); void use(void) { needed(); }"
    result = check_glibc(build_library(tmp_path / "user.so", source, "-nostdlib", provider))
    assert (result.returncode == 0) == is_compatible
    assert (f"needs GLIBC_{version}: needed" in result.stderr) != is_compatible


@pytest.mark.parametrize(
    ("attribute", "is_compatible"), [("", False), ("__attribute__((weak))", True)]
)
def test_glibc_check_accepts_unversioned_symbol_only_if_weak(tmp_path, attribute, is_compatible):
    source = f"{attribute} void newer(void); void use(void) {{ newer(); }}"
    result = check_glibc(build_library(tmp_path / "user.so", source, "-nostdlib"))
    assert (result.returncode == 0) == is_compatible
    assert ("needs newer" in result.stderr) != is_compatible


def test_glibc_check_rejects_non_library_file():
    assert check_glibc(HEADER).returncode != 0
