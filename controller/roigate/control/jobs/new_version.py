"""The version that a train job has made, under the name that its command may have reported."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated

import msgspec
from msgspec import Meta

from roigate.control.ports import Transaction
from roigate.control.serving.rejection import reject_version
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job, Outcome
from roigate.domain.records import Name
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import Deployment, VersionEntry

_DATED_EARLY = timedelta(days=1)
"""Losses summed by the day may name a new version before its job is seen to end, and date it from midnight.
"""


class TrainResult(msgspec.Struct, frozen=True):
    version: Name | int | None = None
    artifact: Annotated[str, Meta(min_length=1, max_length=2_048)] | None = None

    @property
    def name(self) -> str | None:
        return None if self.version is None else str(self.version).strip()


def parse_result(text: str) -> TrainResult:
    """A command that wrote nothing has reported nothing."""
    mend = 'write JSON such as {"version": "7", "artifact": "s3://models/demand/7"}'
    try:
        result = msgspec.json.decode(text.removeprefix("\ufeff").strip() or "{}", type=TrainResult)
    except msgspec.DecodeError as error:
        raise InputError(f"what it wrote to $ROIGATE_RESULT cannot be read ({error}): {mend}") from None
    if result.name == "" or not f"{result.name}{result.artifact}".isprintable():
        raise InputError(f"the version or artifact in $ROIGATE_RESULT is blank or not printable: {mend}")
    return result


def name_version(tx: Transaction, job: Job, outcome: Outcome) -> tuple[Job, Outcome]:
    """The job fails if its result cannot be read, or names a version that is not new."""
    try:
        name = parse_result(outcome.result).name or job.version
    except InputError as error:
        return job, replace(outcome, status="failed", error=str(error))
    known = tx.versions.get(job.model, name)
    if name != job.version and known and (known.job_id or known.trained_at < job.created_at - _DATED_EARLY):
        cause = (
            f"$ROIGATE_RESULT names the version {name}, which was there before: report the one that it made"
        )
        return job, replace(outcome, status="failed", error=cause)
    return replace(job, version=name), outcome


def add_version(
    tx: Transaction,
    settings: ModelSettings | None,
    job: Job,
    outcome: Outcome,
    cost_usd: float,
    now: datetime,
) -> None:
    """`cost_usd` includes the failed jobs before this one: they too were the cost of making the version."""
    result = parse_result(outcome.result)
    version = VersionEntry(
        name=job.version,
        trained_at=job.created_at,
        cost_usd=cost_usd,
        artifact=result.artifact or outcome.artifact,
        job_id=job.id,
        recipe=job.recipe,
    )
    tx.versions.add_trained(job.model, version)
    promoted = job.needs_promotion or (settings is not None and settings.can_promote)
    if promoted and outcome.empty and result == TrainResult():
        why = (
            f"Version {job.version} was not promoted: its train command left nothing in $ROIGATE_OUTPUT, "
            "and reported no version or artifact in $ROIGATE_RESULT."
        )
        reject_version(tx, job.model, job.version, why, now)
        return
    tx.incidents.report(job.model, {"overdue": None}, now)
    tx.models.set(job.model, rolled_back_at=None)
    if not promoted:
        # With no promote command, the train command is what deploys.
        tx.versions.deploy(job.model, Deployment(version=job.version, serving_from=now))
    elif not job.challenger:
        tx.models.set(job.model, wanted=job.version)
