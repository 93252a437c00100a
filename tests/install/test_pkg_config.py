"""C89 programs built outside the checkout with the flags that pkg-config prints."""

import shutil

import pytest
from support import (
    TEST_DIRECTORY,
    VERSION,
    assert_program_runs,
    run_command,
    run_make,
    run_pkg_config,
)

C89_FLAGS = ["-std=c89", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-pthread"]


def build_consumer(directory, *flags):
    source = shutil.copy(TEST_DIRECTORY / "consumer.c", directory)
    run_command("cc", *C89_FLAGS, source, *flags, "-o", directory / "consumer")
    return directory / "consumer"


def test_modversion_matches_crate_version(prefix):
    assert run_pkg_config(prefix / "lib", "--modversion") == [VERSION]


def test_shared_program_requires_only_the_soname(prefix, tmp_path):
    program = build_consumer(tmp_path, *run_pkg_config(prefix / "lib", "--cflags", "--libs"))
    shutil.copy(prefix / "lib/libbobbin.so.0", tmp_path)
    assert_program_runs(program, shared=True, LD_LIBRARY_PATH=tmp_path)


def test_fully_static_program_runs(prefix, tmp_path):
    flags = run_pkg_config(prefix / "lib", "--static", "--cflags", "--libs")
    assert_program_runs(build_consumer(tmp_path, "-static", *flags), shared=False)


def test_dynamic_program_links_static_archive(prefix, tmp_path):
    flags = run_pkg_config(prefix / "lib", "--cflags", "--libs-only-L")
    assert_program_runs(
        build_consumer(tmp_path, *flags, "-l:libbobbin.a", "-ldl", "-lm"), shared=False
    )


def test_special_characters_in_directories_are_escaped(project, tmp_path):
    prefix = tmp_path / 'it\'s a "b" & c|d #e \\f'
    libdir = prefix / "lib 64"
    run_make(project, "install", f"PREFIX={prefix}", f"LIBDIR={libdir}")
    program = build_consumer(tmp_path, *run_pkg_config(libdir, "--cflags", "--libs"))
    assert_program_runs(program, shared=True, LD_LIBRARY_PATH=libdir)


@pytest.mark.parametrize("lto", ["off", "fat"])
def test_archive_links_with_another_rust_archive(prefix, tmp_path, lto):
    other_archive = tmp_path / "libother_archive.a"
    options = ["--edition=2021", "--crate-type=staticlib", f"-Clto={lto}"]
    run_command("rustc", *options, TEST_DIRECTORY / "other_archive.rs", "-o", other_archive)

    flags = ["-DWITH_OTHER_ARCHIVE", *run_pkg_config(prefix / "lib", "--cflags")]
    archives = [prefix / "lib/libbobbin.a", other_archive]
    for order in (archives, archives[::-1]):
        assert_program_runs(build_consumer(tmp_path, *flags, *order, "-ldl", "-lm"), shared=False)
