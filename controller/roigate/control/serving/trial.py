"""Trying a new version on recent labelled rows before it is promoted.

It has probably trained on those rows, so they can only veto it. Its predictions for them are never evidence.
"""

from collections.abc import Sequence
from datetime import datetime
from math import sqrt
from statistics import fmean, stdev

from roigate.control.controller import Controller
from roigate.control.jobs.score import ScoreRequest
from roigate.control.observe import RECENT_JOBS
from roigate.control.ports import Transaction
from roigate.control.quotes import quote_scoring
from roigate.control.serving.rejection import reject_version
from roigate.domain.jobs import Job, TrialResult
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import VersionEntry

TRIAL_WINDOWS = 2
SEARCHED_WINDOWS = 8
"""The latest of them that have labelled rows are used."""
VETO_RATIO = 1.2
"""A version is vetoed if its loss is over this many times that of what served, and surely higher."""
VETO_STANDARD_ERRORS = 3.0
MAX_FAILURES = 3
"""A version that the score command fails on so often is rejected."""


def trial_windows(
    tx: Transaction, name: str, settings: ModelSettings, version: VersionEntry, now: datetime
) -> list[int]:
    """Where the version must still be tried. Empty if it need not be, or there are no rows to try it on."""
    if settings.score is None or version.job_id is None or version.first_served_at or version.tried:
        return []
    windows = tx.trusted.windows(name, settings, now, limit=SEARCHED_WINDOWS).windows
    # A challenger has been scored on rows that it never saw, which says more.
    if any(version.name in window.losses for window in windows):
        return []
    found: list[int] = []
    for window in reversed(windows):
        if len(found) < TRIAL_WINDOWS and (settings.tables or tx.scoring_rows.exist(name, window.index)):
            found.append(window.index)
    return found


def trials_of(tx: Transaction, name: str, version: str) -> list[Job]:
    """Newest first."""
    return [job for job in tx.jobs.latest(name, "score", RECENT_JOBS) if job.version == version]


def trial_request(
    controller: Controller, tx: Transaction, name: str, version: str, windows: Sequence[int], now: datetime
) -> ScoreRequest | None:
    """None if a score job has no price."""
    settings, quote = controller.models[name].score, quote_scoring(controller, tx, name, now)
    if settings is None or quote is None:
        return None
    scored = dict.fromkeys(sorted(windows), (version,))
    return ScoreRequest(model=name, settings=settings, scored=scored, quote=quote.job, trial_of=version)


def judge_trial(tx: Transaction, job: Job, result: TrialResult, now: datetime) -> None:
    if why := veto(job.version, result):
        reject_version(tx, job.model, job.version, why, now)
    else:
        tx.versions.set(job.model, job.version, tried=True)


def veto(version: str, result: TrialResult) -> str | None:
    """Why the version must not serve, if so."""
    served, own = fmean(result.served_losses), fmean(result.losses)
    excess = [mine - theirs for mine, theirs in zip(result.losses, result.served_losses, strict=True)]
    error = stdev(excess) / sqrt(len(excess)) if len(excess) > 1 else 0.0
    if own - served <= max((VETO_RATIO - 1) * abs(served), VETO_STANDARD_ERRORS * error):
        return None
    return (
        f"Version {version} was not promoted: on {result.rows:,} recent labelled rows its loss is {own:.3g} "
        f"a row, and that of what served was {served:.3g}."
    )
