"""Usage: print_notices.py TARGET

Prints the licence notices of the crates and the standard library in the build for TARGET.
"""

import html
import json
import re
import subprocess
import sys
from pathlib import Path


def run_command(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout


def print_notice(title: str, text: str) -> None:
    print(f"{'=' * 80}\n{title}\n{'=' * 80}\n\n{text.strip()}\n")


def print_crate_notices(target: str) -> None:
    options = ["--locked", "--prefix=none", "--edges=normal,no-proc-macro", f"--target={target}"]
    dependency_lines = run_command("cargo", "tree", *options).splitlines()[1:]
    linked = {tuple(line.split()[:2]) for line in dependency_lines}
    options = ["--locked", "--format-version=1", f"--filter-platform={target}"]
    for package in json.loads(run_command("cargo", "metadata", *options))["packages"]:
        name, version = package["name"], package["version"]
        if (name, f"v{version}") not in linked:
            continue
        directory = Path(package["manifest_path"]).parent
        pattern = re.compile("licen[cs]e|copying|copyright|notice", re.IGNORECASE)
        paths = sorted(path for path in directory.iterdir() if pattern.match(path.name))
        if not paths:
            sys.exit(f"{name} {version} has no licence file in {directory}")
        for path in paths:
            title = f"{name} {version} ({package['license']}): {path.name}"
            print_notice(title, path.read_text(encoding="utf-8"))


def print_standard_library_notice() -> None:
    sysroot = Path(run_command("rustc", "--print=sysroot").strip())
    page = (sysroot / "share/doc/rust/COPYRIGHT-library.html").read_text(encoding="utf-8")
    text = html.unescape(re.sub(r"<[^>]+>", "", page))
    print_notice("The Rust standard library", re.sub(r"\n\s*\n", "\n\n", text))


if __name__ == "__main__":
    print_crate_notices(sys.argv[1])
    print_standard_library_notice()
