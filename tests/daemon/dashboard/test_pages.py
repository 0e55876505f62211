"""The dashboard in a real browser, served by a real daemon."""

import re
from dataclasses import replace
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect

from roigate.operations.requests import request_retrain
from tests.browser import MARKUP, drawn, fits_the_screen
from tests.daemon.dashboard.fleets import LISTEN, add_history, refresh, serving, table, two_retrains, until
from tests.operations.test_savings import gated
from tests.site import DAY

PLOTS = (
    "Loss per version",
    "ROI of each retrain",
    "Cost of each retrain",
    "Staleness",
    "Cost against interval",
)


@pytest.fixture
def start(site):
    return lambda text, **options: site(LISTEN + text, **options)


def test_the_fleet_shows_state_next_retrain_spend_and_saving(page, start):
    site = start("[budget]\nmonthly_usd = 50\n" + table("demand") + table("churn", more="monthly_usd = 20"))
    two_retrains(site)
    site.deploy("old", 9, model="churn")
    with serving(site) as url:
        page.goto(url)
        churn, demand = (
            row.all_inner_texts() for row in (r.locator("td") for r in page.locator("tbody tr").all())
        )
    assert churn[1].startswith("training")
    assert churn[4:] == ["≈ $7.00\nof $20.00", "no schedule"]
    assert demand == [
        "demand",
        "watching",
        "c\nnewest is 1 day old",
        "≈ in 2 days\n2026-03-04 00:00",
        "$25.00",
        "no schedule",
    ]
    expect(page.locator("#facts")).to_contain_text("of $50.00 a month; includes $7.00 reserved")
    expect(page.locator("#facts")).to_contain_text("no model has a saving yet")


def test_both_pages_lead_with_the_saving(page, start):
    site = start(table("demand", policy="never", more='schedule = "0 3 * * 1"') + table("churn"))
    site.deploy("v1", 3)
    site.tick()
    for _ in range(14):
        site.report({"v1": 100.0}, "v1", site.now)
        site.now += DAY
    with serving(site) as url:
        for path in ("/", "/model?name=demand"):
            page.goto(url + path)
            # Two retrains of $4 were skipped, and the loss never moved.
            expect(page.locator("#facts dl > div").first).to_contain_text(
                re.compile(r"Saved.*\+\$[4-8]\.", re.S)
            )


def test_a_gain_scaled_up_from_some_windows_is_marked_as_an_estimate(page, start):
    site = start(table("demand", policy="never"))
    two_retrains(site)
    site.now += DAY
    site.report({"c": 95.0}, "c", site.now - DAY)
    with serving(site) as url:
        page.goto(f"{url}/model?name=demand")
        traces = drawn(page, "ROI of each retrain").evaluate("plot => plot.data")
    expect(page.locator("#facts")).to_contain_text("≈ 2.33")
    assert [(each["name"], each["y"], each["marker"]["symbol"]) for each in traces] == [
        ("Measured", [3.75], "circle"),
        ("Partly estimated", [1.2], "circle-open"),
    ]


def test_empty_states_say_what_is_missing(page, start):
    with serving(start("")) as url:
        page.goto(url)
        expect(page.locator("#models")).to_contain_text("The config has no models yet")
        assert page.goto(f"{url}/model?name=demand").status == 404
        expect(page.locator("main")).to_contain_text("has no model 'demand'")
    with serving(start("[models.demand]\n", dry_run=True)) as url:
        page.goto(f"{url}/model?name=demand")
    expect(page.locator("header")).to_contain_text("dry run")
    expect(page.locator("figure .empty")).to_have_count(len(PLOTS))
    expect(page.locator("#jobs")).to_contain_text("No job has run")
    assert page.locator("#facts strong").all_inner_texts() == [
        "not in charge yet",
        "none forecast",
        "$0.00",
        "not known",
        "not known",
    ]


def test_a_gated_model_shows_its_runs_and_what_its_versions_were_booked_at(page, start):
    with serving(gated(start, days=23)) as url:
        page.goto(f"{url}/model?name=demand")
        expect(page.locator("#versions tbody tr").first).to_contain_text("≈ $900.00")
        expect(page.locator(".job summary").first).to_contain_text(
            re.compile(r"allowed\s*a run of your pipeline")
        )


def test_names_with_markup_slashes_and_dots_stay_text_and_lead_to_their_pages(page, start):
    names = [MARKUP, "..", "a/../b?c#d%2F+ é", "x" * 128]
    site = start("".join(table(name, policy="never") for name in names))
    add_history(site, MARKUP, windows=70, every=10, name="<b>{}</b>")
    page.set_viewport_size({"width": 375, "height": 700})
    with serving(site) as url:
        for name in names:
            page.goto(url)
            assert fits_the_screen(page)
            page.locator("#models").get_by_role("link", name=name, exact=True).click()
            expect(page.locator("h1")).to_have_text(
                f"{name} {'watching' if name == MARKUP else 'no records'}"
            )
            assert fits_the_screen(page)
            if name == MARKUP:
                loss, *_ = [drawn(page, title) for title in PLOTS]
                assert loss.locator(".shape-label-text").first.text_content() == "<b>1</b>"
                assert page.locator("body img, svg a").count() == 0
        page.goto(f"{url}/?{urlencode({'find': MARKUP, 'sort': MARKUP})}")
        expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
        expect(page.locator("tbody tr")).to_have_count(1)


