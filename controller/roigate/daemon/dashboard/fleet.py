"""The fleet page: the month's spend, what needs a person, and a row for each model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from math import inf
from typing import Any
from urllib.parse import urlencode

from roigate.daemon.dashboard import cells, controls, tables
from roigate.domain.formatting import counted
from roigate.operations.fleet_cache import Overview, overview
from roigate.operations.status import FleetStatus, ModelStatus
from roigate.operations.troubles.trouble import SEVERITIES, Trouble
from roigate.reports.audit import savings
from roigate.reports.blocks import Cell, Fact, Facts, Table
from roigate.wiring.app import App
from roigate_policies.money import usd

HISTORY_SECONDS = 0.3
LISTED = 25
"""Of the models that share one trouble."""
_COLUMNS = {
    "name": "Model",
    "state": "State",
    "age": "Serving",
    "next": "Next retrain",
    "spend": "Spend this month",
    "saved": "Saved",
}


def fleet_page(app: App, now: datetime, find: str, sort: str) -> dict[str, Any]:
    seen = overview(app, now, HISTORY_SECONDS)
    fleet, sort, wanted = seen.fleet, sort if sort in _COLUMNS else "state", find.strip().casefold()
    models = [each for each in fleet.models if any(wanted in text.casefold() for text in _found_by(each))]
    models.sort(key=lambda each: each.model.casefold())
    models.sort(key=_order(sort, seen))
    header = [
        Cell(title + " ▾" * (key == sort), link=f"?{urlencode({'sort': key, 'find': find})}")
        for key, title in _COLUMNS.items()
    ]
    rows = [_row(each, seen) for each in models]
    if fleet.unlisted_usd and not wanted:
        gone = Cell("Models no longer in the config", tone="quiet")
        rows.append([gone, "-", "-", "-", cells.spend(fleet.unlisted_usd, [None]), "-"])
    empty = (
        "No model matches." if fleet.models else "The config has no models yet. Add a [models.NAME] table."
    )
    return {
        "title": "Fleet",
        "facts": _facts(seen),
        "headline": _headline(fleet),
        "own_troubles": fleet.troubles,
        "trouble_groups": _trouble_groups(fleet.models),
        "listed": LISTED,
        "hidden": len(fleet.models) - len(models),
        "controls": controls.of_fleet(fleet),
        "actions": tables.actions(fleet.actions),
        "models": Table(header, rows, text_columns=4, empty=empty),
        "searchable": len(fleet.models) > 8 or bool(find),
        "find": find,
        "sort": sort,
        "unfinished": len(seen.earnings) < len(fleet.models),
    }


def _headline(fleet: FleetStatus) -> str:
    count = len(fleet.models)
    troubled = sum(model.urgency < SEVERITIES.index("note") for model in fleet.models)
    if troubled:
        verb = "needs" if troubled == 1 else "need"
        return f"{troubled:,} of {counted(count, 'model')} {verb} your attention."
    if fleet.troubles:
        return "roigate itself needs your attention."
    return "Nothing needs your attention." if count else "There is no model to watch yet."


def _found_by(model: ModelStatus) -> list[str]:
    return [model.model, model.state, model.condition, *(each.title for each in model.troubles)]


def _trouble_groups(models: Sequence[ModelStatus]) -> list[list[tuple[ModelStatus, Trouble]]]:
    """The models that share each trouble, gravest first."""
    groups = defaultdict(list)
    for model in models:
        for trouble in model.troubles:
            groups[SEVERITIES.index(trouble.severity), trouble.title].append((model, trouble))
    return [groups[key] for key in sorted(groups)]


def _order(sort: str, seen: Overview) -> Callable[[ModelStatus], Any]:
    """What most needs a look comes first, and what is not known comes last."""

    def saved_usd(model: ModelStatus) -> float:
        earned = seen.earnings.get(model.model)
        return inf if earned is None or earned.savings.total_usd is None else earned.savings.total_usd

    states = list(cells.TONES)
    orders: dict[str, Callable[[ModelStatus], Any]] = {
        "name": lambda model: 0,
        "state": lambda model: (model.urgency, states.index(model.state)),
        "age": lambda model: model.trained_at.timestamp() if model.trained_at else inf,
        "next": lambda model: model.next_retrain.timestamp() if model.next_retrain else inf,
        "spend": lambda model: -model.month_usd,
        "saved": saved_usd,
    }
    return orders[sort]


def _row(model: ModelStatus, seen: Overview) -> list[str | Cell]:
    now, cap = seen.fleet.time, model.monthly_usd
    return [
        Cell(model.model, link=cells.model_address(model.model)),
        cells.state(model, noted=True),
        Cell(model.serving, note=cells.age(model, now)) if model.serving else Cell("not known", tone="quiet"),
        cells.next_retrain(model, now),
        cells.spend(
            model.month_usd, [seen.earnings.get(model.model)], "" if cap is None else f"of {usd(cap)}"
        ),
        cells.saved(seen.earnings.get(model.model)),
    ]


def _facts(seen: Overview) -> Facts:
    fleet, states = (
        seen.fleet,
        Counter(model.condition for model in sorted(seen.fleet.models, key=_order("state", seen))),
    )
    if len(seen.earnings) < len(fleet.models):
        saved, note = (
            Cell("reading…", tone="quiet"),
            f"{len(seen.earnings):,} of {len(fleet.models):,} models",
        )
    elif total := seen.savings:
        saved = savings.cell(total)
        note = f"known for {total.models:,} of {counted(len(fleet.models), 'model')}"
    else:
        saved, note = Cell("not known", tone="quiet"), "no model has a saving yet"
    used_usd = fleet.spent_usd + fleet.reserved_usd
    used = cells.spend(
        used_usd, [seen.earnings.get(m.model) for m in fleet.models] + [None] * bool(fleet.unlisted_usd)
    )
    cap = cells.against_cap(used_usd, fleet.monthly_usd, fleet.reserved_usd, "no cap")
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
    return Facts(
        [
            Fact("Saved against the schedule", saved, note),
            Fact("Spend this month", used, *cap),
            Fact("Models", f"{len(fleet.models):,}", counts),
            Fact("Jobs running", f"{fleet.workers:,}", f"of at most {fleet.max_workers:,}"),
        ]
    )
