"""An audit's figures as text, shared by the terminal and the page. A tilde marks an estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum

from roigate.audit.results import Audit, Basis, ModelAudit, Returns, Verification
from roigate.audit.summary import between, roughly, span, trade
from roigate.domain.formatting import ratio, when
from roigate_policies.money import dollars, usd

CHANGES = ("slow-down", "speed-up")
LEGEND = "~ marks an estimate; other figures are measured. Ranges are 90% intervals."
_METHODS = {
    "paired": "versions compared on the same rows",
    "anchored": "the served version against one kept version",
    "sawtooth": "the served version's loss over time",
    "locked-sawtooth": "the served version's loss over time",
}


@dataclass(frozen=True, slots=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int


def by_saving(audit: Audit) -> list[ModelAudit]:
    """Those with the most to gain come first."""
    return sorted(audit.models, key=lambda m: -m.saving.net_usd if m.saving and m.verdict in CHANGES else 0.0)


def fleet(models: Sequence[ModelAudit]) -> Grid:
    header = ("model", "verdict", "now every", "best", "saves a month", "range", "pooled ROI", "spent")
    return Grid(header, [_fleet_row(model) for model in models], 2)


def headline(audit: Audit) -> str:
    savings = [model.saving for model in audit.models if model.saving and model.verdict in CHANGES]
    if not savings:
        return "No change of interval is advised."
    cash, loss = fsum(each.cash_usd for each in savings), fsum(each.loss_avoided_usd for each in savings)
    return (
        f"Changing {len(savings):,} of {len(audit.models):,} model(s) would save about "
        f"{roughly(cash + loss)} a month: {trade(cash, loss)}."
    )


def details(model: ModelAudit) -> list[tuple[str, str]]:
    returns, spend, labels, lines = model.returns, model.spend, model.labels, []
    if model.best_interval_range_days:
        low, high = map(span, model.best_interval_range_days)
        lines.append(("Best interval", f"~{span(model.best_interval_days)} ({low} to {high})"))
    if staleness := model.staleness:
        method = _METHODS[staleness.method]
        lines.append(
            (
                "Staleness from",
                f"{method}: {staleness.retrains} retrains, ages up to {span(staleness.oldest_days)}",
            )
        )
    lines.append(("A retrain costs", _usd(model.retrain_usd, model.retrain_basis)))
    if returns.net_usd is not None:
        lines.append(("ROI", roi_line(returns)))
    if spend.total_usd:
        lines += [
            ("Spent", _parts({"measured": spend.measured_usd, "estimated": spend.estimated_usd})),
            ("By component", _parts(spend.by_component)),
            ("By market", _parts(spend.by_market)),
            ("On scoring", dollars(spend.scoring_usd)),
        ]
    if spend.unpriced_versions:
        lines.append(("Not counted", f"{spend.unpriced_versions:,} version(s) of unknown cost"))
    if labels.first and labels.until and labels.coverage is not None:
        lines.append((
            "Labels",
            f"{labels.coverage:.1%} of rows, from {labels.first:%Y-%m-%d} to {labels.until:%Y-%m-%d}; "
            f"{labels.windows:,} windows, {labels.compared_windows:,} with a comparison; "
            f"{labels.empty_windows:,} empty",
        ))  # fmt: skip
    return lines


def roi_line(returns: Returns) -> str:
    mark = "~" * returns.estimated
    figures = {"mean": returns.mean_roi, "pooled": returns.pooled_roi}
    listed = ", ".join(f"{name} {mark * (each is not None)}{ratio(each)}" for name, each in figures.items())
    baseline = _mark(returns.baseline_basis) + ratio(returns.baseline_roi)
    return f"{listed}, baseline {baseline}; gains less costs {mark}{usd(returns.net_usd)}"


def episodes(returns: Returns, limit: int) -> Grid:
    """The latest, oldest first. Without a `loss_value` a gain is in units of loss."""
    valued = all(each.gain is None or each.gain_usd is not None for each in returns.episodes)
    rows = [
        (
            each.version,
            when(each.start),
            f"{each.rows:,.0f}",
            _usd(each.gain_usd, each.gain_basis)
            if valued or each.gain is None
            else f"{_mark(each.gain_basis)}{each.gain:,.6g}",
            _usd(each.cost_usd, each.cost_basis),
            "~" * (each.estimated and each.roi is not None) + ratio(each.roi),
        )
        for each in returns.episodes[-limit:]
    ]
    return Grid(("episode", "from", "rows", "gain" if valued else "loss avoided", "cost", "ROI_T"), rows, 2)


def replay_line(replay: Verification) -> str:
    skipped = f" {replay.skipped:,} on which the policy had failed were left out." if replay.skipped else ""
    return f"Replayed {replay.replayed:,} decision(s): {replay.differing:,} differ.{skipped}"


def _fleet_row(model: ModelAudit) -> tuple[str, ...]:
    saving = model.saving if model.verdict in CHANGES else None
    told = model.best_interval_days is not None and model.verdict != "cannot-tell"
    pooled, spend = model.returns.pooled_roi, model.spend
    spent = _usd(spend.total_usd, "estimated" if spend.estimated_usd else "measured")
    return (
        model.model,
        model.verdict,
        span(model.current_interval_days) if model.current_interval_days else "-",
        f"~{span(model.best_interval_days)}" if told else "-",
        f"~{roughly(saving.net_usd)}" if saving else "-",
        between(saving.net_range_usd) if saving else "-",
        "-" if pooled is None else "~" * model.returns.estimated + ratio(pooled),
        spent if not spend.unpriced_versions else f"over {spent}" if spend.total_usd else "unknown",
    )


def _mark(basis: Basis | None) -> str:
    return "~" if basis == "estimated" else ""


def _usd(amount: float | None, basis: Basis | None) -> str:
    return usd(amount) if amount is None else _mark(basis) + usd(amount)


def _parts(amounts_usd: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {dollars(amount)}" for name, amount in amounts_usd.items() if amount)
