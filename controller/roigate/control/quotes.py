"""A job's whole price: the launcher's machine, corrected by past bills, plus labels and extras."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from math import fsum
from statistics import median

from roigate.control.ports import Launcher
from roigate.domain.errors import RoigateError
from roigate.domain.jobs import Cost, Job, Quote
from roigate.domain.settings.job import JobSettings
from roigate.domain.state import VersionEntry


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


def quote_external(settings: JobSettings, versions: Sequence[VersionEntry]) -> Quote:
    """The price of a run of the team's own pipeline: as set, or else as its latest versions cost."""
    cost, source = with_fixed(Cost(), settings), "the train settings"
    if not {"extra_usd", "labels"} & settings.model_fields_set:
        recorded = [version.cost_usd for version in versions if version.cost_usd is not None][-5:]
        if not recorded:
            raise RoigateError("set train.extra_usd, or send versions records with cost_usd")
        cost, source = Cost(extra_usd=median(recorded)), "cost_usd of the latest versions"
    seconds = settings.duration.total_seconds() if settings.duration else 0.0
    return Quote(
        launcher=None, expected=cost, worst_usd=cost.total_usd, seconds=seconds, source=source, as_of=None
    )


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
