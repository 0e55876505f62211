"""Score jobs, with the example commands run for real."""

import json
import runpy
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from roigate.domain.records import Label, Prediction, VersionRecord
from roigate.ledger.repositories.jobs import Jobs
from tests.conftest import ROOT
from tests.launchers.test_local import until
from tests.site import DAY, model_table

RIDGE = runpy.run_path(ROOT / "examples/ridge/model.py")
ASKER = """
from roigate_policies import Policy, Proposal

class Asker(Policy):
    name = "asker"

    def propose(self, snapshot, state):
        seen = sorted(snapshot.windows[-1].losses) if snapshot.windows else []
        return Proposal(retrain=False, reason=f"{seen} at {snapshot.scoring_usd:.1f}", score=("a", "b"))
"""


class Team:
    """Serves version b of a model whose older version a is worse. It logs only what served."""

    def __init__(
        self, site, folder, score="", command=None, start=datetime(2026, 3, 2, tzinfo=UTC), **options
    ):
        x = np.random.default_rng(0).normal(size=24 * 6)
        rows = (
            f"{start + timedelta(hours=hour):%Y-%m-%dT%H:%M},{each},{3 * each}\n"
            for hour, each in enumerate(x)
        )
        (folder / "data.csv").write_text("timestamp,x,target\n" + "".join(rows))
        (folder / "asker.py").write_text(ASKER)
        self.times, self.features, self.targets = RIDGE["read"](str(folder / "data.csv"))
        command = json.dumps(command or [sys.executable, str(ROOT / "examples/ridge/score.py"), "data.csv"])
        text = f"""
            [models.demand]
            loss_value = 2
            policy = "./asker.py"
            monthly_usd = 100
            train = {{launcher = "external", extra_usd = 9}}
            [models.demand.score]
            command = {command}
            {score}
        """
        self.site = s = site(text, workers=None, now=start, **options)
        for name, scale, days_ago in (("a", 0.5, 9), ("b", 0.9, 3)):
            (folder / name).mkdir()
            RIDGE["fit"](self.features, scale * self.targets, folder / name)
            record = VersionRecord(name, start - days_ago * DAY, artifact=str(folder / name))
            s.app.ingestor.put("demand", "versions", [record], start)

    def serve(self, day):
        s, rows = self.site, range(24 * day, 24 * day + 24)
        answers = RIDGE["predict"](self.features, s.folder / "b")
        served = [Prediction(str(row), self.times[row], "b", float(answers[row])) for row in rows]
        s.app.ingestor.put("demand", "predictions", served, s.now)
        s.app.ingestor.put(
            "demand", "labels", [Label(str(row), float(self.targets[row])) for row in rows], s.now
        )

    def next_day(self, day):
        self.serve(day)
        self.site.tick(DAY)
        until(lambda: not self.site.tick().running)

    def true_loss(self, name, day):
        errors = np.abs(RIDGE["predict"](self.features, self.site.folder / name) - self.targets)
        return errors[24 * day : 24 * day + 24].sum()

    def windows(self):
        with self.site.app.ledger.read() as tx:
            return tx.evidence.windows("demand", last=10**9)


def test_the_decision_waits_for_the_scores_that_it_asked_for(site, tmp_path, state):
    team = Team(site, tmp_path, "extra_usd = 1.5", state=state)
    team.site.tick()
    for day in range(2):
        team.next_day(day)
    assert [window.losses["a"] for window in team.windows()] == pytest.approx(
        [team.true_loss("a", d) for d in (0, 1)]
    )
    assert [entry.decision.reason for entry in team.site.decisions()[1:]] == ["['a', 'b'] at 1.5"] * 2
    assert [job.scored_pairs for job in team.site.jobs()] == [1, 1], "the serving version is known for free"
    assert team.site.status().month_usd == pytest.approx(3, abs=0.001)
    assert not list(tmp_path.glob("roigate-work/jobs/*/*/*.csv"))


def test_a_sample_is_scaled_to_the_window(site, tmp_path):
    team = Team(site, tmp_path, "rows = 16")
    team.site.tick()
    team.next_day(0)
    assert team.site.status().versions[0].predictions == 16
    assert team.windows()[0].losses["a"] == pytest.approx(team.true_loss("a", 0), rel=0.25)


@pytest.mark.parametrize(
    ("output", "said"),
    [
        (None, "must write"),
        ("id,version,prediction\\n0,a,1.5\\n1,b,2.5\\n", "did not ask"),
        ("id,version,prediction\\n0,a,1.5\\n1,a,many\\n", "many"),
    ],
)
def test_bad_output_fails_the_job_and_the_decision_goes_on_without_it(site, tmp_path, output, said):
    code = f"import os; open(os.environ['ROIGATE_OUTPUT'] + '/predictions.csv', 'w').write('{output}')"
    team = Team(site, tmp_path, command=[sys.executable, "-c", code if output else "pass"])
    team.site.tick()
    team.next_day(0)
    (job,) = team.site.jobs()
    assert said in job.outcome.error
    assert team.site.last().reason.startswith("['b']")


