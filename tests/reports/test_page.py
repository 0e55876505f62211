import math
from datetime import timedelta

import pytest

from roigate.domain.errors import InputError
from roigate.reports.blocks import Cell, Code, Fact, Facts, Plots, Section, Table, Text
from roigate.reports.loss_plot import MAX_POINTS, loss_plot, loss_plots
from roigate.reports.page import render_page, write_page
from roigate.reports.plots import Axis, Guide, Series, plot
from roigate_policies import Version, Window
from tests.browser import MARKUP, drawn


def test_a_page_draws_offline_and_shows_markup_as_text(page, tmp_path):
    series = [
        Series(MARKUP, [MARKUP, "2024-01"], [3, 5], style="bars", labels=[MARKUP, "b"]),
        Series("other", [MARKUP, "2024-01"], [2, 4], style="line+points", estimated=True),
    ]
    figure = plot("Bars", series, Axis(MARKUP), Axis(MARKUP, dollars=True, guides=[Guide(4.5, MARKUP)]))
    table = Table([MARKUP], [[MARKUP], [Cell(MARKUP, note=MARKUP)]])
    blocks = [Text(MARKUP), Code(MARKUP), Facts([Fact(MARKUP, MARKUP)]), Section(MARKUP, [table])]
    write_page(tmp_path / "page.html", MARKUP, [Plots([figure]), *blocks], MARKUP)

    page.goto((tmp_path / "page.html").as_uri())
    bars = drawn(page, "Bars")
    for place in (".legendtext", ".xtitle", ".ytitle", ".xtick text", ".shape-label-text"):
        assert bars.locator(place).first.text_content() == MARKUP
    assert bars.locator(".xtick text").last.text_content() == "2024-01"
    bars.locator(".point").first.hover(force=True)
    assert bars.locator(".hovertext .nums").text_content() == f"{MARKUP}{MARKUP}$3"
    for place in ("h1", "h2", "pre", "dt", "th", "td", "td small"):
        assert page.locator(place).first.text_content() == MARKUP
    assert page.locator("body img, body a").count() == 0


def test_plots_far_down_a_page_wait_until_they_are_near(page, tmp_path):
    line = [Series("a", [2, 3], [5, 7])]
    blocks = [Plots([plot(f"Plot {number}", line, Axis(), Axis())]) for number in range(500)]
    write_page(tmp_path / "long.html", "Long", blocks)
    page.goto((tmp_path / "long.html").as_uri())
    drawn(page, "Plot 0")
    drawn(page, "Plot 499")
    assert page.locator(".js-plotly-plot").count() < 20


def test_a_page_with_nothing_to_draw_says_why_and_carries_no_script():
    unknown = plot("ROI", [Series("a", [2, 3], [None, math.nan])], Axis(), Axis(), empty="No retrain yet.")
    html = render_page("Empty", [Plots([unknown])])
    assert "No retrain yet." in html
    assert "<script" not in html


def test_an_unwritable_path_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot write .*missing"):
        write_page(tmp_path / "missing" / "page.html", "Title", [])


def test_a_value_between_gaps_is_still_drawn():
    series = Series("a", range(6), [2, 3, math.inf, 5, None, None])
    (trace,) = plot("", [series], Axis(), Axis()).figure["data"]
    assert trace["y"] == [2, 3, None, 5, None, None]
    assert [size > 0 for size in trace["marker"]["size"]] == [False, False, False, True, False, False]


def test_loss_is_per_row_and_a_missing_window_is_a_gap():
    windows = [
        Window(10, "a", {"a": 60.0}, 20, 20),
        Window(11, "b", {"b": 100.0, "a": 200.0}, 40, 40),
        Window(14, "b", {"b": 35.0}, 10, 10),
    ]
    figure = loss_plot(windows, [Version("a", 10, 10), Version("b", 11, 11)], None).figure
    lines = {trace["text"][0]: (trace["x"], trace["y"]) for trace in figure["data"]}
    assert lines == {
        "a, serving": ([10], [3.0]),
        "a": ([10, 11], [3.0, 5.0]),
        "b, serving": ([11, 12, 14], [2.5, None, 3.5]),
    }
    assert [(mark["x0"], mark["label"]["text"]) for mark in figure["layout"]["shapes"]] == [(11, "b")]


def test_a_long_history_is_averaged_by_rows_and_its_end_is_shown_in_full():
    # Busy windows lose 2 a row and quiet ones 6, so the mean by rows is 3 and the mean by windows is 4.
    windows = [Window(at, str(at // 50), {str(at // 50): 60.0}, (30, 10)[at % 2], 10) for at in range(10_000)]
    versions = [Version(str(number), number * 50, number * 50) for number in range(200)]
    lately, whole = loss_plots(windows, versions, timedelta(hours=1))
    serving = next(trace for trace in whole.figure["data"] if trace["name"] == "Serving")
    assert serving["y"] == [3.0] * MAX_POINTS
    assert lately.figure["data"][-1]["y"] == [2.0, 6.0] * 25
