"""Trouble, and what an operator does about it, in a real browser. The tests share one daemon."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from roigate.control.serving.approval import ask
from roigate.operations.approvals import waiting_for_approval
from roigate.operations.status import fleet_status
from tests.browser import drawn
from tests.daemon.dashboard.fleets import refresh, serving
from tests.daemon.dashboard.troubled import ODD_NAME, OPERATOR_TOKEN, troubled_site
from tests.reports.readable import assert_nothing_is_cut, assert_plain_words, printing


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    site = troubled_site(tmp_path_factory.mktemp("a fleet"))
    with serving(site) as site.url:
        yield site


def visit(page, fleet, model=None, *, plots=False):
    """Plotly takes most of a page's time, so it is left out unless it is needed."""
    if not plots:
        page.route(
            "**/static/plotly.js*",
            lambda route: route.fulfill(body="Plotly = {react() {}}", content_type="text/javascript"),
        )
    page.goto(fleet.url + (f"/model?{urlencode({'name': model})}" if model else ""))


def sign_in(page, token=OPERATOR_TOKEN):
    page.get_by_label("Your name").fill("on call")
    page.get_by_label("Operator's token").fill(token)
    press(page, "Sign in")


def press(within, name):
    page = getattr(within, "page", within)
    with page.expect_response(lambda reply: reply.request.method == "POST"):
        within.get_by_role("button", name=name, exact=True).click()
    return page.locator("#reply")


def done(fleet, model):
    taken = fleet_status(fleet.app, fleet.now, model).actions
    return [(each.kind, each.detail, each.actor, each.via) for each in reversed(taken)]


def test_trouble_sorts_first_with_the_cause_and_next_step_that_status_gives(page, fleet):
    visit(page, fleet)
    rows = [row.locator("td").all_inner_texts() for row in page.locator("#models tbody tr").all()]
    assert [(row[0], row[1].partition("\n")[0]) for row in rows[:5]] == [
        ("broken", "failing"),
        ("wait-1", "needs approval"),
        ("wait-2", "needs approval"),
        ("alerted", "alert"),
        ("empty", "no records"),
    ]
    assert page.locator("#models tbody tr:nth-child(-n+5) .badge.good").count() == 0
    expect(page.locator("#headline")).to_have_text("5 of 11 models need your attention.")
    shown, status = page.locator("#troubles").text_content(), fleet_status(fleet.app, fleet.now)
    assert "The last train job failed: exit status 3. Its log says: ValueError: no rows <b>" in shown
    assert "roigate retrain broken" in shown and "No longer in the config, and not watched: gone" in shown
    for trouble in (
        each for model in status.models for each in model.troubles if each.severity != "approval"
    ):
        assert trouble.cause.replace("`", "") in shown and trouble.next_step.replace("`", "") in shown
    # Two failed jobs of $3, one of them by a model that has left the config.
    spent = [float(re.search(r"\$([\d.]+)", row[4])[1]) for row in rows]
    assert (sum(spent), page.locator("#facts strong").nth(1).inner_text()) == (6, "≈ $6.00")


def test_the_search_finds_parts_of_states_and_troubles(page, fleet):
    visit(page, fleet)
    for part, names in (("PAUS", ["resting"]), ("approv", ["wait-1", "wait-2"]), ("moved the", ["alerted"])):
        page.get_by_role("searchbox").fill(part)
        expect(page.locator("#models td:first-child")).to_have_text(names)


def test_a_failed_jobs_log_opens_at_its_error_and_says_where_it_is(page, fleet):
    visit(page, fleet)
    page.get_by_role("link", name="Open the log").click()
    expect(page.locator("#jobs mark")).to_have_text("ValueError: no rows <b>")
    expect(page.locator("#jobs mark")).to_be_in_viewport()
    expect(page.locator("#headline")).to_contain_text("The retrain of 2026-03-02 00:00 UTC failed.")
    job = fleet.jobs("broken")[0].id
    expect(page.locator("#jobs")).to_contain_text(str(fleet.folder / "roigate-work/jobs" / job / "log.txt"))


def test_pages_are_whole_and_plain_on_a_phone_and_on_paper(page, fleet):
    page.set_viewport_size({"width": 390, "height": 800})
    for model in (None, "spoilt", "broken"):
        visit(page, fleet, model, plots=model != "broken")
        if model == "spoilt":
            drawn(page, "Loss per version")
        assert_nothing_is_cut(page)
        # The backticks of that name are the user's own.
        page.evaluate("() => document.querySelector('#models a[href*=odd]')?.remove()")
        assert_plain_words(page)
        if model != "broken":
            with printing(page):
                assert_nothing_is_cut(page)
    visit(page, fleet, "spoilt")
    rejected = page.locator("#versions tr", has_text="rejected")
    expect(rejected).to_contain_text("Version v1 lost twice as much as v0.")
    expect(page.locator("#versions tr", has_text="serving")).to_contain_text("recent")


def test_without_the_token_a_page_gives_a_command_that_works(page, fleet, tmp_path):
    visit(page, fleet, ODD_NAME)
    sign_in(page, "not-the-token")
    expect(page.locator("#reply")).to_contain_text("not the operator's token")
    expect(page.get_by_role("button", name="Pause")).to_be_hidden()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    line = page.locator("#control-pause code").inner_text()
    subprocess.run(
        ["sh", "-c", line], cwd=tmp_path, env=os.environ | {"PATH": path, "SUDO_USER": "ops"}, check=True
    )
    assert done(fleet, ODD_NAME) == [("pause", "until resumed", "ops", "command line")]