@pytest.mark.parametrize("options", [{"score": "extra_usd = 95"}, {"dry_run": True}])
def test_nothing_is_scored_in_a_dry_run_or_from_the_last_of_the_budget(site, tmp_path, options):
    team = Team(site, tmp_path, **options)
    team.site.tick()
    team.next_day(0)
    assert team.site.last().reason.startswith("['b']")
    assert team.site.status().month_usd == 0


def test_a_backfill_shows_its_cost_and_runs_only_when_told(site, tmp_path, roigate):
    team = Team(
        site, tmp_path, "extra_usd = 1.5", start=datetime.now(UTC).replace(hour=0, minute=0) - 7 * DAY
    )
    for day in range(6):
        team.serve(day)
    assert "1 version on 6 windows should cost $1.5" in roigate("score", "demand").stdout
    assert "dry run" in roigate("score", "demand", "--yes", env={"ROIGATE_DRY_RUN": "true"}).stdout
    assert "no version 'c'" in roigate("score", "demand", "--version", "c", status=2).stderr
    assert team.site.jobs() == []
    assert "succeeded" in roigate("score", "demand", "--yes").stdout
    assert [window.losses["a"] for window in team.windows()] == pytest.approx(
        [team.true_loss("a", d) for d in range(6)]
    )
    assert "nothing to score" in roigate("score", "demand", "--yes").stdout


def test_a_backfill_is_quoted_as_any_first_job_and_then_by_its_size(site, tmp_path, roigate):
    start = datetime.now(UTC).replace(hour=0, minute=0) - 7 * DAY
    team = Team(site, tmp_path, "usd_per_ram_hour = 0.12", start=start)
    for day in range(6):
        team.serve(day)
    printed = roigate("score", "demand", "--windows", 2, "--yes").stdout
    assert "should cost $0.06 on" in printed and "half of the timeout" in printed
    assert "and cost < $0.01." in printed
    quote = json.loads(roigate("score", "demand", "--json").stdout)["quote"]
    assert quote["expected"]["compute_usd"] == pytest.approx(team.site.jobs()[0].cost_usd * 4 / 2)


def test_a_backfill_is_not_expected_to_outlast_its_timeout(site, tmp_path, roigate):
    start = datetime.now(UTC).replace(hour=0, minute=0) - 7 * DAY
    team = Team(site, tmp_path, 'usd_per_ram_hour = 0.6\nduration = "10m"', start=start)
    for day in range(6):
        team.serve(day)
    assert "should cost $0.40 on" in roigate("score", "demand", "--windows", 2).stdout
    assert "should cost $0.60 on" in roigate("score", "demand").stdout


def scored_fleet(site, models, budget):
    """Each model is owed a score, which reserves $7."""
    tables = (model_table(f"m{at}", "never", 'score = { command = ["true"] }') for at in range(models))
    s = site(f"[budget]\n{budget}\n" + "".join(tables))
    for model in s.app.config.models:
        s.deploy("old", days_ago=9, model=model)
        s.app.ingestor.put(model, "predictions", [Prediction("p", s.now, "new", 7.5)], s.now)
        s.app.ingestor.put(model, "labels", [Label("p", 5.0)], s.now)
        with s.app.ledger.write() as tx:
            tx.models.set(model, to_score=("old",))
    return s


@pytest.mark.parametrize(
    ("budget", "opened"), [("max_workers = 30", 12), ("max_workers = 5", 5), ("monthly_usd = 30", 3)]
)
def test_many_orders_share_the_caps_and_a_few_readings_of_the_spend(site, monkeypatch, budget, opened):
    s, readings, read = scored_fleet(site, 12, budget), [], Jobs.committed_usd
    monkeypatch.setattr(Jobs, "committed_usd", lambda *given: readings.append(given) or read(*given))
    assert len(s.tick(DAY).running) == opened
    assert len(readings) <= 4
    assert len(list(s.folder.glob("roigate-work/jobs/*/input"))) == opened


def test_a_score_job_whose_input_cannot_be_written_raises_an_alert(site, tmp_path):
    s = scored_fleet(site, 2, "")
    (tmp_path / "roigate-work").write_text("not a folder")
    assert s.tick(DAY).opened == []
    assert "cannot be written" in s.alerts()["m1", "score-launcher"]
