"""Labels that come unevenly, through the ledger to the daemon, the gate, the audit, `status` and `check`."""

import pytest

from roigate.control.candidates import evaluate
from roigate.domain.records import Label, Prediction
from roigate.operations.audit import audit_model
from roigate.operations.check import check_health
from roigate.operations.gate import ask_gate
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


def test_events_alone_without_a_default_leave_the_schedule_in_charge(site):
    s = fraud(site, timed=True, negatives=False)
    s.tick()
    assert s.decisions()[-1].advice.proposal.on_schedule
    assert "records.default_label" in audit_model(s.app, "demand", s.now).summary


def test_timed_labels_are_corrected_and_a_break_is_acted_on_before_its_negatives_come(site):
    s = fraud(site, timed=True, missed=lambda ago: 20 if ago <= 5 else 2)
    assert [window.loss for window in snapshot(s).windows] == pytest.approx([6] * 25 + [24] * 5)
    assert s.status().labels.corrected == 7
    s.tick()
    assert len(s.workers.launched) == 1


def test_waiting_for_every_label_misses_that_break(site):
    s = fraud(site, timed=True, missed=lambda ago: 20 if ago <= 5 else 2, more='label_delay = "7d"')
    s.tick()
    assert s.workers.launched == []


@pytest.mark.parametrize(("timed", "last_used"), [(True, 2), (False, 6)])
def test_events_that_take_longer_than_label_delay_do_not_flatter_the_newest_windows(site, timed, last_used):
    """40 missed positives a day, a fifth of which are reported on each of the next five days."""
    s = site(model_table(more=FRAUD + "records.default_label = 0"))
    rows = [(f"{ago}-{row}", s.now - ago * DAY, row) for ago in range(1, 31) for row in range(200)]
    events = [(id, time + (1 + row % 5) * DAY) for id, time, row in rows if row < 40]
    labels = [Label(id, 1.0, time if timed else None) for id, time in events if time < s.now]
    s.app.ingestor.put("demand", "predictions", [Prediction(id, t, "v1", 0.0) for id, t, _ in rows], s.now)
    s.app.ingestor.put("demand", "labels", labels, s.now)
    seen = snapshot(s)
    assert [window.loss for window in seen.windows] == pytest.approx([40] * len(seen.windows), rel=0.01)
    assert last_used - 1 <= seen.window - seen.windows[-1].index <= last_used + 1
    assert "label_delay should be longer" in s.status().labels.note


def test_the_gate_skips_a_stable_model_whose_positives_come_first(site):
    s = fraud(site, timed=False)
    s.configure(f"[models.demand]\nloss_value = 2.5\n{FRAUD}train.extra_usd = 60\n")
    answer = ask_gate(s.app, "demand", s.now)
    assert (answer.train, answer.advised) == (False, False)


def provisional(site, charged_back, *, timed=True, flagged=lambda ago: True, more=""):
    """Of 200 rows a day, 20 are positives and 16 of those are flagged. A row is 0 until its chargeback."""
    s = site(model_table(policy="default", more=FRAUD + more, train="extra_usd = 60"))
    predictions, labels = [], []
    for ago in range(1, 41):
        time = s.now - ago * DAY
        for row in range(200):
            predictions.append(Prediction(f"{ago}-{row}", time, "v1", float(row < 16 and flagged(ago))))
            lag = charged_back(ago, row) if row < 20 else None
            if lag is not None or "default_label" not in more:
                when = time + (lag or 0) * DAY if timed else None
                labels.append(Label(f"{ago}-{row}", float(lag is not None), when))
    s.app.ingestor.put("demand", "predictions", predictions, s.now)
    s.app.ingestor.put("demand", "labels", labels, s.now)
    return s


def after_ten_days(ago, _):
    return 10 if ago > 10 else None


@pytest.mark.parametrize(
    ("charged_back", "options"),
    [
        (after_ten_days, {}),
        (after_ten_days, {"timed": False}),
        (lambda ago, row: row // 2 if ago > row // 2 else None, {}),
        (lambda ago, _: 0 if ago > 10 else None, {"more": 'records.default_label = 0\nlabel_delay = "1h"'}),
    ],
    ids=["timed", "untimed", "over ten days", "a feed of events that stops"],
)
def test_labels_that_are_yet_to_be_corrected_do_not_look_like_a_break(site, charged_back, options):
    s = provisional(site, charged_back, **options)
    losses = [window.loss for window in snapshot(s).windows]
    assert len(losses) >= 28 and max(losses) <= 4
    assert "The class 1 has nearly vanished" in s.status().labels.note


def test_a_label_delay_covers_the_corrections(site):
    s = provisional(site, after_ten_days, more='label_delay = "10d"')
    assert ([window.loss for window in snapshot(s).windows], s.status().labels.note) == ([4] * 30, "")


def test_a_class_that_is_no_longer_predicted_either_is_not_waited_for(site):
    s = provisional(site, after_ten_days, flagged=lambda ago: ago > 10)
    assert [window.loss for window in snapshot(s).windows] == [4] * 30 + [0] * 10
