"""roigate as users get it: the wheel's files and the declared dependencies, and nothing else."""

import ast
import json
import os
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.metadata import distribution, packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCE_ROOTS = ("controller", "policies", "pricing")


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
    for each in map(distribution, with_dependencies(PROJECT["dependencies"])):
        for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(each.locate_file(top))
    return folder / "bin/python"


def run(python, folder, arguments, **variables):
    command = [python, "-m", "roigate", *arguments.split()]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    sources = {
        str(path.relative_to(ROOT / root))
        for root in SOURCE_ROOTS
        for path in (ROOT / root).glob("roigate*/**/*")
        if path.is_file() and path.suffix != ".pyc" and not path.name.startswith(".")
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


def test_every_import_is_a_declared_dependency(wheel):
    imported = set()
    for name in wheel.namelist():
        for node in ast.walk(ast.parse(wheel.read(name) if name.endswith(".py") else "")):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    outside = {name.partition(".")[0] for name in imported if not name.startswith("roigate")}
    extras = [
        each for extra, some in PROJECT["optional-dependencies"].items() if extra != "dev" for each in some
    ]
    declared = {canonicalize_name(Requirement(each).name) for each in (*PROJECT["dependencies"], *extras)}
    owners = packages_distributions()
    needed = {
        canonicalize_name(owners.get(name, [name])[0])
        for name in outside - sys.stdlib_module_names - {"_typeshed"}
    }
    # boto3, FastAPI, lightkube and PySpark each choose the version of the library that they are built on.
    assert needed - declared == {"botocore", "starlette", "httpx2", "py4j"}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_demo_runs_on_the_base_install(python, tmp_path):
    done = run(python, tmp_path, "demo --headless --json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["retrains"] > 0


@pytest.mark.parametrize(
    ("extra", "arguments", "variables"),
    [
        ("postgres", "status", {"ROIGATE_STATE": "postgresql://roigate@127.0.0.1/roigate"}),
        ("postgres", "backup postgresql://roigate@127.0.0.1/roigate", {}),
        ("river", "check", {"ROIGATE_MODELS__M__POLICY": "drift-alarm:detector=adwin"}),
        ("sklearn", "tick", {"ROIGATE_MODELS__M__DRIFT_TESTS": '["covariate"]'}),
        ("river", "evaluate --data t.csv --target y --interval 9 --learner hoeffding-tree", {}),
        ("sklearn", "sweep --data t.csv --target y --detector concept --first-rows 20", {}),
    ],
)
def test_a_missing_extra_names_the_command_that_adds_it(python, tmp_path, extra, arguments, variables):
    (tmp_path / "roigate.toml").write_text("[models.m]\n")
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{at % 7},{at / 8}\n" for at in range(200)))
    if arguments.startswith("backup"):
        run(python, tmp_path, "status")
    done = run(python, tmp_path, arguments, **variables)
    assert (done.returncode, f'pip install ".[{extra}]"' in done.stderr) == (2, True), done.stderr
