"""What retraining cost and returned, drawn from a model's audit."""

from collections.abc import Sequence
from math import isclose

from roigate.audit.results import ModelAudit
from roigate.reports.plots import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    Axis,
    Guide,
    Plot,
    Position,
    Series,
    plot,
)
from roigate_policies.money import dollars

MAX_BARS = 40
_NO_VALUE = "Set `loss_value`, the dollars that a unit of loss costs, to give gains a price."
_NO_RETRAIN = "No retrain has served yet."
BREAK_EVEN = Guide(1.0, "break-even", RED)


def roi_plot(audit: ModelAudit) -> Plot:
    episodes = audit.returns.episodes

    def points(name: str, *, estimated: bool) -> Series:
        own = [each for each in episodes if each.roi is not None and each.estimated == estimated]
        x, y, labels = [e.start for e in own], [e.roi for e in own], [e.version for e in own]
        return Series(name, x, y, style="points", estimated=estimated, colour=BLUE, labels=labels)

    if not episodes:
        empty = _NO_RETRAIN
    elif all(each.gain is None for each in episodes):
        empty = "No version has been scored beside the one before it. Add a score command, or shadow records."
    elif audit.loss_value is None:
        empty = _NO_VALUE
    else:
        empty = "There is no gain per dollar, since these retrains cost nothing or their cost is not known."
    series = [points("Measured", estimated=False), points("Partly estimated", estimated=True)]
    starts, trend = [each.start for each in episodes], [each.roi_trend for each in episodes]
    return plot(
        "ROI of each retrain",
        [*series, Series("Trend", starts, trend, estimated=True, colour=ORANGE)],
        Axis(),
        Axis("Gain per $1 spent", from_zero=True, guides=[BREAK_EVEN]),
        note="Return on investment: the cost of the errors that each version avoided, against the one "
        "before, per dollar that it cost. The newest is still earning.",
        empty=empty,
    )


def staleness_plot(audit: ModelAudit) -> Plot:
    title = "Staleness"
    if audit.staleness is None:
        return Plot(title, None, "There is too little evidence yet to tell how loss grows with age.")
    points, oldest, value = audit.staleness.points, audit.staleness.oldest_days, audit.loss_value or 1.0
    curve = Series(
        "Extra loss",
        [each.age_days for each in points],
        [each.loss_per_day * value for each in points],
        estimated=True,
        colour=PURPLE,
        low=[each.low * value for each in points],
        high=[each.high * value for each in points],
    )
    beyond = any(each.age_days > oldest for each in points)
    return plot(
        title,
        [curve],
        Axis("Age of the version, days", guides=[Guide(oldest, "oldest seen")] * beyond),
        Axis("Extra loss a day", dollars=audit.loss_value is not None, from_zero=True),
        note="How much more a version loses than a fresh one would: an estimate, with its 90% range."
        + " Past the oldest age seen it is extrapolated." * beyond,
    )


def interval_plot(audit: ModelAudit) -> Plot:
    costs = audit.costs
    x = [each.interval_days for each in costs]
    low, high = [each.low_usd for each in costs], [each.high_usd for each in costs]
    total = [each.total_usd for each in costs]
    today, best = audit.current_interval_days, audit.best_interval_days
    name = "best guess" if audit.verdict == "cannot-tell" else "best"
    marks = [(today, "today", GREY), (best, name, GREEN)]
    if today and best and isclose(today, best, rel_tol=0.08):  # The two labels would overprint.
        marks = [(today, "today, about best" if name == "best" else "today", GREEN)]
    if audit.loss_value is None:
        empty = _NO_VALUE
    elif audit.retrain_usd is None:
        empty = "The cost of a retrain is not known."
    else:
        empty = "There is too little evidence yet to price other intervals."
    return plot(
        "Cost against interval",
        [
            Series("Total", x, total, estimated=True, colour=BLUE, low=low, high=high),
            Series("Retraining", x, [each.retraining_usd for each in costs], estimated=True, colour=ORANGE),
            Series("Staleness", x, [each.staleness_usd for each in costs], estimated=True, colour=PURPLE),
        ],
        Axis("Days between retrains", log=True, guides=[Guide(at, *rest) for at, *rest in marks if at]),
        Axis("Cost a month", dollars=True, from_zero=True),
        note="Retraining more often costs more, and leaves fewer errors from an ageing version (staleness). "
        "Estimated, with the 90% range of the total.",
        empty=empty,
    )


def spend_plot(audit: ModelAudit) -> Plot:
    episodes = audit.returns.episodes[-MAX_BARS:]
    skipped, labels = len(audit.returns.episodes) - len(episodes), [each.version for each in episodes]
    # Numbered, since versions' names are too long for an axis. A few numbers would get ticks at the halves.
    numbers = range(skipped + 1, skipped + len(episodes) + 1)
    x: Sequence[Position] = numbers if len(numbers) > 12 else [str(number) for number in numbers]

    def bars(name: str, y: Sequence[float | None], colour: str, *, estimated: bool = False) -> Series:
        return Series(
            name, x, y, style="bars", estimated=estimated, colour=colour, slot=colour, labels=labels
        )

    def adaptation(name: str, basis: str) -> Series:
        y = [each.cost_usd if each.cost_basis == basis else None for each in episodes]
        return bars(name, y, BLUE, estimated=basis == "estimated")

    since = f" since {audit.spend.since:%Y-%m-%d}" if audit.spend.since else ""
    evaluation = [each.evaluation_usd or None for each in episodes]
    return plot(
        "Cost of each retrain",
        [
            adaptation("Retraining", "measured"),
            adaptation("Retraining, estimated", "estimated"),
            bars("Scoring", evaluation, ORANGE, estimated=bool(audit.spend.estimated_usd)),
        ],
        Axis("Retrain"),
        Axis(dollars=True, from_zero=True),
        note="What each version cost to make, and what roigate spent on scoring while it served. "
        f"In all{since}{', partly estimated' * bool(audit.spend.estimated_usd)}: "
        f"{dollars(audit.spend.adaptation_usd)} on retraining "
        f"and {dollars(audit.spend.scoring_usd)} on scoring."
        + f" The latest {MAX_BARS} are shown."
        * bool(skipped),
        empty="The cost of these retrains is not known." if episodes else _NO_RETRAIN,
    )
