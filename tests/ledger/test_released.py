"""What each release stored opens whole, and work goes on from it."""

import gzip

import pytest

from roigate.ledger.migrations import known_formats
from roigate.operations.gate import ask_gate
from roigate.operations.import_bills import imported_bills
from tests.ledger.release_ledger import CONFIG, END, RELEASED, first_day


@pytest.mark.parametrize(
    "name", sorted({path.name[:4] for path in RELEASED.iterdir()} | {known_formats()[-1]})
)
def test_a_released_ledger_opens_whole(site, tmp_path, name):
    (tmp_path / "roigate.db").write_bytes(gzip.decompress((RELEASED / f"{name}.sqlite.gz").read_bytes()))
    s = site(CONFIG, now=END)
    demand, fraud = s.status(), s.status("fraud")
    assert [version.cost_usd for version in demand.versions] == [None, 15.5, 13]
    assert [(job.status, job.cost_usd) for job in demand.jobs] == [
        ("succeeded", 15.5),
        ("succeeded", 13),
        ("running", 17),
    ]
    assert demand.returns.episodes[0].gain_usd == 2.5 * (18 + 17 + 16)
    assert (fraud.state, fraud.pause_reason, fraud.month_usd) == ("paused", "a sale", 60)
    assert ("fraud", "stale-evidence") in s.alerts()
    assert len(imported_bills(s.app.ledger).periods) == 1
    with s.app.ledger.read() as tx:
        stored = list(tx.decisions.with_inputs("demand"))
    assert [entry.decision.retrain for entry, _ in stored] == [False, True, False] * 3
    assert stored[-1][1].situation.snapshot.windows[0].loss == pytest.approx(6.5 * 3 / 2)

    for kind, records in first_day().items():
        assert s.app.ingestor.put("demand", kind, records, s.now).stored == 0
    s.workers.at_once = "succeeded"
    s.tick()
    assert (len(s.status().versions), s.workers.of("train")) == (4, [])
    assert not ask_gate(s.app, "fraud", s.now).train

    s.configure(
        CONFIG.replace("[models.demand]", '[models.demand]\nloss = "pinball"\nloss_options.quantile = 0.5')
    )
    s.app.ingestor.recompute("demand", s.now)
    assert s.status().versions[0].loss == 791 + 6.5 / 2, (
        "its raw rows are restated, and its losses records kept"
    )
