"""Dropping the decisions, jobs and incidents that are past retention, once a day."""

import shutil
from datetime import datetime
from pathlib import Path

from roigate.config.schema import Config
from roigate.control.budget import expiry_time
from roigate.ledger.database import SqlLedger


def apply_retention(config: Config, ledger: SqlLedger, now: datetime) -> None:
    today = now.date().isoformat()
    with ledger.read() as tx:
        if tx.metadata.get("retention_day") == today:
            return
        names = list(tx.models.all())
        cutoff = expiry_time(tx, now) - config.retention
    for name in names:
        with ledger.write() as tx:
            tx.decisions.drop_before(name, cutoff)
    with ledger.write() as tx:
        dropped = tx.jobs.drop_before(cutoff)
        tx.incidents.drop_before(cutoff)
        tx.metadata.set("retention_day", today)
    for job in dropped:
        # What a successful training job left is the user's artifact, and may still be serving.
        if (job.kind, job.status) != ("train", "succeeded"):
            shutil.rmtree(config.work_folder / "jobs" / job.id, ignore_errors=True)
            if (elsewhere := Path(job.progress.get("folder") or "")).name == job.id:
                shutil.rmtree(elsewhere, ignore_errors=True)
