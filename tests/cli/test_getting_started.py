"""The cron and Airflow recipes, run as they are written."""

import ast
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def test_the_gate_speaks_by_its_exit_status(roigate, tmp_path):
    model = '[models.demand]\nloss_value = 2\npolicy = "periodic:every=9"\n'
    model += 'train = {launcher = "external", extra_usd = 7}'
    (tmp_path / "roigate.toml").write_text(f"dry_run = false\n{model}")
    (tmp_path / "versions.csv").write_text(f"version,serving_from\nv1,{datetime.now(UTC):%Y-%m-%d}")
    roigate("ingest", "demand", "--versions", "versions.csv")
    assert '"train":false' in roigate("gate", "demand", "--json", status=99).stdout
    assert "not a time" in roigate("gate", "demand", "--slot", "Monday", status=2).stderr
    assert "demand" in roigate("gate", "demnad", status=2).stderr


@pytest.mark.parametrize(
    ("dry_run", "paused", "status"), [("false", True, 99), ("false", False, 2), ("true", True, 2)]
)
def test_a_pause_outlasts_a_fault_in_the_config(roigate, tmp_path, dry_run, paused, status):
    config = f'dry_run = {dry_run}\n[models.demand]\ntrain = {{launcher = "external", extra_usd = 7}}\n'
    (tmp_path / "roigate.toml").write_text(config)
    roigate("gate", "demand")
    if paused:
        roigate("pause")
    (tmp_path / "roigate.toml").write_text(config + "los_value = 2")
    done = roigate("gate", "demand", status=status)
    assert "los_value" in done.stdout + done.stderr


def with_gate(folder, body):
    """An environment in which `roigate` does this, or is missing."""
    if body is not None:
        (folder / "roigate").write_text(f"#!/bin/sh\n{body}\n")
        (folder / "roigate").chmod(0o755)
    return {"PATH": f"{folder}:/usr/bin:/bin", "GATE_SECONDS": "1"}


GATES = [("exit 0", True), ("exit 99", False), ("exit 1", True), ("exit 2", True), (None, True)]


@pytest.mark.parametrize(("gate", "trains"), [*GATES, ("exec sleep 60", True)])
def test_the_cron_recipe_trains_unless_told_to_skip(tmp_path, gate, trains):
    command = [EXAMPLES / "cron/gated.sh", "demand", "sh", "-c", "exit 7"]
    assert subprocess.run(command, env=with_gate(tmp_path, gate)).returncode == (7 if trains else 0)


@pytest.mark.parametrize(("gate", "trains"), GATES)
def test_the_airflow_recipe_trains_unless_told_to_skip(tmp_path, gate, trains):
    nodes = ast.walk(ast.parse((EXAMPLES / "airflow/gated_training.py").read_text()))
    command = next(n.value.value for n in nodes if isinstance(n, ast.keyword) and n.arg == "bash_command")
    assert subprocess.run(["bash", "-c", command], env=with_gate(tmp_path, gate)).returncode == (
        0 if trains else 99
    )
