"""A job's whole price: the launcher's machine, corrected by past bills, plus labels and extras."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from math import fsum
from statistics import median
from typing import NamedTuple, TypeVar

from roigate.control.controller import Controller
from roigate.control.observe import RECENT_JOBS, Observation
from roigate.control.ports import Launcher, Transaction
from roigate.domain.errors import LedgerError, RoigateError
from roigate.domain.jobs import Cost, Job, Quote
from roigate.domain.settings.job import JobSettings
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import VersionEntry

CATCH_UP_WINDOWS = 4
"""After downtime, only this many of the latest windows are scored. More is a backfill."""


RECIPE_REST = timedelta(days=30)
"""A recipe whose last two retrains were wasted is not offered until they are this old."""

Made = TypeVar("Made", Job, VersionEntry)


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


def quote_retrain(controller: Controller, seen: Observation, recipe: str | None, now: datetime) -> Quote:
    """From the jobs and versions of that recipe alone.

    `seen.versions` must hold only the costs that records gave.
    """
    model = controller.models[seen.state.name]
    settings, past = model.train_by(recipe), _made_by(seen.trainings, recipe, model)
    launcher = controller.launcher(settings.launcher)
    quote = quote_job(launcher, settings, past, now, seen.state.staleness_usd_per_hour)
    return quote if quote.launcher else quote_external(settings, _made_by(seen.versions, recipe, model))


def quote_recipes(
    controller: Controller, seen: Observation, default: Quote, now: datetime
) -> dict[str, Quote]:
    """The recipes on offer, the default first. Another is left out while it has no price or cannot work."""
    model = controller.models[seen.state.name]
    caps = [cap for cap in (model.monthly_usd, controller.budget.monthly_usd) if cap is not None]
    names = list(model.all_recipes)
    quotes = dict.fromkeys(names[:1], default)
    for name in names[1:]:
        try:
            quote = quote_retrain(controller, seen, name, now)
        except LedgerError:
            raise
        except RoigateError:
            continue
        affordable = quote.worst_usd <= min(caps, default=quote.worst_usd)
        if name == seen.state.requested_recipe or (affordable and not _keeps_failing(seen, name, now)):
            quotes[name] = quote
    return quotes


def _made_by(made: Sequence[Made], recipe: str | None, model: ModelSettings) -> Sequence[Made]:
    """What was made before there were recipes was made by the default one."""
    default = next(iter(model.all_recipes), None)
    return [each for each in made if (each.recipe or default) == (recipe or default)] if default else made


def _keeps_failing(seen: Observation, recipe: str, now: datetime) -> bool:
    """A policy learns only from versions, so it would go on paying to try a recipe that makes none."""
    rejected = {version.job_id for version in seen.versions if version.rejection}
    last = [job for job in seen.trainings if job.recipe == recipe and now - job.created_at < RECIPE_REST][:2]
    return len(last) == 2 and all(job.status == "failed" or job.id in rejected for job in last)


def quote_scoring(controller: Controller, tx: Transaction, name: str, now: datetime) -> ScoreQuote | None:
    """For a routine score job. Without a price nothing is scored, and the model is decided on what served."""
    settings = controller.models[name].score
    if settings is None:
        return None
    past = [job for job in tx.jobs.latest(name, "score", RECENT_JOBS) if len(job.scored) <= CATCH_UP_WINDOWS]
    # A trial has few pairs for the same fixed costs, so it would make scores look dear.
    pairs = next((job.scored_pairs for job in past if job.status == "succeeded" and not job.is_trial), 1)
    try:
        quote = quote_job(controller.launcher(settings.launcher), settings, past, now)
    except LedgerError:
        raise
    except Exception:
        return None
    return ScoreQuote(quote, quote.usd / pairs)


def quote_external(settings: JobSettings, versions: Sequence[VersionEntry]) -> Quote:
    """The price of a run of the team's own pipeline: as set, or as its latest versions cost if that is more.

    A cap must also have room for another run like the last.
    """
    cost, source = with_fixed(Cost(), settings), "the train settings"
    recorded = [version.cost_usd for version in versions if version.cost_usd is not None][-5:]
    stated = bool({"extra_usd", "labels"} & settings.model_fields_set)
    if not (stated or recorded):
        raise RoigateError("set train.extra_usd, or send versions records with cost_usd")
    if recorded and (not stated or median(recorded) > cost.total_usd):
        cost, source = Cost(extra_usd=median(recorded)), "cost_usd of the latest versions"
    worst_usd = max([cost.total_usd, *recorded[-1:]])
    return replace(no_machine(settings), expected=cost, worst_usd=worst_usd, source=source)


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
