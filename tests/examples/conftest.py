import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build_directory():
    return Path(os.environ.get("BUILD_DIR", Path(__file__).parents[2] / "build"))


@pytest.fixture(scope="session")
def examples_directory(build_directory):
    return build_directory / "examples"
