"""Reading, on request, what a model keeps elsewhere: its registry and its tables."""

from datetime import datetime
from typing import TYPE_CHECKING

from roigate.domain.errors import RoigateError
from roigate.wiring.app import App

if TYPE_CHECKING:
    from roigate.engines.sync import SyncResult


def sync_model(
    app: App, name: str, now: datetime, *, full: bool = False
) -> tuple["SyncResult | None", list[RoigateError]]:
    """The registry comes first, since it says which version made a prediction that names none."""
    settings, errors = app.config.models[name], []
    if settings.registry:
        from roigate.operations.model_registry.follow import follow_quietly

        if not follow_quietly(app.ledger, name, settings, now):
            with app.ledger.read() as tx:
                alerts = [each for each in tx.incidents.open(name) if each.kind == "registry"]
            errors += [RoigateError(each.message) for each in alerts]
    try:
        return app.tables.sync(name, now, full=full) if settings.tables else None, errors
    except RoigateError as error:
        return None, [*errors, error]
