"""A loss plugin that cannot be loaded holds its own model, and no other."""

from contextlib import closing

import pytest

from roigate.domain.errors import InputError, TemporaryError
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


def test_a_missing_policy_file_holds_only_its_own_model_too(site):
    s = site(model_table("broken", policy="./gone.py") + model_table("sound"))
    for name in s.app.config.models:
        s.deploy("v1", days_ago=9, model=name)
    s.app.verify()
    with pytest.raises(InputError, match=r"models\.broken\.policy"):
        check_config(s.app)
    assert [job.model for job in s.tick().opened] == ["sound"]
    assert "no policy file" in s.alerts()["broken", "policy-error"]
