"""The soak in miniature: the same year and the same troubles, with few models and few ticks."""

import sys
from dataclasses import replace

import pytest

from tests.benchmarks.soak.checks import findings
from tests.benchmarks.soak.plan import DAY, Plan
from tests.benchmarks.soak.year import Year

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="it limits and measures a process as Linux does"
)

MINIATURE = Plan(models=5, step=6 * DAY, spells=1, samples=12, lock_wait_seconds=0.5)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_year_of_troubles(tmp_path):
    found = findings(Year(MINIATURE, tmp_path).live())
    assert {name: each.figures for name, each in found.items() if not each.holds} == {}


@pytest.mark.long
@pytest.mark.timeout(900)
def test_every_check_fails_on_a_faulty_daemon(tmp_path):
    plan = replace(MINIATURE, program="tests.benchmarks.soak.faulty_daemon")
    found = findings(Year(plan, tmp_path).live())
    assert {name: each.figures for name, each in found.items() if each.holds} == {}
