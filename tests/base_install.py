"""roigate as users get it: the wheel's files and the declared dependencies, and nothing else.

For the fixtures, set `pytest_plugins = ["tests.base_install"]`.

PYTEST_DONT_REWRITE: tests import it before pytest loads it as a plugin.
"""

import compileall
import os
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def with_dependencies(requirements):
    names = {
        canonicalize_name(each.name)
        for each in map(Requirement, requirements or ())
        if not each.marker or each.marker.evaluate({"extra": ""})
    }
    return names.union(*(with_dependencies(distribution(name).requires) for name in names))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.iterdir())) as archive:
        yield archive


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """A new environment, with links to this one's copies of the base dependencies, so it needs no network."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    wheel.extractall(packages)
    compileall.compile_dir(packages, quiet=1)
    for each in map(distribution, with_dependencies(PROJECT["dependencies"])):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(each.locate_file(top))
    return folder / "bin/python"


def run(python, folder, arguments, **variables):
    command = [python, "-m", "roigate", *arguments.split()]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
