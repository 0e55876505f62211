"""What the wheel holds and needs, and what it says when an extra is missing."""

import ast
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.base_install import PROJECT, run
from tests.conftest import ROOT

pytest_plugins = ["tests.base_install"]

SOURCE_ROOTS = ("controller", "policies", "pricing")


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
