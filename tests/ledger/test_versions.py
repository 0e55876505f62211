"""How records and evidence together date a version."""

from datetime import timedelta
from itertools import permutations

import pytest

from roigate.domain.records import LossRecord, VersionRecord
from roigate.domain.state import Deployment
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


@pytest.mark.parametrize(
    ("takeover_days_ago", "days_old"), [(9, 30), (29.75, 30), (40, 2)], ids=["later", "same day", "never"]
)
def test_the_same_records_give_the_same_dates_in_every_order(site, takeover_days_ago, days_old):
    logged = [("v1", 30), ("v2", takeover_days_ago), ("v2", 5)]
    records = [("losses", LossRecord(START - ago * DAY, name, 200, 50.0)) for name, ago in logged]
    orders = list(permutations([*records, ("versions", VersionRecord("v1", START - 2 * DAY))]))
    s = site("".join(model_table(f"m{number}") for number in range(len(orders))))
    for model, order in zip(s.app.config.models, orders, strict=True):
        for kind, record in order:
            s.app.ingestor.put(model, kind, [record], s.now)
        with s.app.ledger.read() as tx:
            found = {v.name: (v.trained_at, v.first_served_at) for v in tx.versions.all(model)}
        assert found == {"v1": (START - days_old * DAY,) * 2, "v2": (START - takeover_days_ago * DAY,) * 2}


def test_a_version_that_roigate_put_in_service_keeps_its_date_through_later_records(site):
    s = site(model_table())
    with s.app.ledger.write() as tx:
        tx.versions.notice("demand", "v1", START - 30 * DAY, None)
        tx.versions.deploy("demand", Deployment(version="v1", serving_from=START - 9 * DAY))
    log(s, {"v1": 8, "v2": 5})
    s.deploy("v1", days_ago=2)
    assert dates(s) == [("v1", 30 * DAY), ("v2", 5 * DAY)]


def test_a_record_that_corrects_a_name_leaves_no_second_version_or_cost(site, state):
    s = site(model_table(policy="never"), now=START + 5 * DAY, state=state)
    for name in ("v2", "v2-fixed"):
        s.deploy(name, 1, cost_usd=120)
    assert ([each.version for each in s.status().versions], s.status().month_usd) == (["v2-fixed"], 120)
