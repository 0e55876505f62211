"""Labels that come unevenly, through the ledger to the daemon, the gate, the audit, `status` and `check`."""

import pytest

from roigate.control.candidates import evaluate
from roigate.domain.records import Label, Prediction
from roigate.operations.audit import audit_model
from roigate.operations.check import check_health
from tests.site import DAY, model_table

FRAUD = 'loss = "zero-one"\nschedule = "0 0 * * 1"\n'


def fraud(site, *, timed, missed=lambda ago: 10, more="", negatives=True, **options):
    """200 rows a day: 20 positives, labelled at once, and 4 false alarms. Negatives take 7 days."""
    s = site(model_table(policy="default", more=FRAUD + more, train="extra_usd = 60"), **options)
    predictions, labels = [], []
    for ago in range(1, 31):
        time = s.now - ago * DAY
        for row in range(200):
            flagged = missed(ago) <= row < 24
            predictions.append(Prediction(f"{ago}-{row}", time, "v1", float(flagged)))
            if row < 20 or (negatives and ago > 7):
                when = time + 7 * DAY * (row >= 20) if timed else None
                labels.append(Label(f"{ago}-{row}", float(row < 20), when))
    s.app.ingestor.put("demand", "predictions", predictions, s.now)
    s.app.ingestor.put("demand", "labels", labels, s.now)
    return s


def snapshot(s):
    return evaluate(s.controller, "demand", s.now).context.snapshot


def test_early_positives_are_waited_for_and_buy_nothing(site, state):
    s = fraud(site, timed=False, state=state)
    seen = snapshot(s)
    assert [window.loss for window in seen.windows] == [14] * 23
    assert (seen.label_delay, seen.missing_windows) == (7, 0)
    s.tick()
    assert (s.workers.launched, s.alerts()) == ([], {})
    note = s.status().labels.note
    assert note.startswith("The last 7 windows are still getting labels (10% of rows have one, against 100%")
    assert note in [each.message for each in check_health(s.app, s.now)]
    audit = audit_model(s.app, "demand", s.now)
    assert (audit.labels.windows, audit.labels.coverage) == (23, pytest.approx(0.79))
    assert not [each for each in audit.findings if each.kind == "labels"]


def test_coverage_counts_the_windows_that_have_no_label(site):
    s = site(model_table())
    rows = [(f"{ago}-{row}", ago) for ago in (1, 2, 3, 4) for row in range(10)]
    predictions = [Prediction(id, s.now - ago * DAY, "v1", 3.0) for id, ago in rows]
    s.app.ingestor.put("demand", "predictions", predictions, s.now)
    s.app.ingestor.put("demand", "labels", [Label(id, 5.0) for id, ago in rows if ago != 2], s.now)
    assert audit_model(s.app, "demand", s.now).labels.coverage == 0.75
    assert any(each.message.startswith("75% of the rows") for each in check_health(s.app, s.now))
