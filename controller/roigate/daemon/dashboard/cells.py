"""How the fleet page and the model page word the things that both show."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import urlencode

from roigate.audit.history import DAY
from roigate.audit.summary import span
from roigate.domain.formatting import when
from roigate.operations.fleet_cache import Earnings
from roigate.operations.status import ModelStatus
from roigate.operations.troubles.trouble import Severity
from roigate.reports.audit import savings
from roigate.reports.blocks import Cell, Tone
from roigate_policies.money import dollars, usd

TONES: dict[str, Tone] = {
    "blocked": "warn",
    "held": "bad",
    "advised": "warn",
    "training": "busy",
    "requested": "busy",
    "paused": "quiet",
    "watching": "good",
    "new": "quiet",
}
"""By state, those that most need a person first."""
SEVERITY_TONES: dict[Severity, Tone] = {
    "failure": "bad",
    "approval": "busy",
    "alert": "warn",
    "warning": "warn",
    "note": "quiet",
}


def model_address(name: str) -> str:
    return f"model?{urlencode({'name': name})}"


def state(status: ModelStatus, *, noted: bool = False) -> Cell:
    """A model in trouble is never green."""
    troubles = [each for each in status.troubles if each.severity != "note"]
    tone = SEVERITY_TONES[troubles[0].severity] if troubles else TONES[status.state]
    notes = [f"until {when(status.paused_until)}"] * bool(status.paused_until) + [t.title for t in troubles]
    return Cell(status.condition, tone=tone, badge=True, note="; ".join(notes) * noted)


def age(status: ModelStatus, now: datetime) -> str:
    return f"newest is {span((now - status.trained_at) / DAY)} old" if status.trained_at else ""


def next_retrain(status: ModelStatus, now: datetime) -> Cell:
    if status.next_retrain is None:
        words = {"training": "under way", "requested": "requested", "advised": "advised now"}
        if status.state in words:
            return Cell(words[status.state])
        if any(each.step == "train" for each in status.waiting):
            return Cell("once approved")
        if status.state == "paused":
            return Cell("none while paused", tone="quiet")
        return Cell("none forecast" if status.state == "watching" else "not known", tone="quiet")
    wait_days = (status.next_retrain - now) / DAY
    text = f"in {span(wait_days)}" if wait_days > 0 else "due"
    if status.next_by_max_age and text != "due":
        return Cell(f"within {span(wait_days)}", note=f"max_age ends {status.next_retrain:%Y-%m-%d}")
    return Cell(text, estimated=text != "due", note=when(status.next_retrain))


def spend(used_usd: float, earned: Iterable[Earnings | None], note: str = "") -> Cell:
    """An estimate until the jobs of all these models are known to be billed."""
    estimated = used_usd >= 0.01 and not all(each and each.billed for each in earned)
    return Cell(dollars(used_usd), estimated=estimated, note=note)


def against_cap(
    used_usd: float, cap_usd: float | None, reserved_usd: float, uncapped: str
) -> tuple[str, float | None]:
    """The note and the meter below a month's spend, which includes what is reserved."""
    note = uncapped if cap_usd is None else f"of {usd(cap_usd)} a month"
    note += f"; includes {dollars(reserved_usd)} reserved" if reserved_usd else ""
    return note, None if cap_usd is None else min(used_usd / cap_usd, 1.0) if cap_usd else 1.0


def saved(earned: Earnings | None) -> Cell:
    return Cell("reading…", tone="quiet") if earned is None else savings.cell(earned.savings)
