"""Taking a model's versions from MLflow, and following its alias to know what serves."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from roigate.control.quotes import with_fixed
from roigate.domain.errors import RoigateError
from roigate.domain.jobs import Cost
from roigate.domain.records import VersionRecord
from roigate.domain.settings.model import ModelSettings
from roigate.domain.settings.registry import RegistrySettings
from roigate.domain.state import Deployment
from roigate.ledger.database import SqlLedger
from roigate.ledger.transaction import SqlTransaction
from roigate.model_registry.mlflow import RegisteredModel, RegisteredVersion
from roigate.model_registry.state import RegistryState

MOVED = "alias-moved"
MOVE_ALERT_LASTS = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class _Found:
    version: RegisteredVersion
    run: tuple[datetime, datetime] | None


def follow_registry(ledger: SqlLedger, name: str, settings: ModelSettings, now: datetime) -> None:
    """All that is new is stored, or nothing. Raises RoigateError if MLflow cannot be read."""
    if (registry := settings.registry) is None:
        return
    model, key = RegisteredModel(registry), RegistryState.key(registry)
    with ledger.read() as tx:
        stored = tx.metadata.get(key)
    state = RegistryState.of(stored)
    # The alias is read first, so that the listing holds the version that it marks.
    aliased = model.aliased()
    listed = takewhile(lambda version: int(version.name) > state.highest, model.newest_first())
    new = sorted(
        {version.name: version for version in listed}.values(), key=lambda version: int(version.name)
    )
    found = [_Found(version, model.run_times(version)) for version in new if version.ready]
    expired = state.moved_at is not None and now - state.moved_at > MOVE_ALERT_LASTS
    if stored and aliased == state.aliased and not found and not expired:
        return
    with ledger.write() as tx:
        # roigate's own move must not be taken for someone else's.
        if tx.metadata.get(key) != stored or (name, "promote") in tx.jobs.busy():
            return
        moved_at = None if expired else state.moved_at
        if expired:
            tx.incidents.report(name, {MOVED: None}, now)
        for each in found:
            _add(tx, name, settings, registry, each, now)
        if stored is None and aliased is not None:
            _assume_history(tx, name, found, aliased, now)
        elif aliased != state.aliased:
            if aliased is not None:
                since = _time_of_move(tx, name, aliased, found if settings.train.external else (), now)
                tx.versions.deploy(name, Deployment(version=aliased, serving_from=since))
            if _note_move(tx, name, settings, registry, state.aliased, aliased, now):
                moved_at = now
        highest = max([state.highest, *(int(each.version.name) for each in found)])
        tx.metadata.set(key, state.with_changes(highest=highest, aliased=aliased, moved_at=moved_at))
        tx.models.touch(name)


def follow_quietly(ledger: SqlLedger, name: str, settings: ModelSettings, now: datetime) -> bool:
    """Whether it worked. A failure is the model's alert, which closes when MLflow is next read."""
    trouble = None
    try:
        follow_registry(ledger, name, settings, now)
    except RoigateError as error:
        trouble = f"{error}. Until it is back, no version is promoted and a move of the alias is not seen."
    with ledger.read() as tx:
        standing = "registry" in tx.incidents.open_kinds(name)
    if trouble or standing:
        with ledger.write() as tx:
            tx.incidents.report(name, {"registry": trouble}, now)
    return trouble is None


def _assume_history(
    tx: SqlTransaction, name: str, found: Sequence[_Found], aliased: str, now: datetime
) -> None:
    """Each version up to the aliased one is taken to have served once registered, if no record says."""
    served = [version.name for version in tx.versions.all(name) if version.first_served_at]
    earlier = [] if served else [each.version for each in found if int(each.version.name) <= int(aliased)]
    tx.versions.add_records(name, [VersionRecord(each.name, min(each.created_at, now)) for each in earlier])
    last = tx.versions.last_deployment(name, now)
    if (last.version if last else served[-1] if served else None) != aliased:
        tx.versions.deploy(name, Deployment(version=aliased, serving_from=now))


def _time_of_move(
    tx: SqlTransaction, name: str, aliased: str, of_pipeline: Sequence[_Found], now: datetime
) -> datetime:
    """A gate with no daemon looks once a slot, long after the pipeline registered and aliased its version."""
    made_at = next((each.version.created_at for each in of_pipeline if each.version.name == aliased), now)
    known, last = tx.versions.get(name, aliased), tx.versions.last_deployment(name, now)
    if (known and known.first_served_at) or (last and last.serving_from >= made_at):
        return now
    return min(made_at, now)


def _note_move(
    tx: SqlTransaction,
    name: str,
    settings: ModelSettings,
    registry: RegistrySettings,
    was: str | None,
    aliased: str | None,
    now: datetime,
) -> bool:
    """Someone else's choice stands until a new version is trained. Returns whether it raised an alert."""
    forward = aliased is not None and int(aliased) > int(was or 0)
    if aliased is not None:
        tx.versions.set(name, aliased, withdrawn=False, rejection=None)
    if aliased is not None and was is not None and not forward:
        tx.versions.set(name, was, withdrawn=True)
    tx.models.set(name, wanted=None)
    tx.incidents.report(name, dict.fromkeys((MOVED, "promote-failing")), now)
    # That is how the team's own pipeline deploys, and how a first version is put in service.
    if forward and (settings.train.external or was is None):
        return False
    tx.models.set(name, rolled_back_at=now)
    change = f"moved from version {was} to {aliased}" if aliased else f"taken off version {was}"
    message = f"The alias {registry.alias} was {change} by someone else. It stays so until the next retrain."
    tx.incidents.report(name, {MOVED: message}, now)
    return True


def _add(
    tx: SqlTransaction,
    name: str,
    settings: ModelSettings,
    registry: RegistrySettings,
    found: _Found,
    now: datetime,
) -> None:
    """What a job or a record has said of the version stands."""
    version, started = found.version, min(found.run[0] if found.run else found.version.created_at, now)
    tx.versions.notice(name, version.name, started, None)
    if (known := tx.versions.get(name, version.name)) is None or known.job_id:
        return
    cost_usd = known.cost_usd
    if cost_usd is None and found.run and registry.usd_per_hour is not None:
        hours = max(found.run[1] - found.run[0], timedelta(0)) / timedelta(hours=1)
        cost_usd = with_fixed(Cost(compute_usd=hours * registry.usd_per_hour), settings.train).total_usd
    tx.versions.set(name, version.name, cost_usd=cost_usd, artifact=known.artifact or version.source)
