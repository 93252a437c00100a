"""The wheel's build hook, which compiles the library and adds it to the package.

BOBBIN_WHEEL_LIBRARY and BOBBIN_WHEEL_PLATFORM supply a prebuilt library and its platform tag, and
BOBBIN_WHEEL_NOTICES the licence notices of the crates in it.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The name that the package loads, for the name that Cargo gives the library.
LIBRARY_NAMES = {
    "libbobbin.so": "libbobbin.so.0",
    "libbobbin.dylib": "libbobbin.0.dylib",
    "bobbin.dll": "bobbin.dll",
}


def get_host_platform_tag() -> str:
    """Returns the platform tag of a library that Cargo compiles on this machine."""
    macos_version, _, machine = platform.mac_ver()
    if macos_version:
        # The interpreter's own tag can name two architectures, and a macOS that is too old.
        return f"macosx_{macos_version.partition('.')[0]}_0_{machine}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


class BuildLibrary(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = os.environ.get("BOBBIN_WHEEL_LIBRARY") or self._compile_library()
        name = os.path.basename(library)
        destination = f"bobbin/{LIBRARY_NAMES.get(name, name)}"
        if version == "editable":
            shutil.copy(library, f"{self.root}/bindings/python/{destination}")
        else:
            build_data["force_include"][library] = destination
        if notices := os.environ.get("BOBBIN_WHEEL_NOTICES"):
            build_data["extra_metadata"][notices] = os.path.basename(notices)
        # With ctypes, the wheel depends on the platform but not on the Python version.
        platform_tag = os.environ.get("BOBBIN_WHEEL_PLATFORM") or get_host_platform_tag()
        build_data["tag"] = f"py3-none-{platform_tag}"
        build_data["pure_python"] = False

    def _compile_library(self) -> str:
        if shutil.which("cargo") is None:
            raise RuntimeError("building bobbin requires Rust: cargo is not on PATH")
        # `cargo build` also produces an rlib, which disables link-time optimization.
        command = ["cargo", "rustc", "--release", "--locked", "--lib", "--crate-type", "cdylib"]
        # The JSON messages give the library's path for any configured target directory.
        command.append("--message-format=json-render-diagnostics")
        output = subprocess.run(command, cwd=self.root, stdout=subprocess.PIPE, check=True).stdout
        messages = map(json.loads, output.splitlines())
        paths = (path for message in messages for path in message.get("filenames", ()))
        return str(next(path for path in paths if os.path.basename(path) in LIBRARY_NAMES))
