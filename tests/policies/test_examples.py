"""The plugins in examples/policies, and the examples in docs/policies.md."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from roigate.domain.errors import InputError
from roigate.plugins.policies import load_policy
from roigate_policies.conformance import check_policy
from roigate_policies.registry import BUILT_INS, built_in_kind
from roigate_policies.rehearsal import Script, rehearse

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "policies"
PAGE = ROOT / "docs" / "policies.md"
DECEMBER = Script(start=datetime(2024, 12, 1, tzinfo=UTC))


def retrains(spec, script):
    return rehearse(load_policy(spec, EXAMPLES).propose, script).retrains


@pytest.mark.parametrize("spec", ["change_freeze.py:inner=roi-trend", "error_budget.py"])
def test_the_examples_conform(spec):
    check_policy(load_policy(spec, EXAMPLES))


def test_a_freeze_over_new_year_holds_the_inner_policy_until_it_ends():
    # 20 December is window 19, and 6 January is window 36.
    assert retrains("change_freeze.py:inner=periodic:every=9", DECEMBER) == [9, 18, 36, 45, 54]


def test_a_version_that_would_land_in_the_freeze_is_not_started():
    script = replace(DECEMBER, training_windows=2)
    assert retrains("change_freeze.py:inner=periodic:every=9", script) == [9, 36, 45, 54]


def test_a_freeze_keeps_local_days():
    spec = "change_freeze.py:first=12-09,last=12-09,inner=periodic:every=9"
    assert retrains(spec, DECEMBER)[0] == 9
    assert retrains(spec + ",zone=America/New_York", DECEMBER)[0] == 10


@pytest.mark.parametrize(
    ("parameters", "message"),
    [("first=31-12", "MM-DD"), ("inner=(cusum:slack=1,limt=4)", "no parameter limt"), ("zone=Mars", "Mars")],
)
def test_a_bad_freeze_is_refused_at_load(parameters, message):
    with pytest.raises(InputError, match=message):
        load_policy(f"change_freeze.py:{parameters}", EXAMPLES)


def test_the_error_budget_acts_before_the_promise_is_broken():
    # 30 windows bank 10 each. From window 40 each burns 15 and pushes a banked one out of the period.
    script = Script(noise=0, concept=lambda window: 0.25 * (window >= 40))
    assert retrains("error_budget.py:objective=2.1,notice=4", script) == [50]


def test_without_an_objective_the_error_budget_keeps_to_the_first_loss_it_saw():
    script = Script(noise=0, windows=200, concept=lambda window: 0.003 * window)
    assert retrains("error_budget.py", script) == retrains("error_budget.py:objective=2.4036", script) != []


def test_the_page_lists_every_built_in_and_parameter():
    rows = {line.split("`")[1]: line for line in reversed(PAGE.read_text().splitlines()) if line[:3] == "| `"}
    for name in BUILT_INS.keys() - {"default"}:
        for key, field in built_in_kind(name).model_fields.items():
            default = f"{field.default:g}" if isinstance(field.default, float) else str(field.default).lower()
            assert (f"`{key}`" if field.default is None else f"`{key}={default}`") in rows[name]


def test_the_policies_that_the_page_names_load():
    specs = re.findall(r'^policy = "(.*)"', PAGE.read_text(), re.MULTILINE)
    assert specs and all(load_policy(spec, ROOT) for spec in specs)
