"""Reading each model's registry before a tick, and tagging its versions after one."""

import time
from datetime import datetime
from weakref import WeakKeyDictionary

from roigate.wiring.app import App

TAG_SECONDS = 600
"""Returns take a model's whole history to work out, so a daemon renews their tags no more often than this."""

_TAGGED: WeakKeyDictionary[App, dict[str, tuple[float, object]]] = WeakKeyDictionary()


def follow_registries(app: App, now: datetime) -> None:
    for name, settings in app.config.models.items():
        if settings.registry and not app.closed:
            from roigate.operations.model_registry.follow import follow_quietly

            follow_quietly(app.ledger, name, settings, now)


def tag_registries(app: App, now: datetime) -> None:
    """A dry run writes nothing to a registry. One that cannot be read has its alert already."""
    tagged = _TAGGED.setdefault(app, {})
    for name, settings in app.config.models.items():
        if settings.registry is None or app.config.dry_run or app.closed:
            continue
        from roigate.operations.audit import read_returns
        from roigate.operations.model_registry.tags import tag_versions

        with app.ledger.read() as tx:
            newest, (then, seen) = tx.versions.recent(name, 2), tagged.get(name, (0.0, None))
            if (
                newest == seen and time.monotonic() - then < TAG_SECONDS
            ) or "registry" in tx.incidents.open_kinds(name):
                continue
            versions, returns = tx.versions.all(name), read_returns(app, tx, name, now)
        tag_versions(settings.registry, versions, returns)
        tagged[name] = time.monotonic(), newest
