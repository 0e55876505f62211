"""The audit's page in a browser, for a fleet with every verdict and some trouble."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from roigate.audit.analysis import analyse
from roigate.audit.results import Audit
from roigate.reports.audit import tables
from roigate.reports.audit.page import as_html
from tests.audit.histories import START, World
from tests.browser import drawn
from tests.reports.readable import assert_nothing_is_cut, assert_plain_words, printing

LONG_NAME = "fraud_detection_for_card_payments_in_europe_v2"


def audited(name, world, later=0, settings=(), **changes):
    history = world.history(**dict(settings))
    return analyse(replace(history, model=name, now=history.now + timedelta(later), **changes), 5.0)


@pytest.fixture(scope="module")
def audit():
    weekly, calm = (
        {"schedule": "0 0 * * 1"},
        {"noise": 0, "difficulty": 0, "quality": 0, "weekly": 0, "trend": 0},
    )
    models = (
        audited(LONG_NAME, World(every=28, best=10, days=280), settings=weekly, in_charge_since=START),
        audited("unlabelled", World(every=14, best=14, days=140, **calm), later=67),
        audited("healthy", World(every=14, best=14, days=140, **calm)),
        audited("empty", World(days=7), windows=[]),
        audited("flat", World(drift="none", days=70, strength=1e-12, **calm)),
    )
    return Audit(time=START + timedelta(280), models=models, findings=())


@pytest.fixture(scope="module")
def address(audit, tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "audit.html"
    path.write_text(as_html(audit))
    return path.as_uri()


def test_each_row_shows_its_problem_and_every_sum_its_period(page, address):
    page.goto(address)
    fleet = page.locator(".table").first

    def verdict(name):
        return fleet.locator("tr", has=page.get_by_role("link", name=name, exact=True)).locator("td").nth(1)

    expect(verdict("unlabelled")).to_have_text("keepno labels for 67 days")
    expect(verdict("unlabelled").locator(".badge")).to_have_class("warn badge")
    expect(verdict("healthy").locator(".badge")).to_have_class("good badge")
    expect(verdict("empty")).to_have_text("cannot-tellno labels")
    expect(page.locator("main > p").nth(1)).to_contain_text("against the schedule since 2023-01-02")
    sums = fleet.locator("td", has_text="$").evaluate_all(
        "all => all.map(e => e.dataset.label + e.innerText)"
    )
    assert len(sums) > 5 and all(re.search("a month|since", each) for each in sums)


def test_a_model_with_no_evidence_is_not_told_to_change_nothing(audit):
    line = tables.headline(replace(audit, models=audit.models[3:4]))
    assert "cannot yet tell" in line and "No change" not in line


def test_a_phone_shows_every_column_and_a_link_unfolds_its_model(page, address):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(address)
    page.get_by_role("link", name=LONG_NAME).click()
    for title in ("Cost against interval", "Staleness", "ROI of each retrain", "Cost of each retrain"):
        drawn(page, title)
    page.locator("details[open] summary", has_text="latest retrains").click()
    assert_nothing_is_cut(page)


def test_paper_has_the_folded_sections_and_whole_plots_in_plain_words(page, address):
    page.goto(address)
    with printing(page):
        assert page.locator("td:visible").count() == page.locator("td").count()
        assert page.locator(".plot:has(.trace)").count() == page.locator(".plot").count() > 12
        assert_nothing_is_cut(page)
        assert_plain_words(page)
    assert page.locator("details[open]").count() == 0
