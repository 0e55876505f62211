"""A comparison of policies, as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from roigate.reports.blocks import Block, Cell, Code, Plots, Section, Table, Text
from roigate.reports.loss_plot import loss_plot
from roigate.reports.page import write_page
from roigate.reports.plots import Axis, Plot, Series, plot
from roigate.reports.return_plots import BREAK_EVEN
from roigate.reports.simulation import comparison_text as words
from roigate.reports.simulation import recipe_text
from roigate.reports.simulation.comparison_text import AtPrice
from roigate.reports.simulation.text import Entry, Grid
from roigate_policies import Version, Window

Histories = Mapping[tuple[str, float | None], tuple[Sequence[Window], Sequence[Version]]]
"""By policy and price of a retrain."""

_PARTS = {"loss_usd": "Errors", "retrain_usd": "Retraining", "scoring_usd": "Scoring"}
_KEY = (
    "The total is the price of the model's errors, plus its retrains, "
    "plus scoring: running earlier versions to compare them with the one that serves."
)


def write_comparison_page(path: Path, report: Entry, histories: Histories) -> None:
    blocks: list[Block] = [Text(line, "good") for line in words.headlines(report)]
    if caveats := words.caveats(report):
        blocks.append(Text(" ".join(caveats)))
    if "recipe_trial" in report:
        blocks.append(Text(f"{recipe_text.finding(report)} The config is further down."))
    for each in words.by_price(report):
        losses = [
            loss_plot(*history, None, f"Loss under {policy}")
            for (policy, cost_usd), history in histories.items()
            if cost_usd == each.cost_usd
        ]
        plots = Plots([_totals(report, each), _returns(each), *losses])
        table: list[Block] = [_noted(each.table, each.notes), Text(_KEY, "quiet")]
        blocks.append(Section(each.title, [*table, *map(Text, each.returns), plots]))
    if "recipe_trial" in report:
        advice = Text(" ".join(recipe_text.advice(report)))
        trial: list[Block] = [
            _noted(*recipe_text.table(report)),
            advice,
            Code(report["recipe_trial"]["config"]),
        ]
        blocks.append(Section(recipe_text.title(report), trial))
    blocks.append(Text(" ".join(words.setting(report)), "quiet"))
    write_page(path, "Retraining policies on your history", blocks)


def _noted(grid: Grid, notes: Sequence[str]) -> Table:
    header, rows = grid
    return Table(header, [[Cell(row[0], note=note), *row[1:]] for row, note in zip(rows, notes, strict=True)])


def _totals(report: Entry, price: AtPrice) -> Plot:
    """Without the oracle, whose bar would read as the winner's."""
    entries = [entry for entry in price.entries if entry["policy"] not in words.ORACLES]
    names = [words.short_name(report, entry["policy"]) for entry in entries]
    series = [
        Series(title, names, amounts, style="bars")
        for key, title in _PARTS.items()
        if any(amounts := [entry[key] for entry in entries])
    ]
    total = Axis(f"Over {words.period(report)}", dollars=True)
    return plot("What each policy costs", series, Axis(), total, stacked=True)


def _returns(price: AtPrice) -> Plot:
    series = [
        Series(run["policy"], [e["start"] for e in episodes], [e["roi"] for e in episodes], style="points")
        for run in price.entries
        if (episodes := run.get("episodes"))
    ]
    return plot(
        "Return on each retrain",
        series,
        Axis("Window"),
        Axis("Gain ÷ cost", from_zero=True, guides=[BREAK_EVEN]),
        note="Dollars of errors that each version saved over the one before, per dollar that it cost.",
        empty="No policy paid for a retrain.",
    )