def test_a_refresh_keeps_the_readers_place(page, start):
    site = start(table("demand", policy="periodic:every=5"))
    add_history(site, "demand", windows=70, every=10)
    with serving(site) as url:
        page.goto(f"{url}/model?name=demand")
        loss = drawn(page, "Loss per version")
        box = loss.bounding_box()
        page.mouse.move(box["x"] + 300, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 600, box["y"] + 100, steps=3)
        page.mouse.up()
        page.wait_for_function("plot => !plot.layout.xaxis.autorange", arg=loss.element_handle())
        zoom = loss.evaluate("plot => plot.layout.xaxis.range")
        job = page.locator("#jobs details")
        job.locator("summary").click()
        top = job.bounding_box()["y"]

        site.workers.finish()
        site.report({"v6": 777.0}, "v6", site.now)
        site.tick(DAY)
        refresh(page)
        expect(job).to_contain_text("succeeded")
        assert job.get_attribute("open") is not None
        assert job.bounding_box()["y"] == pytest.approx(top, abs=2)
        loss.scroll_into_view_if_needed()
        page.wait_for_function(
            "plot => plot.data.some(t => t.y.includes(777 / 200))", arg=loss.element_handle()
        )
        assert loss.evaluate("plot => plot.layout.xaxis.range") == zoom
    page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#offline")).to_be_visible()


def test_plots_appear_by_themselves_when_evidence_comes(page, start):
    site = start('tick = "1s"\n' + table("demand", policy="never"))
    with serving(site) as url:
        page.goto(f"{url}/model?name=demand")
        expect(page.locator("figure .empty")).to_have_count(len(PLOTS))
        add_history(site, "demand", windows=70, every=10)
        page.locator(".js-plotly-plot").first.wait_for()
        for title in PLOTS:
            drawn(page, title)


def test_decisions_give_reasons_and_jobs_give_logs_while_they_run(page, start, tmp_path):
    script = "cat begun; until [ -e go ]; do sleep 0.05; done; echo diverged; exit 3"
    (tmp_path / "begun").write_text("\x1b[31mepoch 3 <b>\x1b[0m\n")
    text = table("demand", policy="never").replace('["true"]', f'["sh", "-c", "{script}"]\ntimeout = "1m"')
    site = start(text, workers=None)
    for _ in range(4):
        site.tick(DAY)
    request_retrain(site.app, "demand", site.now)
    with serving(site) as url:
        page.goto(f"{url}/model?name=demand")
        try:
            until(lambda: refresh(page) or page.locator("#jobs pre").count())
            expect(page.locator("#jobs pre")).to_have_text("epoch 3 <b>")
            expect(page.locator("#jobs .badge")).to_have_text("running")
            assert page.locator("#decisions .badge:visible").all_inner_texts()[-2:] == ["retrain", "hold"]
            expect(page.locator("#decisions")).to_contain_text("3 more before it")
            expect(page.locator("#decisions")).to_contain_text(site.decisions()[4].decision.reason)
        finally:
            (tmp_path / "go").touch()
        until(lambda: site.tick() and site.jobs()[0].outcome)
        refresh(page)
        expect(page.locator("#jobs .badge")).to_have_text("failed")
        expect(page.locator("#jobs mark")).to_have_text("diverged")


def test_five_hundred_models_can_be_searched_and_sorted(page, start):
    weekly = {317: 'schedule = "@weekly"'}
    site = start("".join(table(f"model-{n:03}", policy="never", more=weekly.get(n, "")) for n in range(500)))
    add_history(site, "model-317", windows=30, every=10, cost_usd=900.0)
    site.now += 5 * DAY
    with serving(site) as url:
        page.goto(url)
        expect(page.locator("tbody tr")).to_have_count(500)
        expect(page.locator("#troubles summary").first).to_have_text("No records have arrived: 499 models")
        expect(page.locator("#facts")).to_contain_text("known for 1 of 500 models", timeout=60_000)
        page.get_by_role("link", name="Saved").click()
        expect(page.locator("tbody td").first).to_have_text("model-317")
        page.get_by_role("searchbox").press_sequentially("L-04")
        expect(page.locator("tbody tr")).to_have_count(10)
        expect(page.get_by_role("searchbox")).to_be_focused()


def test_ten_years_of_windows_make_a_small_page(page, start):
    site = start(table("demand", policy="never"))
    add_history(site, "demand", windows=3_652, every=7)
    with serving(site) as url:
        assert len(page.goto(f"{url}/model?name=demand").body()) < 250_000
        whole = drawn(page, "Loss over the whole history").evaluate("plot => plot.data[1].x")
        assert (whole[0][:4], whole[-1][:4]) == ("2016", "2026")
        expect(drawn(page, "ROI of each retrain").locator(".point")).to_have_count(521)


def test_the_dashboard_keeps_to_its_own_files(start):
    with serving(start(table("demand"))) as url, httpx.Client(base_url=url, trust_env=False) as client:
        policy = client.get("/").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert client.post("/model?name=demand").status_code == 405
        assert client.get("/static/routes.py").status_code == 404
        assert client.get("/model").status_code == 404


def test_the_token_guards_pages_and_metrics(start):
    site = start('token = "open-sesame"\n' + table("demand"))
    with serving(site) as url, httpx.Client(base_url=url, trust_env=False) as client:
        for path in ("/", "/model?name=demand", "/metrics"):
            assert client.get(path).status_code == 401
            assert client.get(path, auth=("", "open-sesame")).status_code == 200


def test_spend_is_an_estimate_until_it_is_billed(page, start):
    site = start(table("demand"))
    site.workers.at_once = "succeeded"
    site.deploy("old", 9)
    with serving(site) as url:
        page.goto(url)
        expect(page.locator("#facts strong").nth(1)).to_have_text("≈ $3.00")
        with site.app.ledger.write() as tx:
            tx.jobs.update(replace(site.jobs()[0], billed_usd=3.4))
        refresh(page)
        expect(page.locator("#facts strong").nth(1)).to_have_text("$3.40")
