"""Every sample in the docs builds without a warning and exits 0, and every relative link resolves.
Run with `make test-docs`, which sets the build command for each language."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from pages import Sample, find_broken_links, find_samples

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SUFFIXES = {"c": ".c", "cpp": ".cpp", "python": ".py", "rust": ".rs"}
SAMPLES = [sample for page in PAGES for sample in find_samples(page) if sample.language in SUFFIXES]
TIMEOUT_SECONDS = 300


def run_command(command, directory, **variables):
    subprocess.run(
        command,
        cwd=directory,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        timeout=TIMEOUT_SECONDS,
        check=True,
    )


def build_and_run(sample, directory):
    source = directory / f"sample{SUFFIXES[sample.language]}"
    source.write_text(sample.code)
    if sample.language == "python":
        run_command([sys.executable, "-W", "error", source], directory)
    else:
        program = directory / "sample"
        command = os.environ[f"BUILD_{sample.language.upper()}_SAMPLE"]
        run_command(["sh", "-c", command], ROOT, SOURCE=source, PROGRAM=program)
        run_command([program], directory)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.location)
def test_sample_builds_and_exits_zero(sample, tmp_path):
    build_and_run(sample, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert find_broken_links(page) == []


def test_docs_have_c_cpp_and_python_samples():
    assert {sample.language for sample in SAMPLES} >= {"c", "cpp", "python"}


@pytest.mark.parametrize(
    ("language", "code", "fault"),
    [
        ("c", "int main(void) { %s }\n", "return 1;"),
        ("c", "int main(void) { %s }\n", "int unused;"),
        ("cpp", "int main() { %s }\n", "int unused;"),
        ("python", "import warnings\n%s", "warnings.warn('old', DeprecationWarning)"),
        ("rust", "extern crate bobbin; fn main() { %s }", "let unused = 0;"),
    ],
)
def test_sample_with_warning_or_nonzero_exit_fails(language, code, fault, tmp_path):
    build_and_run(Sample("", language, code % ""), tmp_path)
    with pytest.raises(subprocess.CalledProcessError):
        build_and_run(Sample("", language, code % fault), tmp_path)


def test_samples_are_found_in_each_kind_of_fence(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```c\none\n```\n"
        "1. Step\n   ```C++ title\n   two\n     indented\n   ```\n"
        "````text\n```c\nquoted\n```\n````\n"
        "~~~py\nunclosed\n"
    )
    assert find_samples(page) == [
        Sample("page.md:1", "c", "one\n"),
        Sample("page.md:5", "cpp", "two\n  indented\n"),
        Sample("page.md:9", "text", "```c\nquoted\n```\n"),
        Sample("page.md:14", "python", "unclosed\n"),
    ]


def test_only_broken_links_are_reported(tmp_path):
    (tmp_path / "other.md").write_text("# `pool_free`, in C++\n## Again\n## Again\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n"
        "[a](other.md) [b](other.md#pool_free-in-c) [c](other.md#again-1) [d](#top)\n"
        "[e](https://example.com/page) `[&](int n)`\n"
        "```cpp\n[&](int n) {};\n```\n"
        '[f](gone.md) [g](other.md#gone) ![h](gone.png "title") <img src="gone.svg">\n'
        "[i]: gone/\n"
    )
    assert find_broken_links(page) == ["gone.md", "other.md#gone", "gone.png", "gone.svg", "gone/"]
