"""An audit's figures as text, shared by the terminal and the page. A tilde marks an estimate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum

from roigate.audit.results import Audit, Basis, ModelAudit, Returns, Verification
from roigate.audit.summary import between, roughly, span, trade
from roigate.domain.formatting import counted, number, ratio, when
from roigate_policies.money import dollars, usd

CHANGES = ("slow-down", "speed-up")
LEGEND = "~ marks an estimate; other figures are measured. The truth is within a range nine times in ten."
RETURNS_LEGEND = (
    "A retrain's gain is the cost of the errors that its version avoided, compared with the version before."
)
_COMPONENTS = {
    "opportunity": "serving during updates",
    "extra": "extras",
    "pipeline": "your own pipeline",
}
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
    """Those with the most to gain come first, and then those with a problem."""

    def rank(model: ModelAudit) -> tuple[float, bool]:
        return -model.saving.net_usd if model.saving and model.verdict in CHANGES else 0.0, not in_trouble(
            model
        )

    return sorted(audit.models, key=rank)


def fleet(models: Sequence[ModelAudit]) -> Grid:
    """Without the columns that no model has anything in."""
    rows = [_fleet_row(model) for model in models]
    header = [
        name
        for name in (rows[0] if rows else ("model", "verdict"))
        if name not in ("problem", "saved so far") or any(row[name] != "-" for row in rows)
    ]
    return Grid(header, [[row[name] for name in header] for row in rows], 2 + ("problem" in header))


def problem(model: ModelAudit) -> str:
    """Troubles come first, and then what keeps the audit from a verdict."""
    findings = sorted(model.findings, key=lambda finding: finding.kind == model.verdict)
    return "; ".join(dict.fromkeys(finding.brief for finding in findings if finding.brief))


def in_trouble(model: ModelAudit) -> bool:
    return any(finding.kind != model.verdict for finding in model.findings)


def headline(audit: Audit) -> str:
    """What to change, and for how many models that is not known."""
    count, verdicts = len(audit.models), Counter(model.verdict for model in audit.models)
    savings = [model.saving for model in audit.models if model.saving and model.verdict in CHANGES]
    troubled, unknown, parts = sum(map(in_trouble, audit.models)), verdicts["cannot-tell"], []

    def some(number: int) -> str:
        return "this model" if count == 1 else f"{number:,} of {count:,} models"

    if savings and count == 1:
        (model,), saved = audit.models, roughly(savings[0].net_usd)
        best, now = span(model.best_interval_days), span(model.current_interval_days)
        parts.append(f"Retraining every {best} instead of every {now} would save about {saved} a month.")
    elif savings:
        cash, loss = fsum(each.cash_usd for each in savings), fsum(each.loss_avoided_usd for each in savings)
        parts.append(
            f"Changing the interval of {some(len(savings))} would save about {roughly(cash + loss)} a month. "
            + trade(cash, loss)
        )
    elif verdicts["keep"]:
        parts.append(f"No change of interval is advised for {some(verdicts['keep'])}.")
    if unknown:
        parts.append(f"The audit cannot yet tell the best interval of {some(unknown)}.")
    if troubled:
        parts.append(f"There is a problem to look at in {some(troubled)}.")
    return " ".join(parts) or "The config has no models."


def details(model: ModelAudit) -> list[tuple[str, str]]:
    returns, spend, labels, lines = model.returns, model.spend, model.labels, []
    if model.best_interval_range_days:
        low, high = map(span, model.best_interval_range_days)
        ends = f" ({low} to {high})" * (low != high)
        lines.append(("Best interval", f"~{span(model.best_interval_days)}{ends}"))
    if staleness := model.staleness:
        method, retrains = _METHODS[staleness.method], counted(staleness.retrains, "retrain")
        lines.append(
            (
                "Ageing from",
                f"{method}: {retrains}, ages up to {span(staleness.oldest_days)}",
            )
        )
    lines.append(("A retrain costs", _usd(model.retrain_usd, model.retrain_basis)))
    lines += return_lines(returns)
    if spend.total_usd and spend.since:
        split = _parts({"measured": spend.measured_usd, "estimated": spend.estimated_usd})
        parts = {_COMPONENTS.get(name, name): amount for name, amount in spend.by_component.items()}
        lines += [
            ("Spent", f"{dollars(spend.total_usd)} since {spend.since:%Y-%m-%d}: {split}"),
            ("Of that, by part", _parts(parts)),
            ("By market", _parts(spend.by_market)),
            ("On scoring", dollars(spend.scoring_usd)),
        ]
    if spend.unpriced_versions:
        lines.append(("Not counted", f"{counted(spend.unpriced_versions, 'version')} of unknown cost"))
    if labels.first and labels.until and labels.coverage is not None:
        lines.append((
            "Labels",
            f"{labels.coverage:.1%} of rows, from {labels.first:%Y-%m-%d} to {labels.until:%Y-%m-%d}; "
            f"{labels.windows:,} windows, {labels.compared_windows:,} with a comparison; "
            f"{labels.empty_windows:,} empty",
        ))  # fmt: skip
    return lines


def return_lines(returns: Returns) -> list[tuple[str, str]]:
    if returns.net_usd is None:
        return []
    mark, lines = "~" * returns.estimated, []
    since = f"since {returns.counted[0].start:%Y-%m-%d}" if returns.counted else "so far"
    lines.append(
        ("Gains less costs", f"{mark}{usd(returns.net_usd)} {since}, each version against the one before")
    )
    ratios = (
        (mark, returns.pooled_roi, "over all retrains (pooled ROI)"),
        (mark, returns.mean_roi, "in the mean retrain (mean ROI)"),
        (_mark(returns.baseline_basis), returns.baseline_roi, "against never retraining (baseline ROI)"),
    )
    if known := [f"{tilde}{ratio(value)} {meaning}" for tilde, value, meaning in ratios if value is not None]:
        lines.append(("Gain per $1 spent", "; ".join(known)))
    if returns.unserved_usd:
        lines.append(
            ("Never served", f"{dollars(returns.unserved_usd)} of retrains so far, counted as a cost")
        )
    return lines


def episodes(returns: Returns, limit: int) -> Grid:
    """The latest, oldest first. Without a `loss_value` a gain is in units of loss."""
    valued = all(each.gain is None or each.gain_usd is not None for each in returns.episodes)
    rows = [
        (
            each.version + f" ({each.recipe})" * bool(each.recipe),
            when(each.start),
            f"{each.rows:,.0f}",
            _usd(each.gain_usd, each.gain_basis)
            if valued or each.gain is None
            else f"{_mark(each.gain_basis)}{number(each.gain)}",
            _usd(each.cost_usd, each.cost_basis),
            "~" * (each.estimated and each.roi is not None) + ratio(each.roi),
        )
        for each in returns.episodes[-limit:]
    ]
    return Grid(
        ("version", "served from", "rows", "gain" if valued else "loss avoided", "cost", "gain per $1"),
        rows,
        2,
    )


def recipes(returns: Returns) -> Grid:
    header = ("recipe", "used since", "gain per $1", "gains less costs", "spent", "retrains", "served")
    rows = [
        (
            each.recipe,
            f"{each.since:%Y-%m-%d}" if each.since else "not yet",
            "~" * each.estimated + ratio(each.pooled_roi) if each.retrains else "-",
            "~" * each.estimated + usd(each.net_usd) if each.retrains else "-",
            dollars(each.spent_usd),
            f"{each.retrains:,}",
            f"{each.served:,}",
        )
        for each in returns.recipes
    ]
    return Grid(header, rows, 2)


def replay_line(replay: Verification) -> str:
    skipped = f" {replay.skipped:,} on which the policy had failed were left out." if replay.skipped else ""
    return f"Replayed {counted(replay.replayed, 'decision')}: {replay.differing:,} differ.{skipped}"


def _fleet_row(model: ModelAudit) -> dict[str, str]:
    saving = model.saving if model.verdict != "cannot-tell" else None
    told = model.best_interval_days is not None and model.verdict != "cannot-tell"
    saved_usd, month_usd = model.savings.total_usd, model.retraining_usd_per_month
    return {
        "model": model.model,
        "verdict": model.verdict,
        "problem": problem(model) or "-",
        "saved so far": "-"
        if saved_usd is None
        else f"~{roughly(saved_usd)} since {model.savings.since:%Y-%m-%d}",
        "now every": span(model.current_interval_days) if model.current_interval_days else "-",
        "costs a month": "-" if month_usd is None else f"~{roughly(month_usd)}",
        "best every": f"~{span(model.best_interval_days)}" if told else "-",
        "would save a month": f"~{roughly(saving.net_usd)}" if saving else "-",
        "90% range, a month": between(saving.net_range_usd) if saving else "-",
    }


def _mark(basis: Basis | None) -> str:
    return "~" if basis == "estimated" else ""


def _usd(amount: float | None, basis: Basis | None) -> str:
    return usd(amount) if amount is None else _mark(basis) + usd(amount)


def _parts(amounts_usd: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {dollars(amount)}" for name, amount in amounts_usd.items() if amount)
