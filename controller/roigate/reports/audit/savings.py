"""Savings against the schedule, in words, for the terminal and for pages."""

from collections.abc import Sequence

from roigate.audit.savings.results import FleetSavings, ModelSavings, add_up
from roigate.audit.summary import between, roughly
from roigate.domain.formatting import counted
from roigate.reports.blocks import Cell, Tone
from roigate_policies.money import dollars

Savings = ModelSavings | FleetSavings


def sentence(savings: Savings) -> str:
    """The total with its range and its two sides, or what is known of them."""
    if savings.since is None or savings.retrains is None or savings.scheduled_retrains is None:
        return _missing(savings)
    since = f"since {savings.since:%Y-%m-%d}"
    planned = savings.scheduled_retrains
    made = counted(savings.retrains, "retrain")
    made += " as scheduled" if savings.retrains == planned else f" instead of {planned:,}"
    if savings.cash_usd is None:
        return f"{made.capitalize()} {since}. {_missing(savings)}"
    cash = f"{dollars(abs(savings.cash_usd))} {'less' if savings.cash_usd >= 0 else 'more'} was spent"
    cash = cash if abs(savings.cash_usd) >= 0.005 else "the same was spent"
    if savings.total_usd is None or savings.loss_usd is None:
        return f"With {made} {since}, {cash}. {_missing(savings)}"
    verb = "Saved" if savings.total_usd >= 0 else "Lost"
    if _is_cash_alone(savings):
        return (
            f"{verb} {dollars(abs(savings.total_usd))} against the schedule {since}. With {made}, {cash}, "
            "and prediction errors have not differed yet."
        )
    total = f"{verb} about {roughly(abs(savings.total_usd))}"
    loss = f"{roughly(abs(savings.loss_usd))} {'less' if savings.loss_usd >= 0 else 'more'}"
    return (
        f"{total} against the schedule {since} (90% range of the saving: {span_usd(savings)}). "
        f"With {made}, {cash}, and prediction errors cost an estimated {loss}."
    )


def headline(models: Sequence[ModelSavings], total: FleetSavings | None = None, size: int = 0) -> str:
    """Empty while roigate is in charge of no model. `size` counts also the models that are not listed."""
    total, size = total or add_up(models), max(size, len(models))
    if total is None:
        return sentence(models[0]) if size == 1 and models and models[0].since else ""
    some = f" That covers {total.models:,} of {counted(size, 'model')}." * (total.models < size)
    return sentence(total) + some


def span_usd(savings: Savings) -> str:
    low_usd, high_usd = savings.low_usd, savings.high_usd
    return "-" if low_usd is None or high_usd is None or low_usd == high_usd else between((low_usd, high_usd))


def cell(savings: Savings) -> Cell:
    """Coloured only where the range leaves no doubt of the sign."""
    if savings.since is None:
        return Cell("not in charge yet", tone="quiet")
    since = f"since {savings.since:%Y-%m-%d}"
    if savings.total_usd is None:
        cash = "" if savings.cash_usd is None else f"{dollars(savings.cash_usd)} in cash {since}"
        return Cell("not known" if savings.retrains is not None else "no schedule", tone="quiet", note=cash)
    tone: Tone = "good" if (savings.low_usd or 0) > 0 else "bad" if (savings.high_usd or 0) < 0 else ""
    text = "+" * (savings.total_usd > 0) + roughly(savings.total_usd)
    note = since if _is_cash_alone(savings) else f"{since}; 90% range: {span_usd(savings)}"
    return Cell(text, tone=tone, estimated=True, note=note)


def _is_cash_alone(savings: Savings) -> bool:
    """Until a window has ended under another version than the schedule's, there is nothing to estimate."""
    return not savings.loss_usd and savings.low_usd == savings.high_usd


def _missing(savings: Savings) -> str:
    return savings.missing if isinstance(savings, ModelSavings) else ""
