"""The state of the fleet and of one model, as `status` and the dashboard show it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from math import fsum
from typing import TYPE_CHECKING, Literal

from roigate.audit.savings.results import FleetSavings, ModelSavings
from roigate.config.load import model_settings
from roigate.config.schema import Config
from roigate.control.budget import budget_month
from roigate.control.incidents import FLEET
from roigate.control.observe import UNNAMED, Observation, is_requested, observe
from roigate.domain.actions import OperatorAction
from roigate.domain.approvals import Approval
from roigate.domain.calendar import window_start
from roigate.domain.decisions import DecisionEntry
from roigate.domain.jobs import Job, JobKind, JobStatus
from roigate.domain.labels import LateLabels
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import UNTIL_RESUMED, Incident
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.approvals import waiting_for_approval
from roigate.operations.headline import headline, is_overtaken
from roigate.operations.heartbeat import daemon_status
from roigate.operations.savings import quick_savings
from roigate.operations.troubles import setup
from roigate.operations.troubles.fleet import left_the_config, of_installation
from roigate.operations.troubles.incidents import of_incident
from roigate.operations.troubles.model import condition, merged, of_decision, of_jobs
from roigate.operations.troubles.trouble import SEVERITIES, Trouble, gravest_first
from roigate.wiring.app import App

if TYPE_CHECKING:
    from roigate.audit.results import Returns

State = Literal["new", "watching", "requested", "advised", "training", "blocked", "held", "paused"]
LISTED_JOBS = 20
_OUTDATED = "Its loss or window has changed. Its figures are back once a tick has restated the evidence."


@dataclass(frozen=True, slots=True, kw_only=True)
class VersionStatus:
    version: str
    trained_at: datetime
    first_served_at: datetime | None
    cost_usd: float | None
    artifact: str | None
    recipe: str | None
    withdrawn: bool
    rejection: str | None
    predictions: float | None
    labelled: float | None
    loss: float | None
    """Summed over its labelled rows. All three are None until a change of loss or window is restated."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSummary:
    id: str
    kind: JobKind
    status: JobStatus
    version: str
    created_at: datetime
    cost_usd: float
    """Its reservation, while it runs."""
    seconds: float | None
    peak_gib: float | None
    error: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelStatus:
    model: str
    state: State
    condition: str
    """The state, or a word for the trouble that it would hide, such as `failing`."""
    headline: str
    """What it is doing now. `reason` is that of its last decision, which may have been overtaken."""
    troubles: list[Trouble]
    """Gravest first."""
    policy: str
    serving: str | None
    trained_at: datetime | None
    """When the newest version was trained."""
    next_retrain: datetime | None
    next_by_max_age: bool
    """`next_retrain` is when `max_age` forces one, and no forecast."""
    reason: str
    labels: LateLabels
    """The due windows that are corrected or waited for, since they still lack labels."""
    stray_versions: list[str]
    """Names in the records that too few rows carry to count as versions."""
    version_aliases: dict[str, str]
    """For each name in the logs that stands for a version with another name, that name."""
    pause_reason: str
    paused_until: datetime | None
    """The end of a timed pause."""
    month_usd: float
    """Spent or reserved this month."""
    monthly_usd: float | None
    versions: list[VersionStatus]
    waiting: list[Approval] = field(default_factory=list)
    """What waits for approval."""
    returns: "Returns | None" = None
    """With `jobs`, only where one model was asked for, since it reads the whole history."""
    jobs: list[JobSummary] | None = None
    approvals: list[Approval] | None = None
    savings: ModelSavings | None = None
    """None in a fleet whose histories take too long to read."""

    @property
    def urgency(self) -> int:
        """Lowest for the model that most needs a person."""
        return SEVERITIES.index(self.troubles[0].severity if self.troubles else "note")


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetStatus:
    time: datetime
    month: datetime
    """Since when spending is counted. An earlier month than that of `time` while a clock leap is doubted."""
    dormant: str | None
    """Why nothing is spent from this ledger, if it is old or a copy."""
    dry_run: bool
    """The daemon's, while one runs."""
    last_tick: datetime | None
    warnings: list[str]
    """What is amiss that no tick could raise an alert for."""
    troubles: list[Trouble]
    """All that concern no one model, gravest first."""
    monthly_usd: float | None
    spent_usd: float
    reserved_usd: float
    unlisted_usd: float
    """The part of those two that belongs to models which have left the config."""
    workers: int
    max_workers: int
    alerts: list[Incident]
    models: list[ModelStatus]
    actions: list[OperatorAction]
    """The latest that operators took, newest first."""
    savings: FleetSavings | None = None
    savings_time: datetime | None = None
    """Earlier than `time` where the total is one that the daemon stored, and None if there is none yet."""


