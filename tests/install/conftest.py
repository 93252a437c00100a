"""Fixtures: a built copy of the project, and an installation whose source tree is deleted."""

import shutil

import pytest
from support import copy_built_project, run_make


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("installed")
    project = copy_built_project(directory / "project")
    run_make(project, "install", f"PREFIX={directory / 'prefix'}")
    shutil.rmtree(project)
    return directory / "prefix"


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return copy_built_project(tmp_path_factory.mktemp("built") / "project")
