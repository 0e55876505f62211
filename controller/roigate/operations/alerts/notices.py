"""From incidents to messages: one for each kind and turn of events, however many models it concerns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from roigate.domain.durations import format_duration
from roigate.domain.formatting import when
from roigate.domain.state import Incident
from roigate.ledger.repositories.alert_deliveries import News

LINE_CHARACTERS = 590
"""Escaped, a line is at most five times as long, and Slack takes 3,000 characters in a block."""
DETAILED = 5
MAX_NAME_LINES = 8

_HEADLINES = {
    "budget-near": "The budget is nearly used",
    "budget-reached": "The budget is reached",
    "model-budget": "Model budget reached",
    "overdue": "Overdue for a retrain",
    "serving-old": "An old version is still serving",
    "stale-evidence": "Evidence has gone stale",
    "input-shift": "Inputs or predictions have shifted",
    "no-price": "No usable price",
    "price-feed": "The price feed is failing",
    "policy-error": "The policy is failing",
    "loss-error": "The loss cannot be worked out",
    "train-failing": "Training keeps failing",
    "score-failing": "Scoring keeps failing",
    "promote-failing": "Promotion is failing",
    "version-rejected": "A bad version was rejected",
    "version-worse": "A bad version is serving",
    "retrains-wasted": "Retrains are bringing nothing",
    "trial-held": "A new version cannot be tried",
    "train-approval": "A retrain waits for approval",
    "promote-approval": "A promotion waits for approval",
    "tables": "Tables cannot be read",
    "registry": "MLflow cannot be read",
    "registry-tags": "Versions cannot be tagged in MLflow",
    "alias-moved": "Someone else moved the alias",
    "advice": "A retrain is advised",
    "files-refused": "A file of records was refused",
    "files-failing": "Files of records cannot be read",
    "queue-refused": "Queued records were refused",
    "queue-failing": "A queue of records cannot be read",
    "webhook-alerts": "The webhook is failing",
    "sns-alerts": "SNS is failing",
    "config": "The config was refused",
    "clock": "A version is dated in the future",
}


class Turn(IntEnum):
    """In the order of sending, so that the last word on a model is its present state."""

    RECOVERED = 1
    CAME_AND_WENT = 2
    OPENED = 3


_PREFIXES = {Turn.RECOVERED: "Recovered", Turn.CAME_AND_WENT: "Came and went", Turn.OPENED: "Alert"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """Plain text, with no line break inside the title or a line."""

    title: str
    lines: Sequence[str]
    link: str | None = None
    """From the config, so the one thing in it that a channel may show as a link."""
    incidents: Sequence[Incident] = ()


def headline(kind: str) -> str:
    trouble, _, source = kind.partition(":")
    return _HEADLINES.get(trouble, f"Trouble with {trouble}") + f", from {source}" * bool(source)


def notices(owed: Iterable[News], link: str | None) -> list[Notice]:
    groups: dict[tuple[Turn, str], list[Incident]] = defaultdict(list)
    for news in owed:
        closed = Turn.RECOVERED if news.announced else Turn.CAME_AND_WENT
        groups[closed if news.incident.closed_at else Turn.OPENED, news.incident.kind].append(news.incident)
    return [_notice(turn, kind, groups[turn, kind], link) for turn, kind in sorted(groups)]


def _notice(turn: Turn, kind: str, incidents: list[Incident], link: str | None) -> Notice:
    names = list(dict.fromkeys(each.subject for each in incidents if each.subject))
    who = "" if not names else f" ({names[0]})" if len(names) == 1 else f" ({len(names):,} models)"
    detailed = {each.subject for each in incidents[:DETAILED]}
    lines = [*map(_detail, incidents[:DETAILED]), *_listing([n for n in names if n not in detailed])]
    return Notice(
        title=plain(f"[roigate] {_PREFIXES[turn]}: {headline(kind)}{who}"),
        lines=[plain(line) for line in lines],
        link=link,
        incidents=incidents,
    )


def _detail(incident: Incident) -> str:
    who = f"{incident.subject}: " if incident.subject else ""
    if incident.closed_at is None:
        return f"{who}{incident.message} (Since {when(incident.opened_at)} UTC.)"
    lasted = format_duration(incident.closed_at - incident.opened_at)
    return f"{who}Over since {when(incident.closed_at)} UTC, after {lasted}. It was: {incident.message}"


def _listing(names: Sequence[str]) -> list[str]:
    lines: list[str] = []
    for position, name in enumerate(names):
        if lines and len(lines[-1]) + len(name) + 2 <= LINE_CHARACTERS:
            lines[-1] += f", {name}"
        elif len(lines) < MAX_NAME_LINES:
            lines.append(name if lines else f"Also: {name}")
        else:
            return [*lines, f"And {len(names) - position:,} more, which `roigate status` lists."]
    return lines


def plain(text: str) -> str:
    """A job's output can end up here, with its line breaks and terminal codes."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * LINE_CHARACTERS]).split())
    return line if len(line) <= LINE_CHARACTERS else f"{line[: LINE_CHARACTERS - 1]}…"
