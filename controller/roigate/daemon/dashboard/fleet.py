"""The fleet page: the month's spend, open incidents, and a row for each model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from math import inf
from typing import Any
from urllib.parse import urlencode

from roigate.daemon.dashboard import cells
from roigate.domain.formatting import counted
from roigate.domain.state import Incident
from roigate.operations.alerts.notices import headline
from roigate.operations.fleet_cache import Overview, overview
from roigate.operations.status import ModelStatus
from roigate.reports.audit import savings
from roigate.reports.blocks import Cell, Fact, Facts, Table
from roigate.wiring.app import App
from roigate_policies.money import usd

HISTORY_SECONDS = 0.3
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
    troubles: dict[str, list[str]] = defaultdict(list)
    by_kind: dict[str, list[Incident]] = defaultdict(list)
    for incident in fleet.alerts:
        troubles[incident.subject].append(headline(incident.kind))
        by_kind[headline(incident.kind)].append(incident)

    models = [each for each in fleet.models if wanted in each.model.casefold() or wanted == each.state]
    models.sort(key=lambda each: each.model.casefold())
    models.sort(key=_order(sort, seen, set(troubles)))
    header = [
        Cell(title + " ▾" * (key == sort), link=f"?{urlencode({'sort': key, 'find': find})}")
        for key, title in _COLUMNS.items()
    ]
    rows = [_row(each, seen, troubles.get(each.model, ())) for each in models]
    empty = (
        "No model matches." if fleet.models else "The config has no models yet. Add a [models.NAME] table."
    )
    return {
        "title": "Fleet",
        "facts": _facts(seen),
        "incidents": by_kind,
        "models": Table(header, rows, text_columns=4, empty=empty),
        "searchable": len(fleet.models) > 8 or bool(find),
        "find": find,
        "sort": sort,
        "unfinished": len(seen.earnings) < len(fleet.models),
        "model_address": cells.model_address,
    }


def _order(sort: str, seen: Overview, troubled: set[str]) -> Callable[[ModelStatus], Any]:
    """What most needs a look comes first, and what is not known comes last."""

    def saved_usd(model: ModelStatus) -> float:
        earned = seen.earnings.get(model.model)
        return inf if earned is None or earned.savings.total_usd is None else earned.savings.total_usd

    states = list(cells.TONES)
    orders: dict[str, Callable[[ModelStatus], Any]] = {
        "name": lambda model: 0,
        "state": lambda model: (model.model not in troubled, states.index(model.state)),
        "age": lambda model: model.trained_at.timestamp() if model.trained_at else inf,
        "next": lambda model: model.next_retrain.timestamp() if model.next_retrain else inf,
        "spend": lambda model: -model.month_usd,
        "saved": saved_usd,
    }
    return orders[sort]


def _row(model: ModelStatus, seen: Overview, troubles: Sequence[str]) -> list[str | Cell]:
    now, cap = seen.fleet.time, model.monthly_usd
    return [
        Cell(model.model, link=cells.model_address(model.model)),
        cells.state(model, "; ".join(troubles)),
        Cell(model.serving, note=cells.age(model, now)) if model.serving else Cell("not known", tone="quiet"),
        cells.next_retrain(model, now),
        cells.spend(
            model.month_usd, [seen.earnings.get(model.model)], "" if cap is None else f"of {usd(cap)}"
        ),
        cells.saved(seen.earnings.get(model.model)),
    ]


def _facts(seen: Overview) -> Facts:
    fleet, states = seen.fleet, Counter[str](model.state for model in seen.fleet.models)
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
    used = cells.spend(used_usd, (seen.earnings.get(model.model) for model in fleet.models))
    cap = cells.against_cap(used_usd, fleet.monthly_usd, fleet.reserved_usd, "no cap")
    counts = ", ".join(f"{states[state]:,} {state}" for state in cells.TONES if states[state])
    return Facts(
        [
            Fact("Saved against the schedule", saved, note),
            Fact("Spend this month", used, *cap),
            Fact("Models", f"{len(fleet.models):,}", counts),
            Fact("Workers busy", f"{fleet.workers:,}", f"of {fleet.max_workers:,}"),
        ]
    )
