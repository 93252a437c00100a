"""The files that `make install` writes and `make uninstall` removes."""

import os

import pytest
from support import ROOT, VERSION, CommandError, run_make, run_pkg_config

LIBRARY_FILES = {
    f"libbobbin.so.{VERSION}",
    "libbobbin.so.0",
    "libbobbin.so",
    "libbobbin.a",
    "bobbin/tsan.supp",
    "pkgconfig/bobbin.pc",
    "cmake/bobbin/bobbin-config.cmake",
    "cmake/bobbin/bobbin-config-version.cmake",
    "cmake/bobbin/bobbin-targets.cmake",
}


def list_files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


def test_install_writes_libraries_and_every_header(prefix):
    assert {path.name for path in prefix.iterdir()} == {"include", "lib"}
    assert list_files(prefix / "lib") == LIBRARY_FILES
    assert list_files(prefix / "include") == list_files(ROOT / "include")
    assert os.readlink(prefix / "lib/libbobbin.so") == "libbobbin.so.0"
    assert os.readlink(prefix / "lib/libbobbin.so.0") == f"libbobbin.so.{VERSION}"


def test_destdir_is_not_embedded_in_installed_files(project, tmp_path):
    stage, final = tmp_path / "stage", tmp_path / "final"
    run_make(project, "install", f"DESTDIR={stage}", f"PREFIX={final}")
    assert not final.exists()

    staged = stage / final.relative_to("/")
    flags = run_pkg_config(staged / "lib", "--cflags", "--libs")
    assert flags == [f"-I{final}/include", f"-L{final}/lib", "-lbobbin"]
    assert [name for name in list_files(stage) if bytes(stage) in (stage / name).read_bytes()] == []


def test_install_is_world_readable_under_strict_umask(project, tmp_path):
    previous = os.umask(0o077)
    try:
        run_make(project, "install", f"DESTDIR={tmp_path}")
    finally:
        os.umask(previous)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o644, 0o755}


def test_reinstall_replaces_open_library_with_new_inode(project, tmp_path):
    library = tmp_path / "lib/libbobbin.so.0"
    run_make(project, "install", f"PREFIX={tmp_path}")
    with library.open("rb") as in_use:
        run_make(project, "install", f"PREFIX={tmp_path}")
        assert os.fstat(in_use.fileno()).st_ino != library.stat().st_ino


def test_uninstall_removes_only_installed_files(project, tmp_path):
    settings = f"DESTDIR={tmp_path}", "PREFIX=/a b"
    run_make(project, "install", *settings)
    unrelated_files = {"a b/lib/libother.so", "a b/lib/pkgconfig/other.pc", "a b/include/other.h"}
    for name in unrelated_files:
        (tmp_path / name).touch()

    for _ in range(2):
        run_make(project, "uninstall", *settings)
        assert list_files(tmp_path) == unrelated_files
        assert list(tmp_path.rglob("*bobbin*")) == []


@pytest.mark.parametrize("name", ["PREFIX", "LIBDIR", "INCLUDEDIR"])
def test_relative_directory_is_rejected_before_any_write(project, tmp_path, name):
    with pytest.raises(CommandError, match=f"{name} must be an absolute path, not 'here'"):
        run_make(project, "install", f"DESTDIR={tmp_path}/", f"{name}=here")
    assert list(tmp_path.iterdir()) == []
