"""A loss plugin that cannot be loaded, or that hangs, holds its own model, and no other."""

from contextlib import closing

import numpy as np
import pytest

from roigate.domain.errors import InputError, TemporaryError
from roigate.domain.records import Label, Prediction
from roigate.operations.audit import audit_fleet
from roigate.operations.check import check_config
from roigate.plugins import loss_loader
from tests.daemon.test_outages import loop_of
from tests.launchers.test_local import until
from tests.site import DAY, model_table

SOURCE = '[sources.logs]\npath = "in/{model}/*.csv"\nkind = "versions"\nsettle = "0s"\n'


@pytest.mark.parametrize(
    "code", ["import not_installed", "def loss(:", "raise SystemExit(3)", "loss = 7", None]
)
def test_the_rest_of_the_fleet_goes_on_and_the_model_follows_once_it_is_mended(site, tmp_path, code):
    if code:
        (tmp_path / "own.py").write_text(code)
    for name in ("broken", "sound"):
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "v.csv").write_text("version,serving_from\nv1,2026-01-05\n")
    s = site(SOURCE + model_table("broken", more='loss = "./own.py"') + model_table("sound"))
    s.app.verify()
    with pytest.raises(InputError, match=r"models\.broken\.loss"):
        check_config(s.app)
    with pytest.raises(TemporaryError):
        s.report({"v1": 30}, "v1", s.now - DAY, model="broken")
    with closing(loop_of(s)) as loop:
        assert [job.model for job in loop.once().opened] == ["sound"]
        assert [key for key in s.alerts() if key[1] != "stale-evidence"] == [("broken", "loss-error")]
        assert (s.status("sound").state, s.status("broken").returns) == ("training", None)
        assert len(audit_fleet(s.app, s.app.config.models, s.now).models) == 2
        (tmp_path / "own.py").write_text("def loss(p, l): return abs(p - l)")
        assert [job.model for _ in range(2) for job in loop.once().opened] == ["broken"]
        assert ("broken", "loss-error") not in s.alerts()


WAITS = """
import pathlib, time
with open(__file__ + ".loads", "a") as loads:
    loads.write("x")
while not pathlib.Path(__file__ + ".go").exists():
    time.sleep(0.05)
"""
LOSS = "def loss(p, l, cap): return abs(p - l).clip(max=cap)"


@pytest.mark.parametrize("mend", ["it is edited", "it finishes"])
def test_an_import_that_hangs_is_waited_for_once(site, tmp_path, monkeypatch, request, mend):
    monkeypatch.setattr(loss_loader, "LOAD_SECONDS", 0.3)
    request.addfinalizer((tmp_path / "own.py.go").touch)
    (tmp_path / "own.py").write_text(WAITS + LOSS)
    own = [
        model_table(f"m{cap}", more=f'loss = "./own.py"\nloss_options.plugin.cap = {cap}') for cap in (3, 5)
    ]
    s = site("".join(own) + model_table("sound"))
    s.deploy("v1", days_ago=9, model="sound")

    def held():
        return {name: message for (name, kind), message in s.alerts().items() if kind == "loss-error"}

    with closing(loop_of(s)) as loop:
        assert [job.model for _ in range(3) for job in loop.once().opened] == ["sound"]
        assert {name for name, why in held().items() if "still loading after 0.3 s" in why} == {"m3", "m5"}
        until((tmp_path / "own.py.loads").exists)
        assert (tmp_path / "own.py.loads").read_text() == "x"
        if mend == "it is edited":
            (tmp_path / "own.py").write_text(LOSS)
        else:
            (tmp_path / "own.py.go").touch()
        until(lambda: loop.once() and not held())


ON_777 = """
import os
def loss(p, l):
    while (l == 777).any():
        %s
    return abs(p - l)
"""


def label(s, model, value):
    s.app.ingestor.put(model, "predictions", [Prediction("a", s.now - DAY, "v1", 3.0)], s.now)
    s.app.ingestor.put(model, "labels", [Label("a", value)], s.now)
    return s.status(model).versions[0].loss


@pytest.mark.parametrize(("body", "cause"), [("pass", "timed out after 1 s"), ("os._exit(3)", "crashed")])
def test_a_plugin_that_hangs_on_one_models_rows_stops_no_other(site, tmp_path, body, cause):
    (tmp_path / "own.py").write_text(ON_777 % body)
    own = [model_table(name, more='loss = "./own.py"') for name in ("broken", "sound")]
    s = site('policy_timeout = "1s"\n' + "".join(own))
    with closing(loop_of(s)) as loop:
        with pytest.raises(TemporaryError, match=cause):
            label(s, "broken", 777.0)
        assert label(s, "sound", 10.0) == 7
        loop.once()
        assert [name for name, kind in s.alerts() if kind == "loss-error"] == ["broken"]
        assert cause in s.alerts()["broken", "loss-error"]
        assert label(s, "broken", 8.0) == 5
        loop.once()
        assert ("broken", "loss-error") not in s.alerts()


def test_a_sender_that_keeps_trying_is_not_waited_for_each_time(site, tmp_path):
    (tmp_path / "own.py").write_text(ON_777 % "os._exit(3)")
    s = site(model_table(more='loss = "./own.py"'))
    for cause in ("^the loss ./own.py crashed", "^the loss ./own.py crashed", "was not asked"):
        with pytest.raises(TemporaryError, match=cause):
            label(s, "demand", 777.0)


def test_a_replaced_process_does_not_run_an_edited_file_under_the_old_definition(site, tmp_path):
    (tmp_path / "own.py").write_text(ON_777 % "os._exit(3)")
    s = site(model_table(more='loss = "./own.py"'))
    with pytest.raises(TemporaryError):
        label(s, "demand", 777.0)
    (tmp_path / "own.py").write_text("def loss(p, l): return (p - l) ** 2")
    with pytest.raises(TemporaryError, match="reload the daemon"):
        label(s, "demand", 8.0)
    s.restart()
    s.app.ingestor.recompute("demand", s.now)
    assert label(s, "demand", 8.0) == 25


def test_models_with_other_options_share_a_plugins_process(site, tmp_path):
    (tmp_path / "own.py").write_text("import os\ndef loss(p, l, plus): return 0 * p + os.getpid() + plus")
    more = 'loss = "./own.py"\nloss_options.plugin.plus = %d'
    s = site(model_table("one", more=more % 2) + model_table("other", more=more % 5))
    assert label(s, "other", 8.0) - label(s, "one", 8.0) == 3


def test_a_large_load_has_the_timeout_for_each_part(site, tmp_path):
    slow = "import time\ndef loss(p, l):\n    time.sleep(len(p) / 50_000)\n    return abs(p - l)"
    (tmp_path / "own.py").write_text(slow)
    s = site('policy_timeout = "1s"\n' + model_table(more='loss = "./own.py"'))
    labels = np.arange(65_000.0)
    assert (s.app.evidence_rules["demand"].loss(3 * labels, labels) == 2 * labels).all()


def test_a_missing_policy_file_holds_only_its_own_model_too(site):
    s = site(model_table("broken", policy="./gone.py") + model_table("sound"))
    for name in s.app.config.models:
        s.deploy("v1", days_ago=9, model=name)
    s.app.verify()
    with pytest.raises(InputError, match=r"models\.broken\.policy"):
        check_config(s.app)
    assert [job.model for job in s.tick().opened] == ["sound"]
    assert "no policy file" in s.alerts()["broken", "policy-error"]
