"""`status` and `check` tell of the same troubles, each with its next step."""

import json

import pytest

from roigate.domain.job_logs import split_at_error
from roigate.domain.records import Label, Prediction
from roigate.operations.alerts.notices import _HEADLINES
from roigate.operations.check import check_health
from roigate.operations.troubles.incidents import ADVICE
from tests.site import DAY, model_table


def test_every_kind_of_incident_has_a_next_step():
    assert _HEADLINES.keys() == ADVICE.keys()


def test_one_failed_retrain_shows_in_status_and_the_request_is_recorded(roigate, tmp_path):
    failing = model_table("zulu", "never").replace('["true"]', '["sh", "-c", "echo KeyError: day; exit 1"]')
    (tmp_path / "roigate.toml").write_text("dry_run = false\n" + model_table("alpha", "never") + failing)
    roigate("retrain", "zulu", "--by", "on call")
    roigate("tick", "--wait")
    printed = roigate("status").stdout
    rows = [line.split()[:2] for line in printed.splitlines() if line.startswith(("alpha", "zulu"))]
    assert rows == [["zulu", "failing"], ["alpha", "no"]]
    assert "The last train job failed: exit status 1. Its log says: KeyError: day" in printed
    assert "and then retrain: roigate retrain zulu" in printed
    status = json.loads(roigate("status", "zulu", "--json").stdout)
    assert (tmp_path / status["models"][0]["troubles"][0]["log_place"]).read_text() == "KeyError: day\n"
    assert [(each["kind"], each["actor"]) for each in status["actions"]] == [("retrain", "on call")]


def test_status_shows_what_check_warns_of(site):
    made = site(model_table(policy="periodic", more="monthly_usd = 5"))
    made.deploy("v1", 9)
    made.report({"v1": 90.0}, "v1", made.now - 6 * DAY)
    made.tick()
    made.app.controller = made.controller
    warned = [each.message.lower() for each in check_health(made.app, made.now) if each.level != "ok"]
    causes = [each.cause.lower().removesuffix(".") for each in made.status().troubles]
    assert len(warned) == 4
    assert all(any(message.startswith(cause) for cause in causes) for message in warned), (warned, causes)


@pytest.mark.parametrize(
    ("log", "error"),
    [
        ("Traceback:\n  line 3\nKeyError: 'day'\nsaving logs\n", "KeyError: 'day'\n"),
        ("\x1b[31mERROR\x1b[0m no rows\r\nmean error 0.3\r\n", "ERROR no rows\n"),
        ("epoch 1\ndiverged\n\n", "diverged"),
        ("", ""),
    ],
)
def test_the_line_of_an_error_is_found(log, error):
    assert split_at_error(log)[1] == error


def test_labels_that_match_no_prediction_are_a_warning_and_not_a_wait(site):
    s = site(model_table())
    s.app.ingestor.put("demand", "predictions", [Prediction("007", s.now - 2 * DAY, "v1", 3.0)], s.now)
    assert [each.kind for each in s.status().troubles] == ["no-labels"]
    s.app.ingestor.put("demand", "labels", [Label("7", 4.0)], s.now)
    assert (s.status().condition, s.status().troubles[0].kind) == ("warning", "unmatched-labels")
