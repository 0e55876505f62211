"""One model brought to the point of decision: observed, priced, and put to its policy."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from roigate.control.context import decision_context
from roigate.control.controller import Controller
from roigate.control.decide import consult
from roigate.control.external_runs import with_runs
from roigate.control.observe import Observation, observe
from roigate.control.quotes import quote_recipes, quote_retrain, quote_scoring
from roigate.domain.decisions import DecisionContext, PolicyResult
from roigate.domain.errors import LedgerError
from roigate.domain.settings.model import ModelSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    settings: ModelSettings
    config_hash: str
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


def due_models(controller: Controller, now: datetime) -> list[str]:
    """While a promotion runs, nobody knows what serves. While a file loads, evidence is half there."""
    with controller.ledger.read() as tx:
        busy = tx.jobs.busy()
        due = tx.models.due(controller.config_hashes, now)
        return [name for name in due if (name, "promote") not in busy and not tx.evidence.loading(name)]


def observe_and_quote(
    controller: Controller, name: str, now: datetime, without_job: str | None = None
) -> tuple[Observation, DecisionContext]:
    """Read a model from the ledger, and price its next retrain."""
    settings = controller.models[name]
    with controller.ledger.read() as tx:
        seen = observe(tx, name, settings, now)
        scoring = quote_scoring(controller, tx, name, now)
    if without_job is not None:
        seen = replace(seen, trainings=[job for job in seen.trainings if job.id != without_job])
    recorded, seen = seen.versions, with_runs(seen, settings)
    try:
        seen = controller.with_drift(seen, now)
        priced = replace(seen, versions=recorded)
        quote = quote_retrain(controller, priced, None, now)
        quotes = quote_recipes(controller, priced, quote, now)
    except LedgerError:
        raise
    except Exception as error:
        # Whatever an adapter raises for one model must not fail the tick of all the others.
        return seen, decision_context(
            seen, settings, now, quote=None, quote_error=str(error), live=not controller.dry_run
        )
    return seen, decision_context(
        seen,
        settings,
        now,
        quote=quote,
        quotes=quotes,
        live=not controller.dry_run,
        scoring_usd=scoring.pair_usd if scoring else None,
    )


def evaluate(controller: Controller, name: str, now: datetime) -> Candidate:
    return put_to_policy(controller, *observe_and_quote(controller, name, now))


def put_to_policy(controller: Controller, seen: Observation, context: DecisionContext) -> Candidate:
    name = seen.state.name
    settings = controller.models[name]
    return Candidate(
        settings=settings,
        config_hash=controller.config_hashes[name],
        seen=seen,
        context=context,
        advice=consult(context, controller.proposer(settings.policy)),
    )
