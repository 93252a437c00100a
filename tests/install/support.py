"""Helper functions for the install tests."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

TEST_DIRECTORY = Path(__file__).parent
ROOT = TEST_DIRECTORY.parents[1]
VERSION = re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[1]
TIMEOUT_SECONDS = 600

# Variables of the parent make must not affect an install or a program's library search path.
EXCLUDED_VARIABLES = {"MAKEFLAGS", "PREFIX", "LIBDIR", "INCLUDEDIR", "DESTDIR", "LD_LIBRARY_PATH"}


class CommandError(Exception):
    pass


def run_command(*command, **variables):
    """Returns the command's stdout. Raises CommandError with its output if it exits non-zero."""
    environment = {name: os.environ[name] for name in os.environ.keys() - EXCLUDED_VARIABLES}
    result = subprocess.run(
        command,
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    if result.returncode != 0:
        raise CommandError(
            f"{command} exited with {result.returncode}\n{result.stdout}{result.stderr}"
        )
    return result.stdout


def copy_sources(destination):
    outputs = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "target")
    return shutil.copytree(ROOT, destination, ignore=outputs)


def copy_built_project(destination):
    copy_sources(destination)
    shutil.copytree(ROOT / "build/lib", destination / "build/lib", symlinks=True)
    return destination


def run_make(project, *arguments):
    # After `make`, an install must not need Cargo, which is not on the PATH of `sudo`.
    return run_command("make", "-C", project, "CARGO=false", *arguments)


def run_pkg_config(libdir, *arguments):
    output = run_command("pkg-config", *arguments, "bobbin", PKG_CONFIG_PATH=libdir / "pkgconfig")
    return shlex.split(output)


def configure_cmake(directory, commands, *options, languages="NONE"):
    """Configures a CMake project made of `commands`, and returns its build directory."""
    directory.mkdir(exist_ok=True)
    heading = f"cmake_minimum_required(VERSION 3.16)\nproject(consumer {languages})\n"
    (directory / "CMakeLists.txt").write_text(heading + commands)
    run_command("cmake", "-Werror=dev", "-S", directory, "-B", directory / "build", *options)
    return directory / "build"


def build_with_cmake(directory, import_commands, source, *options):
    """Builds `source` as the programs `shared` and `static`, after `import_commands` has defined
    bobbin's targets."""
    directory.mkdir()
    shutil.copy(TEST_DIRECTORY / source, directory)
    commands = f"""
        {import_commands}
        set(CMAKE_CXX_STANDARD 17)
        add_executable(shared {source})
        target_link_libraries(shared PRIVATE bobbin::bobbin)
        add_executable(static {source})
        target_link_libraries(static PRIVATE bobbin::static)
    """
    languages = "CXX" if source.endswith(".cpp") else "C"
    build = configure_cmake(directory, commands, *options, languages=languages)
    run_command("cmake", "--build", build, "--parallel", "2")
    return build


def assert_program_runs(program, *, shared, **variables):
    needed = re.findall(
        r"\(NEEDED\).*\[(.*bobbin.*)\]", run_command("readelf", "--dynamic", program)
    )
    assert needed == (["libbobbin.so.0"] if shared else [])
    assert run_command(program, **variables) == f"{VERSION}\n"


def assert_shared_and_static_run(build):
    assert_program_runs(build / "shared", shared=True)
    assert_program_runs(build / "static", shared=False)
