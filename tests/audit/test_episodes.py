"""Reported episodes against equation 1, summed row by row, when versions change in the middle of windows."""

import random
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from roigate.domain.records import Label, Prediction, VersionRecord
from roigate.ledger.schema.evidence import window_sums
from roigate.operations.audit import audit_model
from roigate.operations.fleet_cache import overview
from tests.site import DAY, START, model_table

HOUR, DAYS = timedelta(hours=1), 6
WEEKLY = {0: "a", 27: "b", 92: "c"}


@pytest.fixture
def logged(site):
    """Logs a row an hour, with every version beside the one that `deployments` or `serves` has serving."""

    def log(
        deployments,
        *,
        declared=True,
        serves=(),
        labelled=lambda hour: True,
        shadowed=lambda hour: True,
        **options,
    ):
        s, rng = site(model_table(policy="never"), now=START + DAYS * DAY, **options), random.Random(4)
        gains, rows, predictions, labels = Counter(), Counter(), [], []
        seen, serving, previous, over_first = [], None, None, 0.0
        for hour in range(24 * DAYS):
            before, serving = serving, deployments.get(hour, serving)
            if serving not in seen:
                seen.append(serving)
                previous = before
            served, losses = dict(serves).get(hour, serving), {name: rng.uniform(0, 9) for name in seen}
            predictions += [
                Prediction(f"r{hour}", START + hour * HOUR, name, loss, name != served)
                for name, loss in losses.items()
                if name == served or shadowed(hour)
            ]
            labels += [Label(f"r{hour}", 0.0)] * labelled(hour)
            over_first += losses[seen[0]] - losses[served]
            if previous:
                gains[seen[-1]] += losses[previous] - losses[served]
                rows[seen[-1]] += 1
        versions = [VersionRecord(name, START + hour * HOUR, 20.0) for hour, name in deployments.items()]
        for kind, records in (
            ("predictions", predictions),
            ("labels", labels),
            ("versions", versions * declared),
        ):
            s.app.ingestor.put("demand", kind, records, s.now)
        returns = audit_model(s.app, "demand", s.now).returns
        return SimpleNamespace(site=s, returns=returns, gains=gains, rows=rows, over_first=over_first)

    return log


def bases(found):
    return {each.version: each.gain_basis for each in found.returns.episodes}


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    "deployments",
    [WEEKLY, {0: "a", 3: "b", 27: "c", 30: "d", 45: "e", 72: "f"}, {0: "a", 27: "b", 48: "a", 75: "c"}],
    ids=["one a window", "several a window", "after a rollback"],
)
def test_gains_and_rows_are_those_of_the_rows_themselves(logged, deployments, declared):
    found = logged(deployments, declared=declared)
    episodes = found.returns.episodes
    assert {each.version: each.gain for each in episodes} == pytest.approx(found.gains)
    assert {each.version: each.rows for each in episodes} == found.rows
    assert all(deployments[(each.start - START) / HOUR] == each.version for each in episodes)
    assert set(bases(found).values()) == {"measured"}


def test_status_the_overview_and_the_baseline_are_exact_too(logged):
    found = logged(WEEKLY)
    s, net_usd = found.site, 2.5 * found.gains.total() - 40
    assert s.status().returns.net_usd == pytest.approx(net_usd)
    assert overview(s.app, s.now, 5).earnings["demand"].net_usd == pytest.approx(net_usd)
    assert found.returns.baseline_roi == pytest.approx(2.5 * found.over_first / 40)
    assert (found.returns.baseline_basis, found.returns.estimated) == ("measured", False)


def test_a_rollback_in_the_window_of_the_next_deployment_names_the_previous_version(logged):
    found = logged({0: "a", 27: "b", 74: "a", 80: "c"})
    assert [each.previous for each in found.returns.episodes] == ["a", "a"]
    assert {each.version: each.gain for each in found.returns.episodes} == pytest.approx(found.gains)


@pytest.mark.parametrize("gap", ["labelled", "shadowed"])
@pytest.mark.parametrize("hours", [{60}, {73}, set(range(27, 48))])
def test_only_the_episode_that_was_scaled_is_an_estimate(logged, gap, hours):
    found = logged(WEEKLY, **{gap: lambda hour: hour not in hours})
    assert bases(found) == {"b": "estimated", "c": "measured"}
    assert [each.rows for each in found.returns.episodes] == [65, 52]
    assert found.returns.episodes[1].gain == pytest.approx(found.gains["c"])
    assert found.returns.baseline_basis == "estimated"


def test_rows_of_one_version_on_both_sides_of_a_change_are_shared_out_as_an_estimate(logged):
    found = logged({0: "a", 27: "b", 75: "c", 80: "b"})
    assert bases(found) == {"b": "estimated", "c": "measured"}
    assert {each.version: each.rows for each in found.returns.episodes} == pytest.approx(found.rows)
    assert found.returns.episodes[1].gain == pytest.approx(found.gains["c"])


def test_a_canary_gains_only_on_the_rows_that_it_served(logged):
    found = logged(WEEKLY, serves={hour: "b" for hour in range(92, 24 * DAYS) if hour % 4})
    assert bases(found) == {"b": "estimated", "c": "measured"}
    assert found.returns.episodes[1].gain == pytest.approx(found.gains["c"])


def test_evidence_stored_without_the_plain_mark_gives_the_same(logged, state):
    found = logged(WEEKLY, shadowed=lambda hour: hour != 60, state=state)
    s = found.site
    with s.app.ledger.write() as tx:
        unmark = update(window_sums).values(plain=None)
        assert tx.connection.execute(unmark.where(window_sums.c.plain)).rowcount == 3
    assert s.status().returns == found.returns
