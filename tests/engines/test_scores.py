"""Score jobs and trials for a model whose rows stay in tables, with the example commands run for real."""

import json

import pytest

from roigate.domain.jobs import Job
from roigate.operations.backfill import plan_backfill
from tests.control.test_scoring import RIDGE, Team
from tests.engines.test_sync import tables  # noqa: F401 - a fixture
from tests.launchers.test_local import until
from tests.site import DAY


def test_score_jobs_draw_from_the_tables_and_join_them(site, tmp_path, tables):  # noqa: F811
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in tables.keys.items())
    team = Team(site, tmp_path, f"[models.demand.tables]\n{keys}")
    made, answers = team.site, RIDGE["predict"](team.features, tmp_path / "b")
    made.tick()
    for day in range(2):
        rows = range(24 * day, 24 * day + 24)
        served = [{"id": n, "time": team.times[n], "version": "b", "prediction": answers[n]} for n in rows]
        tables.add("predictions", day, served)
        tables.add("labels", day, [{"id": n, "label": team.targets[n]} for n in rows])
        made.app.tables.sync("demand", made.now + DAY)
        if day == 1:
            assert len(plan_backfill(made.app, "demand", ["a"], 5, made.now + DAY).scored) == 1
        made.tick(DAY)
        until(lambda: not made.tick().running)

    made.app.tables.sync("demand", made.now, full=True)
    expected = [team.true_loss("a", day) for day in (0, 1)]
    assert [window.losses["a"] for window in team.windows()] == pytest.approx(expected)
    assert [entry.decision.reason[:10] for entry in made.decisions()[1:3]] == ["['a', 'b']"] * 2

    past = made.jobs()[0]
    trial = Job(
        **{name: getattr(past, name) for name in ("model", "kind", "created_at", "quote", "settings")},
        id="trial",
        version="a",
        scored=past.scored,
    )
    asked = made.controller.score_files.write_input(trial)
    with open(f"{asked}/rows.csv") as rows, (tmp_path / "predictions.csv").open("w") as output:  # noqa: PTH123
        ids = [int(line.partition(",")[0]) for line in list(rows)[1:]]
        output.write("id,version,prediction\n" + "".join(f"{n},a,{team.targets[n] + 2}\n" for n in ids))
    result = made.controller.score_files.compare(trial, str(tmp_path))
    assert (result.rows, result.losses) == (24, pytest.approx([2] * 10))
