"""The pages of `simulate`, `sweep` and `paper`, as a reader who has not seen the manual finds them."""

import json
import subprocess
import sys

import pytest

from tests.browser import drawn
from tests.reports.readable import assert_nothing_is_cut, assert_plain_words, printing
from tests.simulation.streams import drifting, write

DATA = "--data rows.csv --target y --rows 1500 --row-time 1h --loss-value 250"
COMMANDS = {
    "simulate": f"simulate {DATA} --window 24 --retrain-cost 2000 --policy cumulative",
    "sweep": f"sweep {DATA} --retrain-cost 2000 --buffer-rows 50 --buffer-rows 400",
    "unpriced": f"sweep {DATA} --strategy summary-batch --strategy nonincremental",
    "paper": "paper --data rows.csv --target y",
}
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Each page's address, and the JSON of the same run."""
    folder, made = tmp_path_factory.mktemp("pages"), {}
    write(folder / "rows.csv", drifting(5_808, size=12.0))
    for name, command in COMMANDS.items():
        call = [sys.executable, "-m", "roigate", *command.split(), "--html", f"{name}.html", "--json"]
        printed = subprocess.run(call, cwd=folder, capture_output=True, check=True).stdout
        made[name] = (folder / f"{name}.html").as_uri(), json.loads(printed)
    return made


def opened(page, reports, name):
    page.goto(reports[name][0])
    return reports[name][1]


def test_simulate_leads_with_the_best_policy_and_its_margin_over_weekly(page, reports):
    (best,) = opened(page, reports, "simulate")["best"]
    first = page.locator("main p").first.text_content()
    assert f"the best policy that can be run is {best['policy']}" in first and "oracle" not in first
    assert f"over 55 days, which is ${best['saved_usd']:,.2f}" in first
    assert first.endswith("less than weekly retraining (every 7 days).")
    names = page.locator("table").first.locator("td:first-child").all_text_contents()
    assert names[0].startswith(best["policy"]) and names[-1] == "oraclehindsight; cannot be run"
    assert "periodic:every=7every 7 days, weekly" in names
    assert "oracle" not in drawn(page, "What each policy costs").text_content()
    assert "[models.y.recipes." in page.locator("pre").text_content()


def test_every_plot_of_a_sweep_shows_the_pick(page, reports):
    row = opened(page, reports, "sweep")["recommendation"]["row"]
    assert f"updated every {row['interval']} rows" in page.locator("main p").first.text_content()
    for title in page.locator("figure h3").all_text_contents():
        plot = drawn(page, title)
        assert plot.evaluate("plot => plot.layout.shapes[0].x0") == row["interval"]
        assert plot.evaluate("plot => [plot.data.at(-1).name, plot.data.at(-1).x]") == [
            "Recommended",
            [row["interval"]],
        ]
        assert plot.locator(".trace").last.locator(".point").count() == 1


def test_a_sweep_with_no_price_asks_for_one_and_recommends_nothing(page, reports):
    ranges = opened(page, reports, "unpriced")["recommendation"]["by_price"]
    text = page.locator("main").inner_text()
    assert "pass --retrain-cost" in text and "Recommended" not in text and not page.locator("pre").count()
    choices = page.locator("table").first.locator("td:last-child").all_text_contents()
    assert len(choices) == len(ranges) and choices[-1] == "never update"
    steps = drawn(page, "Best interval at each price").evaluate("plot => plot.data[0].y")
    assert steps[::2] == [each["row"]["interval"] for each in ranges[:-1]]


def test_the_paper_page_leads_with_the_verdicts(page, reports):
    verdicts = [claim["verdict"] for claim in opened(page, reports, "paper")["claims"]]
    assert f"this run confirms {verdicts.count('confirmed')}," in page.locator("main p").first.text_content()
    assert page.locator(".badge").all_text_contents() == verdicts


@pytest.mark.parametrize("name", COMMANDS)
def test_a_page_is_in_plain_words_and_keeps_its_answer_on_a_phone_and_in_print(page, reports, name):
    page.set_viewport_size(PHONE)
    opened(page, reports, name)
    assert_plain_words(page)
    plot = drawn(page, page.locator("figure h3").first.text_content())
    assert plot.locator(".nsewdrag").bounding_box()["height"] > 100
    unfold = "open => document.querySelectorAll('details').forEach(each => each.open = open)"
    page.evaluate(unfold, True)
    assert_nothing_is_cut(page)
    page.evaluate(unfold, False)
    with printing(page):
        assert all(table.is_visible() for table in page.locator("table").all())
        assert_nothing_is_cut(page)