StatusOf = Callable[[SqlTransaction, Config, str, datetime, float], ModelStatus]


def fleet_status(
    app: App,
    now: datetime,
    model: str | None = None,
    *,
    versions: bool = True,
    status_of: StatusOf | None = None,
) -> FleetStatus:
    """Without `versions`, the time taken does not grow with the history."""
    config, status_of = app.config, status_of or model_status
    chosen = config.models if model is None else {model: model_settings(config, model)}
    dormant = app.ledger.why_dormant()
    with app.ledger.read() as tx:
        month = budget_month(tx, now)
        running, committed = tx.jobs.running(), tx.jobs.committed_usd(month)
        models = [status_of(tx, config, name, now, committed.get(name, 0.0)) for name in chosen]
        mode, gone = daemon_status(app.config, tx, now), left_the_config(tx, config.models, now)
        alerts = [each for each in tx.incidents.open() if each.subject in chosen or not each.subject]
        models, troubles = _with_incidents(tx, config, models, alerts)
        troubles += [*of_installation(dormant, mode, month, now), *filter(None, [gone])]
        actions = tx.actions.latest(model, LISTED_JOBS)
        if versions:
            models = _with_versions(tx, models, app.ingestor.outdated(tx))
        if model is not None:
            from roigate.operations.audit import read_returns

            jobs = [_summary(job) for job in tx.jobs.latest(model, "train", LISTED_JOBS)[::-1]]
            models = [
                replace(
                    models[0],
                    returns=read_returns(app, tx, model, now),
                    jobs=jobs,
                    approvals=tx.approvals.history(model, LISTED_JOBS)[::-1],
                )
            ]
    reserved_usd = fsum(job.cost_usd for job in running)
    return FleetStatus(
        time=now,
        month=month,
        dormant=dormant,
        dry_run=mode.dry_run,
        last_tick=mode.last_tick,
        warnings=[each for each in (mode.warning, gone and f"{gone.cause} {gone.next_step}") if each],
        troubles=gravest_first(troubles),
        monthly_usd=config.budget.monthly_usd,
        spent_usd=max(round(fsum(committed.values()) - reserved_usd, 12), 0.0),
        reserved_usd=reserved_usd,
        unlisted_usd=fsum(usd for name, usd in committed.items() if name not in config.models),
        workers=sum(job.kind != "promote" for job in running),
        max_workers=config.budget.max_workers,
        alerts=alerts,
        models=models,
        actions=actions,
    )


def with_savings(app: App, fleet: FleetStatus) -> FleetStatus:
    with app.ledger.read() as tx:
        report = quick_savings(app, tx, [each.model for each in fleet.models], fleet.time)
    if report is None:
        return fleet
    own = {each.model: each for each in report.models}
    models = [replace(each, savings=own.get(each.model)) for each in fleet.models]
    return replace(fleet, models=models, savings=report.total, savings_time=report.time)


def model_status(
    tx: SqlTransaction, config: Config, name: str, now: datetime, month_usd: float
) -> ModelStatus:
    """Without its incidents, which can change while nothing else about it does."""
    settings = config.models[name]
    seen = observe(tx, name, settings, now, history=setup.COVERED_WINDOWS)
    last = next(iter(tx.decisions.latest(name, 1)), None)
    newest, state = seen.newest_sound, _state(seen, settings, last, now)
    warnings = [
        *setup.of_evidence(tx, seen, settings, setup.label_coverage(tx, name, settings, now), now),
        *setup.of_settings(settings),
        *(
            setup.of_price(last.quote, settings.monthly_usd, config.budget.monthly_usd)
            if last and last.quote
            else ()
        ),
    ]
    held = of_decision(last) if state == "blocked" else ()
    troubles = gravest_first(
        [*of_jobs(tx, seen, settings, config.work_folder), *(each.trouble() for each in warnings), *held]
    )
    forecast = _next_retrain(last, seen, settings) if state in ("watching", "blocked") else None
    paused_until = seen.state.paused_until if state == "paused" else None
    return ModelStatus(
        model=name,
        state=state,
        condition=condition(state, troubles),
        headline=headline(seen, settings, last, now),
        troubles=troubles,
        policy=settings.policy,
        serving=None if seen.serving == UNNAMED else seen.serving,
        trained_at=None if newest.name == UNNAMED else newest.trained_at,
        next_retrain=forecast,
        next_by_max_age=settings.max_age is not None and forecast == newest.trained_at + settings.max_age,
        reason=last.decision.reason if last else "No tick has looked at it yet.",
        labels=seen.labels,
        stray_versions=sorted(seen.names.strays),
        version_aliases=dict(seen.names.aliases),
        pause_reason=seen.state.pause_reason if state == "paused" else "",
        paused_until=None if paused_until == UNTIL_RESUMED else paused_until,
        month_usd=month_usd,
        monthly_usd=settings.monthly_usd,
        versions=[],
    )


