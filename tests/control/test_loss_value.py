"""A point of a metric, priced in dollars a day."""

import pytest

from roigate.operations.audit import audit_model
from tests.site import DAY


def test_a_point_is_worth_its_dollars_a_day_to_ticks_and_to_the_audit(site):
    s = site('[models.demand]\nloss = "auc"\npoint_value = 150\nwindow = "12h"\n')
    s.deploy("v1", days_ago=5)
    for halves, rows in ((4, 300), (3, 100), (2, 500), (1, 300)):
        s.report({"v1": rows * 0.2}, "v1", s.now - halves * DAY / 2, rows=rows)
    s.tick()
    with s.app.ledger.read() as tx:
        ((_, inputs),) = tx.decisions.with_inputs("demand")
    # 600 rows a day, so a point is 6 units of loss a day.
    assert inputs.situation.snapshot.loss_value == pytest.approx(150 / 6)
    assert audit_model(s.app, "demand", s.now).loss_value == pytest.approx(150 / 6)
