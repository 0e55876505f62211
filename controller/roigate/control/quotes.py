"""A job's whole price: the launcher's machine, corrected by past bills, plus labels and extras."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from math import fsum
from statistics import median
from typing import NamedTuple

from roigate.control.controller import Controller
from roigate.control.observe import RECENT_JOBS, Observation
from roigate.control.ports import Launcher, Transaction
from roigate.domain.errors import LedgerError, RoigateError
from roigate.domain.jobs import Cost, Job, Quote
from roigate.domain.settings.job import JobSettings
from roigate.domain.state import VersionEntry

CATCH_UP_WINDOWS = 4
"""After downtime, only this many of the latest windows are scored. More is a backfill."""


class ScoreQuote(NamedTuple):
    job: Quote
    pair_usd: float
    """The price of one version on one window, as policies see it."""


def quote_job(
    launcher: Launcher,
    settings: JobSettings,
    past: Sequence[Job],
    now: datetime,
    staleness_usd_per_hour: float = 0.0,
) -> Quote:
    machine = launcher.quote(settings, past, staleness_usd_per_hour, now)
    billed = [job for job in past if job.quote.launcher == settings.launcher and job.billed_usd]
    machine = _corrected(machine, billed)
    expected, worst_usd = machine.expected, machine.worst_usd + with_fixed(Cost(), settings).total_usd
    return replace(machine, expected=with_fixed(expected, settings), worst_usd=worst_usd)


def quote_retrain(launcher: Launcher, settings: JobSettings, seen: Observation, now: datetime) -> Quote:
    """`seen.versions` must hold only the costs that records gave."""
    quote = quote_job(launcher, settings, seen.trainings, now, seen.state.staleness_usd_per_hour)
    return quote if quote.launcher else quote_external(settings, seen.versions)


def quote_scoring(controller: Controller, tx: Transaction, name: str, now: datetime) -> ScoreQuote | None:
    """For a routine score job. Without a price nothing is scored, and the model is decided on what served."""
    settings = controller.models[name].score
    if settings is None:
        return None
    past = [job for job in tx.jobs.latest(name, "score", RECENT_JOBS) if len(job.scored) <= CATCH_UP_WINDOWS]
    pairs = next((job.scored_pairs for job in past if job.status == "succeeded"), 1)
    try:
        quote = quote_job(controller.launcher(settings.launcher), settings, past, now)
    except LedgerError:
        raise
    except Exception:
        return None
    return ScoreQuote(quote, quote.usd / pairs)


def quote_external(settings: JobSettings, versions: Sequence[VersionEntry]) -> Quote:
    """The price of a run of the team's own pipeline: as set, or else as its latest versions cost."""
    cost, source = with_fixed(Cost(), settings), "the train settings"
    if not {"extra_usd", "labels"} & settings.model_fields_set:
        recorded = [version.cost_usd for version in versions if version.cost_usd is not None][-5:]
        if not recorded:
            raise RoigateError("set train.extra_usd, or send versions records with cost_usd")
        cost, source = Cost(extra_usd=median(recorded)), "cost_usd of the latest versions"
    return replace(no_machine(settings), expected=cost, worst_usd=cost.total_usd, source=source)


def no_machine(settings: JobSettings) -> Quote:
    """The quote for a job that roigate does not run."""
    seconds = settings.duration.total_seconds() if settings.duration else 0.0
    return Quote(launcher=None, expected=Cost(), worst_usd=0.0, seconds=seconds, source="", as_of=None)


def with_fixed(machine: Cost, settings: JobSettings) -> Cost:
    """Add what each run costs wherever it runs."""
    return replace(
        machine,
        labels_usd=machine.labels_usd + settings.labels * settings.label_usd,
        extra_usd=machine.extra_usd + settings.extra_usd,
    )


def _corrected(quote: Quote, billed: Sequence[Job]) -> Quote:
    """What bills added to past estimates, or took off, goes to compute: stated traffic stays as stated."""
    estimates = [job.outcome.cost for job in billed if job.outcome]
    if not estimates:
        return quote
    excess_usd = fsum(job.cost_usd for job in billed) - fsum(cost.total_usd for cost in estimates)
    compute_usd = quote.expected.compute_usd
    if estimated_usd := fsum(cost.compute_usd for cost in estimates):
        share = excess_usd / estimated_usd
        more_usd, worst_more_usd = share * compute_usd, share * (quote.worst_usd - quote.expected.network_usd)
    else:
        more_usd = worst_more_usd = 0.0 if compute_usd else excess_usd / len(estimates)
    # A low bill makes the estimate smaller, but never the reservation.
    return replace(
        quote,
        expected=replace(quote.expected, compute_usd=max(compute_usd + more_usd, 0.0)),
        worst_usd=quote.worst_usd + max(worst_more_usd, 0.0),
    )