def _with_incidents(
    tx: SqlTransaction, config: Config, models: list[ModelStatus], incidents: Sequence[Incident]
) -> tuple[list[ModelStatus], list[Trouble]]:
    """Returns the fleet's own too."""
    found: dict[str, list[Trouble]] = defaultdict(list)
    for incident in incidents:
        can_promote = bool(incident.subject) and config.models[incident.subject].can_promote
        found[incident.subject].append(of_incident(incident, can_promote=can_promote))

    def told(model: ModelStatus) -> ModelStatus:
        troubles = merged(model.troubles, found[model.model])
        asks = any(each.severity == "approval" for each in troubles)
        waiting = waiting_for_approval(tx, model.model) if asks else []
        return replace(model, troubles=troubles, condition=condition(model.state, troubles), waiting=waiting)

    return [told(model) if model.model in found else model for model in models], found[FLEET]


def _state(seen: Observation, settings: ModelSettings, last: DecisionEntry | None, now: datetime) -> State:
    state, trainings = seen.state, seen.trainings
    if state.paused(now):
        return "paused"
    if trainings and trainings[0].status == "running":
        return "training"
    if last and last.decision.blocked and last.decision.guard not in ("training", "pause"):
        return "blocked"
    if is_requested(state, settings, now):
        return "requested"
    if last is None:
        return "new"
    if last.decision.retrain and last.quote and not last.quote.launches and not is_overtaken(seen, last):
        return "advised"
    return "held" if last.decision.guard in ("policy-error", "no-price") else "watching"


def _next_retrain(last: DecisionEntry | None, seen: Observation, settings: ModelSettings) -> datetime | None:
    if last is None or last.advice.proposal is None:
        return None
    if last.decision.blocked:
        return last.decision.until
    # A forecast for the version before says nothing of this one, unless it was made to follow that retrain.
    outdated = is_overtaken(seen, last) and not (last.advice.proposal.retrain and last.job_id)
    window = None if outdated else last.advice.proposal.next_retrain
    times = [seen.newest_sound.trained_at + settings.max_age] if settings.max_age else []
    # A forecast of centuries is a way of saying never, and past the end of the calendar.
    if window is not None and 0 < window - last.window < timedelta(days=36_500) / settings.window:
        times.append(window_start(window, settings.window))
    return min(times, default=None)


def _with_versions(tx: SqlTransaction, models: list[ModelStatus], outdated: list[str]) -> list[ModelStatus]:
    totals = tx.evidence.totals([status.model for status in models])
    filled = []
    for status in models:
        aliases, logged = status.version_aliases, totals.get(status.model, ())
        sums = {each.version: each for each in logged}
        sums |= {aliases[each.version]: each for each in logged if each.version in aliases}
        listed = [
            VersionStatus(
                version=version.name,
                trained_at=version.trained_at,
                first_served_at=version.first_served_at,
                cost_usd=version.cost_usd,
                artifact=version.artifact,
                recipe=version.recipe,
                withdrawn=version.withdrawn,
                rejection=version.rejection,
                predictions=own.predictions if (own := sums.get(version.name)) else 0,
                labelled=own.labelled if own else 0,
                loss=own.loss if own and own.labelled else None,
            )
            for version in tx.versions.all(status.model)
            if version.name not in aliases
        ]
        if status.model in outdated:
            listed = [replace(each, predictions=None, labelled=None, loss=None) for each in listed]
            status = replace(status, reason=_OUTDATED, headline=_OUTDATED)
        filled.append(replace(status, versions=listed))
    return filled


def _summary(job: Job) -> JobSummary:
    outcome = job.outcome
    return JobSummary(
        id=job.id,
        kind=job.kind,
        status=job.status,
        version=job.version,
        created_at=job.created_at,
        cost_usd=job.cost_usd,
        seconds=outcome.seconds if outcome else None,
        peak_gib=outcome.peak_gib if outcome else None,
        error=outcome.error if outcome else "",
    )
