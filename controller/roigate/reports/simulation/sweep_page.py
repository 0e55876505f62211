"""A sweep, as a page."""

from math import inf
from pathlib import Path

from roigate.reports.blocks import Block, Code, Plots, Section, Table, Text
from roigate.reports.page import write_page
from roigate.reports.plots import Axis, Guide, Plot, Series, plot
from roigate.reports.simulation import sweep_text as words
from roigate.reports.simulation.text import Entry
from roigate_policies.money import usd

MAX_MARKERS = 24
_PICK_COLOUR = "#d6249f"
"""Outside the palette, so that no strategy has it."""


def write_sweep_page(path: Path, report: Entry) -> None:
    frozen = Guide(report["rows"][0]["frozen_mean_loss"], "never updated")
    loss_axis, over = (
        Axis("Mean loss per row", from_zero=True, guides=[frozen]),
        f"Over {words.period(report)}",
    )
    plots = [_against_interval(report, "mean_loss", "Loss", loss_axis)]
    chosen, (answer, *more) = report["recommendation"], words.advice(report)
    blocks: list[Block] = [Text(answer, "warn" if chosen["by_price"] else "good"), Text(" ".join(more))]
    if chosen["by_price"]:
        blocks.append(Table(*words.price_table(report), text_columns=2))
        plots.insert(0, _against_price(report))
    else:
        blocks.append(Code(chosen["config"]))
        if report["loss_value"] is not None:
            net, cost = Axis(over, dollars=True), Axis(over, dollars=True, log=True)
            plots.insert(
                0, _against_interval(report, "net_usd", "Saved over never updating, after costs", net)
            )
            plots.append(_against_interval(report, "cost_usd", "Cost of all updates", cost))
    plots.append(_against_interval(report, "ram_hours", "Memory and time used", Axis("RAM-hours", log=True)))
    plots += [
        _against_interval(report, measure, title, _roi_axis(report, measure))
        for measure, title in (("roi", "ROI over the first version"), ("mean_roi", "ROI per update"))
        if measure in words.measures(report)
    ]
    key = Text(words.key(report), "quiet")
    blocks += [
        Text(" ".join(words.strategy_lines(words.picks(report)))),
        Plots(plots),
        Text(" ".join([*words.strategy_lines(report["rows"]), *words.setting(report)]), "quiet"),
        Section(
            "Every strategy and interval", [key, Table(*words.table(report, report["rows"]))], folded=True
        ),
    ]
    write_page(path, "Adaptation strategies on your history", blocks)


def _against_interval(report: Entry, key: str, title: str, axis: Axis) -> Plot:
    picks, one = words.picks(report), report["recommendation"]["row"]
    # A short interval can lose many times what the best one saves, and would flatten the rest.
    floor = 0.0 if axis.log else -one[key] if one and key == "net_usd" else -inf

    def values(rows: list[Entry]) -> tuple[list[int], list[float | None]]:
        return [row["interval"] for row in rows], [
            row[key] if (row[key] or 0) > floor else None for row in rows
        ]

    series = [
        Series(name, *values(rows), style="line+points" if len(rows) <= MAX_MARKERS else "line")
        for name, rows in words.by_strategy(report).items()
    ]
    name, labels = "Recommended" if one else "Best at some price", [words.label(row) for row in picks]
    series.append(Series(name, *values(picks), style="points", colour=_PICK_COLOUR, labels=labels))
    guides = [Guide(one["interval"], colour=_PICK_COLOUR)] if one else []
    hidden = any(row[key] is not None and row[key] <= floor for row in report["rows"])
    note = f"Values of {usd(floor) if floor else 'zero'} or less are off this scale." if hidden else ""
    return plot(
        title,
        series,
        Axis("Interval, in rows", log=True, guides=guides),
        axis,
        note=note,
        wide=key == "net_usd",
    )


def _against_price(report: Entry) -> Plot:
    """A step for each range of prices. The first starts at 0, which a log scale cannot show."""
    ranges = [each for each in report["recommendation"]["by_price"] if each["row"]]
    prices = [end for each in ranges for end in (each["low"] or each["high"] / 10, each["high"])]
    rows = [each["row"] for each in ranges for _ in range(2)]
    intervals, labels = [row["interval"] for row in rows], [words.label(row) for row in rows]
    valued = report["loss_value"] is not None
    return plot(
        "Best interval at each price",
        [Series("Best interval", prices, intervals, colour=_PICK_COLOUR, labels=labels)],
        Axis(f"Price of an update{'' if valued else ', in units of loss'}", log=True, dollars=valued),
        Axis("Interval, in rows", log=True),
        note="Beyond the end of the line, never updating is best.",
    )


def _roi_axis(report: Entry, key: str) -> Axis:
    """On a log scale where strategies are orders of magnitude apart, as metered costs make them."""
    gains = [row[key] for row in report["rows"] if (row[key] or 0) > 0]
    return Axis(report["roi_unit"], log=bool(gains) and max(gains) > 1_000 * min(gains))
