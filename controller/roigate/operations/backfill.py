"""Scoring earlier versions on past windows, so that an audit has something to compare."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from roigate.config.load import model_settings
from roigate.control.controller import Controller
from roigate.control.jobs.score import ScoreRequest, unscored
from roigate.control.observe import RECENT_JOBS, in_windows
from roigate.control.quotes import quote_job
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job, Quote
from roigate.domain.settings.job import ScoreSettings
from roigate.wiring.app import App

STEPS_BACK = (0, 1, 2, 3, 5, 8)
"""On each window: the version that was newest then, and these many before it, to span a range of ages."""
MAX_PREDICTIONS = 2_000_000


def plan_backfill(
    app: App, model: str, names: Sequence[str], windows: int, now: datetime
) -> ScoreRequest | None:
    """None if there is nothing left to score."""
    settings = model_settings(app.config, model)
    if settings.score is None:
        raise InputError(f"models.{model} has no score command: add a [models.{model}.score] table")
    app.ingestor.recompute(model, now)
    with app.ledger.read() as tx:
        trusted = tx.trusted.windows(model, settings, now, limit=windows, complete_only=True)
        versions = [
            in_windows(v, settings.window) for v in tx.versions.all(model) if v.name not in trusted.names.all
        ]
        if unknown := set(names) - {version.name for version in versions}:
            raise InputError(f"{model} has no version {min(unknown)!r}: `roigate status {model}` lists them")
        known = trusted.windows
        trained = [version.trained_at for version in versions]
        wanted = {}
        for window in known:
            newest = bisect_right(trained, window.index) - 1
            wanted[window.index] = names or [
                versions[newest - back].name for back in STEPS_BACK if back <= newest
            ]
        scored = unscored(tx, model, settings, wanted, known)
        past = tx.jobs.latest(model, "score", RECENT_JOBS)
    if not scored:
        return None
    sizes = {window.index: min(window.labelled, settings.score.rows) for window in known}
    if (size := sum(sizes[index] * len(each) for index, each in scored.items())) > MAX_PREDICTIONS:
        raise InputError(
            f"that is {size:,.0f} predictions, over the limit of {MAX_PREDICTIONS:,} for one job: "
            "lower --windows or score.rows. A second run goes on where the first left off"
        )
    quote = _quote(app.controller, settings.score, past, sum(map(len, scored.values())), now)
    return ScoreRequest(model=model, settings=settings.score, scored=scored, quote=quote)


def _quote(
    controller: Controller, settings: ScoreSettings, past: Sequence[Job], pairs: int, now: datetime
) -> Quote:
    """Machine time grows with the work, from that of the largest recent job, up to the timeout."""
    done = [job for job in past if job.status == "succeeded"]
    like = max(done, key=lambda job: job.scored_pairs, default=None)
    others = [job for job in past if job is like or job.status != "succeeded"]
    quote = quote_job(controller.launcher(settings.launcher), settings, others, now)
    if like is None and settings.duration is None:
        # Half of the timeout is a guess at a whole job, and not at one version on one window.
        return replace(
            quote, source=f"half of the timeout, until a score job has been measured; {quote.source}"
        )
    growth = pairs / (like.scored_pairs if like else 1)
    growth = max(min(growth, settings.timeout.total_seconds() / max(quote.seconds, 1e-3)), 1.0)
    room_usd = max(quote.worst_usd - quote.usd, 0.0)
    compute_usd = min(quote.expected.compute_usd * growth, quote.expected.compute_usd + room_usd)
    return replace(quote, expected=replace(quote.expected, compute_usd=compute_usd))
