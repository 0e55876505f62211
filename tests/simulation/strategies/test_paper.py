import json
from dataclasses import replace

import numpy as np
import pytest

from roigate.simulation.strategies.paper import COMPARED, PaperSeries
from roigate.simulation.strategies.paper_claims import judge
from tests.simulation.streams import drifting, write

INTERVAL = np.arange(1.0, 241)
AS_CLAIMED = PaperSeries(
    mean_loss=INTERVAL,
    roi=500 - abs(INTERVAL - 54),
    mean_roi=INTERVAL,
    adaptation_ram_seconds=300 + INTERVAL,
    evaluation_ram_seconds=np.full(240, 2.0),
    episode_roi=np.minimum(abs(INTERVAL[:51] - 10), abs(INTERVAL[:51] - 30)),
)


def verdicts(incremental, rebuilt):
    return [claim.verdict for claim in judge(dict(zip(COMPARED, (incremental, rebuilt), strict=True)))]


def test_every_claim_can_be_confirmed_and_can_fail():
    rebuilt = replace(AS_CLAIMED, mean_loss=INTERVAL + 3, roi=AS_CLAIMED.roi / 2)
    assert verdicts(AS_CLAIMED, rebuilt) == ["confirmed"] * 6
    contrary = PaperSeries(1 / INTERVAL, INTERVAL, INTERVAL, INTERVAL, INTERVAL / 7, INTERVAL[:51])
    assert verdicts(contrary, contrary) == ["not confirmed"] * 6


def test_the_experiment_on_the_catalyst(roigate, shared, tmp_path):
    report = json.loads(roigate("paper", "--data", shared / "streams/catalyst.csv.gz", "--json").stdout)
    rebuilt = report["strategies"]["nonincremental"]
    assert (len(rebuilt["roi"]), len(rebuilt["episode_roi"])) == (240, 51)
    # A buffer of one row can only repeat the last label.
    y = np.loadtxt(shared / "streams/catalyst.csv.gz", delimiter=",", skiprows=1)[:5808, -1]
    assert rebuilt["mean_loss"][0] == pytest.approx(abs(np.diff(y[120:])).mean() / y.std(), rel=0.02)
    assert [report["claims"][at]["verdict"] for at in (0, 3)] == ["confirmed", "not confirmed"]
    assert (tmp_path / "paper.html").read_text().count("data-figure='") == 4


def test_too_few_rows(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting())
    assert "needs 5,808" in roigate("paper", "--data", "rows.csv", "--target", "y", status=2).stderr
