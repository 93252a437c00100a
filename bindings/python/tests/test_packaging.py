"""Each installation method produces a working package that contains the library."""

import os
import platform
import runpy
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from support import ROOT

WATCHDOG_SECONDS = 600

SMOKE_TEST = """
import sys, bobbin
assert bobbin.__file__.startswith(sys.argv[1])
assert f"{sys.argv[1]}/bobbin/libbobbin.so.0" in open("/proc/self/maps").read()
assert bobbin.ThreadPoolExecutor().submit(pow, 2, 5).result() == 32
"""


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


def run_pip(command, *args):
    # The tools' venv already has the build backend, so nothing is downloaded.
    options = ("--quiet", "--no-index", "--no-build-isolation", "--no-cache-dir")
    run(sys.executable, "-m", "pip", command, *options, *args)


def install_and_use(source, site):
    run_pip("install", "--no-compile", "--target", site, source)
    assert (site / "bobbin/py.typed").exists()
    run(sys.executable, "-c", SMOKE_TEST, site, cwd=site)


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    """Returns a directory in which Cargo recompiles only this crate, without optimization."""
    directory = tmp_path_factory.mktemp("build_directory")
    shutil.copytree(ROOT / "target/release", directory / "target/release")
    (directory / ".cargo").mkdir()
    (directory / ".cargo/config.toml").write_text("profile.release.package.bobbin.opt-level = 0")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("PYTHON", "GIT_"))]:
            patch.delenv(name)
        patch.setenv("CARGO_TARGET_DIR", str(directory / "target"))
        patch.setenv("TMPDIR", str(directory))  # pip clones and unpacks there.
        yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def checkout(build_directory):
    """Returns a Git repository with the working tree's build inputs."""
    copy = build_directory / "checkout"
    for directory in ("src", "bindings/python"):
        shutil.copytree(ROOT / directory, copy / directory)
    (copy / "docs").mkdir()
    shutil.copy(ROOT / "docs/python.md", copy / "docs")
    for file in filter(os.path.isfile, ROOT.iterdir()):
        if file.name != ".git":
            shutil.copy2(file, copy)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Test")
    return copy


def test_install_from_directory_is_usable(checkout, tmp_path):
    install_and_use(checkout, tmp_path)


def test_install_from_wheel_is_usable(checkout, tmp_path):
    run_pip("wheel", "--wheel-dir", tmp_path, checkout)
    (wheel,) = tmp_path.glob("bobbin-*-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert all(name.startswith(("bobbin/", "bobbin-")) for name in archive.namelist())
    install_and_use(wheel, tmp_path / "site")


@pytest.mark.parametrize(
    ("interpreter_platform", "mac_version", "expected"),
    [
        ("win-amd64", ("", (), ""), "win_amd64"),
        ("macosx-10.15-universal2", ("15.3.1", (), "arm64"), "macosx_15_0_arm64"),
    ],
)
def test_platform_tag_describes_host(monkeypatch, interpreter_platform, mac_version, expected):
    hook = runpy.run_path(str(ROOT / "bindings/python/hatch_build.py"))
    monkeypatch.setattr(sysconfig, "get_platform", lambda: interpreter_platform)
    monkeypatch.setattr(platform, "mac_ver", lambda: mac_version)
    assert hook["get_host_platform_tag"]() == expected


def test_install_from_git_url_is_usable(checkout, tmp_path):
    install_and_use(f"git+{checkout.as_uri()}", tmp_path)


def test_install_from_sdist_is_usable(checkout, tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=checkout)
    install_and_use(*tmp_path.glob("bobbin-*.tar.gz"), tmp_path / "site")


def test_wheel_is_compiled_with_link_time_optimization(checkout, tmp_path, monkeypatch):
    wrapper = tmp_path / "log-rustc"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/commands\nexec "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("RUSTC_WORKSPACE_WRAPPER", str(wrapper))
    run_pip("wheel", "--wheel-dir", tmp_path, checkout)
    commands = (tmp_path / "commands").read_text().splitlines()
    (command,) = [line for line in commands if "--crate-name bobbin " in line]
    assert "-C lto=fat" in command


def test_pyinstaller_application_runs_without_installed_package(checkout, tmp_path):
    run_pip("install", "--no-compile", "--target", tmp_path / "site", checkout)
    (tmp_path / "app.py").write_text(
        "import bobbin; print(bobbin.ThreadPoolExecutor().submit(pow, 2, 5).result())"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    command = (sys.executable, "-m", "PyInstaller", "--log-level", "WARN", "app.py")
    run(*command, cwd=tmp_path, env=environment)
    shutil.rmtree(tmp_path / "site")
    assert subprocess.check_output(tmp_path / "dist/app/app") == b"32\n"
