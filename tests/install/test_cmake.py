"""Programs built outside the checkout with CMake, from an install and from a git URL."""

import fcntl
import os
import shutil

import pytest
from support import (
    ROOT,
    VERSION,
    CommandError,
    assert_shared_and_static_run,
    build_with_cmake,
    configure_cmake,
    copy_sources,
    run_command,
    run_make,
)

FIND_PACKAGE = "find_package(bobbin REQUIRED)"
MAJOR = int(VERSION.partition(".")[0])


def test_cpp_program_links_against_relocated_install(project, tmp_path):
    run_make(project, "install", f"PREFIX={tmp_path / 'first'}")
    moved = (tmp_path / "first").rename(tmp_path / "moved here")
    find_twice = f"{FIND_PACKAGE}\n{FIND_PACKAGE}"
    option = f"-DCMAKE_PREFIX_PATH={moved}"
    assert_shared_and_static_run(
        build_with_cmake(tmp_path / "app", find_twice, "consumer.cpp", option)
    )


def test_c_program_links_against_multiarch_layout(project, tmp_path):
    """Uses a multiarch LIBDIR, which CMake finds through a symlink from /lib to /usr/lib."""
    root = tmp_path / "root"
    run_make(project, "install", f"DESTDIR={root}", "PREFIX=/usr", "LIBDIR=/usr/lib/multiarch")
    (root / "lib").symlink_to("usr/lib")
    option = f"-Dbobbin_DIR={root}/lib/multiarch/cmake/bobbin"
    assert_shared_and_static_run(
        build_with_cmake(tmp_path / "app", FIND_PACKAGE, "consumer.c", option)
    )


def find_version(prefix, directory, request, *options):
    commands = f'find_package(bobbin {request} REQUIRED PATHS "{prefix}" NO_DEFAULT_PATH)\n'
    commands += 'file(WRITE "${CMAKE_BINARY_DIR}/found" "${bobbin_VERSION}")'
    return (configure_cmake(directory, commands, *options) / "found").read_text()


@pytest.mark.parametrize(
    "requested_version", [f"{MAJOR}", f"{VERSION} EXACT", f"0...{VERSION}", f"0...<{MAJOR + 1}"]
)
def test_compatible_version_is_found(prefix, tmp_path, requested_version):
    assert find_version(prefix, tmp_path, requested_version) == VERSION


@pytest.mark.parametrize(
    "requested_version",
    [f"{MAJOR + 1}", f"{VERSION}.1", "0.0.1 EXACT", f"0...<{VERSION}", "0...0.0.1"],
)
def test_incompatible_version_is_rejected(prefix, tmp_path, requested_version):
    with pytest.raises(CommandError, match=f"version: {VERSION}"):
        find_version(prefix, tmp_path, requested_version)


def test_different_pointer_size_is_rejected(prefix, tmp_path):
    with pytest.raises(CommandError, match="64-bit"):
        find_version(prefix, tmp_path, "", "-DCMAKE_SIZEOF_VOID_P=4")


@pytest.mark.skipif(not shutil.which("git") and not os.getenv("CI"), reason="git is not installed")
def test_fetch_content_builds_from_git_url(tmp_path):
    repository = copy_sources(tmp_path / "repository")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run_command(*git, "init")
    run_command(*git, "add", ".")
    run_command(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot")
    commit = run_command(*git, "rev-parse", "HEAD").strip()

    # Only the dependencies are copied, so the crate itself must be compiled. Cargo's lock prevents
    # a concurrent build under `make -j` from modifying them during the copy.
    release_directory, cargo = ROOT / "target/release", tmp_path / "cargo"
    with (release_directory / ".cargo-lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.copytree(
            release_directory, cargo / "release", ignore=shutil.ignore_patterns("*bobbin*")
        )

    # The user's project may be a Cargo workspace, which the fetched crate must not try to join.
    (tmp_path / "Cargo.toml").write_text("[workspace]\n")
    fetch = f"""
        include(FetchContent)
        FetchContent_Declare(bobbin GIT_REPOSITORY "{repository.as_uri()}" GIT_TAG {commit})
        FetchContent_MakeAvailable(bobbin)
    """
    option = f"-DBOBBIN_CARGO_TARGET_DIR={cargo}"
    build = build_with_cmake(tmp_path / "app", fetch, "consumer.c", option)
    shutil.rmtree(cargo)
    assert_shared_and_static_run(build)
