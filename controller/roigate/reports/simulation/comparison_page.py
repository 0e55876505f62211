"""A comparison of policies, as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from roigate.reports.blocks import Block, Plots, Section, Table, Text
from roigate.reports.loss_plot import loss_plot
from roigate.reports.page import write_page
from roigate.reports.plots import Axis, Plot, Series, plot
from roigate.reports.return_plots import BREAK_EVEN
from roigate.reports.simulation.comparison_text import AtPrice, by_price, closing, opening
from roigate.reports.simulation.text import Entry
from roigate_policies import Version, Window

Histories = Mapping[tuple[str, float | None], tuple[Sequence[Window], Sequence[Version]]]
"""By policy and price of a retrain."""

_PARTS = {"loss_usd": "Loss", "retrain_usd": "Retraining", "scoring_usd": "Scoring"}


def write_comparison_page(path: Path, report: Entry, histories: Histories) -> None:
    blocks: list[Block] = [Text(" ".join(opening(report)))]
    for each in by_price(report):
        losses = [
            loss_plot(*history, None, f"Loss under {policy}")
            for (policy, cost_usd), history in histories.items()
            if cost_usd == each.cost_usd
        ]
        plots = Plots([_totals(each), _returns(each), *losses])
        blocks.append(Section(each.title, [Table(*each.table), *map(Text, each.returns), plots]))
    write_page(
        path, "Retraining policies on your history", [*blocks, Text(" ".join(closing(report)), "quiet")]
    )


def _totals(price: AtPrice) -> Plot:
    names = [entry["policy"].replace("periodic:every=", "every ") for entry in price.entries]
    series = [
        Series(title, names, amounts, style="bars")
        for key, title in _PARTS.items()
        if any(amounts := [entry[key] for entry in price.entries])
    ]
    return plot("What each policy costs", series, Axis(), Axis("Total", dollars=True), stacked=True)


def _returns(price: AtPrice) -> Plot:
    series = [
        Series(run["policy"], [e["start"] for e in episodes], [e["roi"] for e in episodes], style="points")
        for run in price.entries
        if (episodes := run.get("episodes"))
    ]
    return plot(
        "ROI of each retrain",
        series,
        Axis("Window"),
        Axis("Gain ÷ cost", from_zero=True, guides=[BREAK_EVEN]),
        note="Each version's gain over the one before, per dollar that it cost.",
        empty="No policy paid for a retrain.",
    )
