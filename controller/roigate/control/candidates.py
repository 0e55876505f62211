"""One model brought to the point of decision: observed, priced, and put to its policy."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from roigate.control.controller import Controller
from roigate.control.decide import consult
from roigate.control.external_runs import with_runs
from roigate.control.jobs.score import scoring_usd
from roigate.control.observe import Observation, decision_context, observe
from roigate.control.quotes import quote_external, quote_job
from roigate.domain.decisions import DecisionContext, PolicyResult
from roigate.domain.errors import LedgerError
from roigate.domain.settings.model import ModelSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    settings: ModelSettings
    seen: Observation
    context: DecisionContext
    advice: PolicyResult

    @property
    def contends(self) -> bool:
        """Whether it may want a share of the fleet's money and workers."""
        proposal = self.advice.proposal
        return self.context.requested or self.context.overdue or bool(proposal and proposal.retrain)

    @property
    def staleness_usd_per_hour(self) -> float:
        """What waiting for a new version loses, by the policy's word."""
        staleness_usd = self.advice.proposal.staleness_usd if self.advice.proposal else None
        return max(staleness_usd or 0.0, 0.0) / (self.context.snapshot.window_length / timedelta(hours=1))


def observe_and_quote(
    controller: Controller, name: str, now: datetime, without_job: str | None = None
) -> tuple[Observation, DecisionContext]:
    """Read a model from the ledger, and price its next retrain."""
    settings = controller.models[name]
    with controller.ledger.read() as tx:
        seen = observe(tx, name, settings, now)
        score_usd = scoring_usd(controller, tx, name, now)
    if without_job is not None:
        seen = replace(seen, trainings=[job for job in seen.trainings if job.id != without_job])
    recorded, seen = seen.versions, with_runs(seen, settings)
    train = settings.train
    try:
        seen = controller.with_drift(seen)
        if train.launcher == "external":
            quote = quote_external(train, recorded)
        else:
            launcher = controller.launcher(train.launcher)
            quote = quote_job(launcher, train, seen.trainings, now, seen.state.staleness_usd_per_hour)
    except LedgerError:
        raise
    except Exception as error:
        # Whatever an adapter raises for one model must not fail the tick of all the others.
        return seen, decision_context(seen, settings, now, quote=None, quote_error=str(error))
    return seen, decision_context(seen, settings, now, quote=quote, scoring_usd=score_usd)


def evaluate(controller: Controller, name: str, now: datetime) -> Candidate:
    settings = controller.models[name]
    seen, found = observe_and_quote(controller, name, now)
    advice = consult(found, controller.proposer(settings.policy))
    return Candidate(settings=settings, seen=seen, context=found, advice=advice)
