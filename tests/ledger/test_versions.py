"""How records and evidence together date a version."""

from datetime import timedelta

import pytest

from roigate.domain.records import LossRecord
from tests.site import DAY, START, model_table

HOUR = timedelta(hours=1)


def log(s, days_ago):
    records = [LossRecord(s.now - ago * DAY, name, 200, 50.0) for name, ago in days_ago.items()]
    s.app.ingestor.put("demand", "losses", records, s.now)


def dates(s):
    with s.app.ledger.read() as tx:
        return [(version.name, START - version.trained_at) for version in tx.versions.all("demand")]


@pytest.mark.parametrize("record_first", [False, True])
def test_a_record_of_a_rollback_does_not_make_a_version_new(site, record_first):
    s = site(model_table())
    steps = [lambda: log(s, {"v1": 30, "v2": 9}), lambda: s.deploy("v1", days_ago=2)]
    for step in 2 * (steps[::-1] if record_first else steps):
        step()
    assert dates(s) == [("v1", 30 * DAY), ("v2", 9 * DAY)]
    assert s.status().serving == "v1"


def test_records_still_date_versions_that_the_evidence_dates_by_their_window(site):
    s = site(model_table())
    log(s, {"v1": 30, "v2": 1, "v3": 1})
    s.deploy("v2", days_ago=0.75)
    s.deploy("v3", days_ago=0.25)
    assert dates(s) == [("v1", 30 * DAY), ("v2", 18 * HOUR), ("v3", 6 * HOUR)]
