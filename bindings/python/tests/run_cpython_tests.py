"""Runs the interpreter's own ThreadPoolExecutor tests against bobbin's class.

They mostly sleep, so several run concurrently, each in its own process.
"""

import concurrent.futures
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

# Some tests start interpreters with -I, which ignores PYTHONPATH but obeys a venv's .pth files.
REPLACE_EXECUTOR = (
    "import sys; sys.path.insert(0, {site!r}); import bobbin, concurrent.futures as standard; "
    "standard.ThreadPoolExecutor = bobbin.ThreadPoolExecutor\n"
)
# With no list of resources, the tests that are marked as slow run too. A skip is a failure.
RUN_ONE_TEST = """
import sys, unittest, bobbin
from test import support
support.use_resources = None
(test,) = unittest.defaultTestLoader.loadTestsFromName(sys.argv[1])
assert test.executor_type is bobbin.ThreadPoolExecutor
result = unittest.main(None, argv=["", sys.argv[1]], exit=False).result
sys.exit(not result.wasSuccessful() or result.testsRun != 1 or len(result.skipped))
"""


def list_test_names(suite):
    """Yields the name of each test in `suite` that uses the thread pool executor."""
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from list_test_names(test)
        elif getattr(test, "executor_type", None) is concurrent.futures.ThreadPoolExecutor:
            yield test.id()


def create_interpreter(directory):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    (packages,) = Path(directory).glob("lib/*/site-packages")
    source = REPLACE_EXECUTOR.format(site=os.environ["PYTHONPATH"])
    (packages / "replace_executor.pth").write_text(source)
    return f"{directory}/bin/python"


def main():
    with tempfile.TemporaryDirectory() as directory:
        python = create_interpreter(directory)

        def run(name):
            command = [python, "-c", RUN_ONE_TEST, name]
            return subprocess.run(command, capture_output=True, text=True, timeout=300)

        suite = unittest.defaultTestLoader.loadTestsFromName("test.test_concurrent_futures")
        names = list(list_test_names(suite))
        with concurrent.futures.ThreadPoolExecutor(4) as runners:
            results = list(runners.map(run, names))
    failures = [(name, result) for name, result in zip(names, results) if result.returncode]
    for name, result in failures:
        print(f"FAILED {name}\n{result.stdout}{result.stderr}")
    print(f"{len(names) - len(failures)} passed, {len(failures)} failed")
    return bool(failures) or not names


if __name__ == "__main__":
    sys.exit(main())
