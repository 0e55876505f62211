import json
from importlib.metadata import version

from roigate.domain.records import Prediction
from tests.site import model_table


def test_config_may_come_before_or_after_the_command_and_outranks_the_variable(roigate, tmp_path):
    for name in ("north", "south"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "site.toml").write_text(f"[models.{name}]\n")
    for arguments in (("--config", "north/site.toml", "status"), ("status", "--config", "north/site.toml")):
        done = roigate(*arguments, "--json", env={"ROIGATE_CONFIG": "south/site.toml"})
        assert [model["model"] for model in json.loads(done.stdout)["models"]] == ["north"]


def test_json_may_come_before_the_command(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text("[models.north]\n")
    assert json.loads(roigate("--json", "status").stdout)["models"][0]["model"] == "north"
    assert json.loads(roigate("--json", "policy", "list").stdout)["errors"] == []


def test_a_failure_is_one_json_object_too(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text("[models.north]\n")
    for arguments in (("status", "south", "--json"), ("--json", "status", "--wrong"), ("explain", "--json")):
        done = roigate(*arguments, status=2)
        assert f"rror: {json.loads(done.stdout)['error']}\n" in done.stderr
    assert roigate("status", "south", status=2).stdout == ""


def test_a_failure_after_the_object_prints_no_second_one(roigate, tmp_path):
    (tmp_path / "roigate.toml").write_text("[models.north]\n")
    roigate("status")
    done = roigate("audit", "--json", "--csv", "roigate.toml/audit.csv", status=2)
    assert json.loads(done.stdout)["models"] and "error: " in done.stderr


def test_version(roigate):
    assert roigate("--version").stdout == f"roigate {version('roigate')}\n"


def test_check_warns_of_a_periodic_policy_with_no_interval(roigate, tmp_path):
    config = '[defaults]\npolicy = "periodic"\n[models.north]\n[models.south]\nschedule = "@weekly"\n'
    (tmp_path / "roigate.toml").write_text(config)
    (warning,) = (line for line in roigate("check").stdout.splitlines() if "no interval" in line)
    assert "north" in warning


def test_status_imports_no_slow_library_that_it_has_no_use_for(roigate, site):
    s = site(model_table(), dry_run=True)
    s.deploy("v1", days_ago=4)
    s.app.ingestor.put("demand", "predictions", [Prediction("a", s.now, "v1", 2.5)], s.now)
    listed = roigate("status", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.split()[-1] for line in listed.splitlines()}
    slow = {"alembic", "boto3", "duckdb", "numpy", "pydantic_settings", "rich", "scipy", "sqlalchemy"}
    assert imported & slow == {"sqlalchemy"}
