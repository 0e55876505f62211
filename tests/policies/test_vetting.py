import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import reduce
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roigate_policies import MAX_SCORED, Proposal, Recipe, Snapshot, Version
from roigate_policies.vetting import MAX_STATE_BYTES, vetted

NAMES = [f"v{number}" for number in range(MAX_SCORED + 1)]
SNAPSHOT = Snapshot(
    model="demand",
    now=datetime(2025, 3, 4, tzinfo=UTC),
    window=40,
    window_length=timedelta(days=1),
    loss_value=0.4,
    retrain_usd=25,
    serving="v3",
    versions=tuple(Version(name, number) for number, name in enumerate(NAMES)),
)
HOLD = Proposal(retrain=False, reason="Not yet.")
CYCLE = {}
CYCLE["self"] = CYCLE


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"retrain": "no"}, "retrain must be True or False, not 'no'"),
        ({"retrain": np.array([True, False])}, "retrain must be"),
        ({"challenger": 1}, "challenger must be"),
        ({"on_schedule": None}, "on_schedule must be"),
        ({"reason": " "}, "reason must be"),
        ({"reason": "x" * 2001}, "reason has 2,001 characters"),
        ({"recipe": "long"}, "recipe names 'long', but this model has no recipes"),
        ({"serve": "v99"}, "serve names 'v99'"),
        ({"score": ("v2", ["v1"])}, r"score names \['v1'\]"),
        ({"score": "v2"}, "score must be a tuple"),
        ({"score": NAMES}, "score names 33 versions"),
        ({"net_usd": float("nan")}, "net_usd must be a finite number, not nan"),
        ({"net_usd": 10**400}, "net_usd must be"),
        ({"staleness_usd": np.float32("inf")}, "staleness_usd must be"),
        ({"learning_usd": None}, "learning_usd must be"),
        ({"net_range_usd": (5, 2)}, "a pair"),
        ({"net_range_usd": (2, None)}, "each end"),
        ({"next_retrain": 4.5}, "next_retrain must be"),
        ({"next_retrain": 10**30}, "next_retrain must be"),
        ({"state": None}, "state must be a dict"),
        ({"state": {"sums": [2.5, float("nan")]}}, r"state\['sums'\]\[1\] must be a finite number"),
        ({"state": {"seen": {3, 4}}}, r"state\['seen'\] must be a JSON value"),
        ({"state": {"at": SNAPSHOT.now}}, "must be a JSON value"),
        ({"state": {"by_window": {7: 2.5}}}, r"each key of state\['by_window'\]"),
        ({"state": {"log": "x" * MAX_STATE_BYTES}}, "the limit is 262,144"),
        ({"state": {"text": "\ud800"}}, "cannot be written as JSON"),
        ({"state": CYCLE}, "nested"),
        ({"state": reduce(lambda inner, _: {"in": inner}, range(40), {})}, "nested"),
    ],
)
def test_nonsense_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        vetted(replace(HOLD, **change), SNAPSHOT)


def test_a_bare_answer_is_not_a_proposal():
    with pytest.raises(ValueError, match="must return a Proposal, not True"):
        vetted(True, SNAPSHOT)


def test_numpy_scalars_come_back_as_plain_values():
    given_values = Proposal(
        retrain=np.True_,
        reason="Due.\0",
        serve=np.str_("v2"),
        score=["v4", "v5", "v4"],
        net_usd=np.float32(2.5),
        net_range_usd=[np.int8(-3), np.float64(7.5)],
        next_retrain=np.int64(44),
        state=MappingProxyType({"sums": (np.float64(1.5), np.int32(6), np.False_)}),
    )
    plain = Proposal(
        retrain=True,
        reason="Due.?",
        serve="v2",
        score=("v4", "v5"),
        net_usd=2.5,
        net_range_usd=(-3.0, 7.5),
        next_retrain=44,
        state={"sums": [1.5, 6, False]},
    )
    assert repr(vetted(given_values, SNAPSHOT)) == repr(plain)


scalars = (
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(allow_nan=False, allow_infinity=False)
)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.tuples(inner, inner), max_leaves=8)


@given(st.dictionaries(st.text(), values, max_size=3))
def test_state_comes_back_as_it_would_from_json(state):
    assert vetted(replace(HOLD, state=state), SNAPSHOT).state == json.loads(json.dumps(state))


def test_a_recipe_must_be_one_of_the_snapshot():
    snapshot = replace(SNAPSHOT, recipes=(Recipe("usual", 25), Recipe("long", 60, 2)))
    assert vetted(replace(HOLD, recipe="long"), snapshot).recipe == "long"
    assert vetted(HOLD, snapshot).recipe is None
    with pytest.raises(ValueError, match="recipe names 'short', but the recipes are usual, long"):
        vetted(replace(HOLD, recipe="short"), snapshot)
