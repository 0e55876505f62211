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
    factor = _billed_over_estimated([job for job in past if job.quote.launcher == settings.launcher])
    expected = replace(
        machine.expected,
        compute_usd=machine.expected.compute_usd * factor,
        network_usd=machine.expected.network_usd * factor,
    )
    # A low bill makes the estimate smaller, but never the reservation.
    worst_usd = machine.worst_usd * max(factor, 1.0) + with_fixed(Cost(), settings).total_usd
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


def _billed_over_estimated(past: Sequence[Job]) -> float:
    billed = [(job.billed_usd, job.estimated_usd) for job in past if job.billed_usd and job.outcome]
    estimated_usd = fsum(estimate for _, estimate in billed)
    return fsum(bill for bill, _ in billed) / estimated_usd if estimated_usd else 1.0
