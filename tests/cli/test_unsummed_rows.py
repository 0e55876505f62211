"""Rows that came over HTTP are stored before they are summed. No command may miss them."""

import json
from datetime import timedelta

import pytest

from roigate.cli.new_rows import sum_new_rows
from roigate.domain.errors import LedgerError
from roigate.domain.records import Label, Prediction
from roigate.wiring.app import utc_now


@pytest.fixture
def unsummed(site):
    made = site("[models.m]\nloss_value = 2\n", now=utc_now())
    times = {str(day): made.now - timedelta(days=day) for day in range(2, 9)}
    predictions = [Prediction(id, time, "seventh", 4.0) for id, time in times.items()]
    made.app.ingestor.put("m", "predictions", predictions, made.now, defer=True)
    made.app.ingestor.put("m", "labels", [Label(id, 6.5) for id in times], made.now, defer=True)
    return made


def losses(made):
    with made.app.ledger.read() as tx:
        return [window.loss for window in tx.evidence.windows("m", last=2**40)]


@pytest.mark.parametrize("command", ["status", "savings", "check"])
def test_a_report_sums_them_first(unsummed, roigate, command):
    assert losses(unsummed) == []
    roigate(command)
    assert losses(unsummed) == [2.5] * 7


def test_an_audit_counts_them(unsummed, roigate):
    first = json.loads(roigate("audit", "--json").stdout)["models"][0]
    assert first["labels"]["windows"] == 7


def test_a_report_that_may_not_write_says_what_it_lacks(unsummed, monkeypatch, capsys):
    def refuse():
        raise LedgerError("permission denied")

    monkeypatch.setattr(unsummed.app.ledger, "write", refuse)
    sum_new_rows(unsummed.app, ["m"])
    assert "rows of m are left out, since they cannot be summed: permission denied" in capsys.readouterr().err