def test_an_operator_pauses_resumes_and_retrains_and_the_headline_follows(page, fleet):
    visit(page, fleet, "quick")
    sign_in(page)
    headline = page.locator("#headline")
    page.get_by_label("For how long").fill("soon")
    expect(press(page, "Pause")).to_contain_text("Nothing was done: 'soon' is not a duration")
    page.get_by_label("For how long").fill("2d")
    page.get_by_label("Reason").fill("<b>sale</b>")
    press(page, "Pause")
    expect(headline).to_have_text("Paused until 2026-03-04 00:00 UTC: <b>sale</b>.")
    press(page, "Resume")
    page.get_by_label("Recipe").select_option("recent")
    press(page, "Retrain")
    expect(headline).to_contain_text("A retrain by the recipe recent was requested")
    for _ in range(2):
        fleet.tick()
    refresh(page)
    expect(headline).to_contain_text(re.compile(r"^Retrained by the recipe recent .* is serving\.$"))
    expect(page.locator("#facts")).to_contain_text("max_age ends 2026-05-31")
    by = ("on call", "dashboard at 127.0.0.1")
    assert done(fleet, "quick") == [
        ("pause", "until 2026-03-04 00:00 UTC: <b>sale</b>", *by),
        ("resume", "", *by),
        ("retrain", "by the recipe recent", *by),
    ]
    expect(page.locator("#actions tbody tr").first).to_contain_text("on call")
    assert OPERATOR_TOKEN not in page.content()


def test_an_operator_rolls_back_to_a_version_from_the_list(page, fleet):
    visit(page, fleet, "undone")
    assert [
        line.partition(" --config")[0] for line in page.locator("#control-roll-back code").all_inner_texts()
    ] == [
        "roigate rollback undone --to v1",
        "roigate rollback undone --to v0",
    ]
    sign_in(page)
    page.get_by_label("Version", exact=True).select_option("v0")
    press(page, "Roll back")
    expect(page.locator("#headline")).to_contain_text("Rolling back from v2 to v0")
    for _ in range(2):
        fleet.tick()
    refresh(page)
    expect(page.locator("#headline")).to_contain_text("Rolled back to v0 at 2026-03-02 00:00 UTC")
    assert done(fleet, "undone")[0][:2] == ("rollback", "from v2 to v0")


def test_an_answer_is_to_the_proposal_that_was_shown(page, fleet):
    visit(page, fleet)
    sign_in(page)
    first, second = (page.locator(".trouble", has_text=name) for name in ("wait-1", "wait-2"))
    expect(press(second, "Reject")).to_contain_text("on call rejected a retrain of wait-2 for about $4.00")
    expect(second).to_have_count(0)
    shown = json.loads(first.locator("form").get_attribute("data-fields"))
    page.route(itself := page.url, lambda route: route.abort())
    with fleet.app.ledger.write() as tx:
        (waiting,) = waiting_for_approval(tx, "wait-1")
        ask(tx, replace(waiting, price_usd=90.0))
    assert shown["proposal_id"] == waiting.id
    expect(press(first, "Approve")).to_contain_text("Nothing was done: that proposal has been replaced")
    expect(page.locator("#offline")).to_be_visible()
    page.unroute(itself)
    refresh(page)
    expect(first).to_contain_text("about $90.00")
    expect(press(first, "Approve")).to_contain_text("approved a retrain of wait-1 for about $90.00")
    assert [each[:3] for each in done(fleet, "wait-1")] == [
        ("approve", "a retrain for about $90.00", "on call")
    ]


def test_selected_text_stops_neither_updates_nor_the_offline_banner(page, fleet):
    page.clock.install()
    visit(page, fleet)
    expect(page.locator("#models tr", has_text="resting")).to_contain_text("until 2026-03-05 00:00")
    page.locator("h1").select_text()
    with fleet.app.ledger.write() as tx:
        tx.incidents.report("calm", {"registry": "MLflow does not answer."}, fleet.now)
    page.clock.fast_forward(61_000)
    expect(page.locator("#troubles")).to_contain_text("MLflow does not answer.")
    assert page.evaluate("() => String(getSelection())") == "Fleet"
    page.route(page.url, lambda route: route.abort())
    page.clock.fast_forward(61_000)
    expect(page.locator("#offline")).to_be_visible()
    with fleet.app.ledger.write() as tx:
        tx.incidents.report("calm", {"registry": None}, fleet.now)


def test_labels_of_versions_do_not_overprint(page, fleet):
    for version, days_ago in (("hotfix-1", 9), ("hotfix-2", 8), ("hotfix-3", 7)):
        fleet.deploy(version, days_ago, model="calm")
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, fleet, "calm", plots=True)
    labels = drawn(page, "Loss per version").locator(".shape-label-text").all()
    boxes = [label.bounding_box() for label in labels if label.text_content()]
    assert len(boxes) >= 3
    assert all(abs(one["x"] - other["x"]) >= one["width"] for one, other in combinations(boxes, 2))
