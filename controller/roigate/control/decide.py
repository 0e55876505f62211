"""From a situation to a decision. Live, dry run and simulation all come through here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import inf

from roigate.control import guards
from roigate.control.guards import Block
from roigate.domain.decisions import Decision, DecisionContext, Funds, Guard, PolicyResult, Proposer
from roigate.domain.durations import format_duration
from roigate.domain.errors import PolicyError
from roigate_policies import Proposal
from roigate_policies.vetting import vetted


def consult(context: DecisionContext, propose: Proposer) -> PolicyResult:
    """Ask the policy. Whatever it does, the answer is advice or an error for this model alone."""
    if not context.valued or context.quote is None:
        return PolicyResult()
    try:
        return PolicyResult(proposal=vetted(propose(context.snapshot, context.state), context.snapshot))
    except PolicyError as error:
        return PolicyResult(error=str(error))
    except Exception as error:
        return PolicyResult(error=f"{type(error).__name__}: {error}"[:1_000])


def decide(context: DecisionContext, advice: PolicyResult, funds: Funds) -> Decision:
    """Apply the guards to a policy's advice. A pure function, so a stored decision can be replayed."""
    if (bad := context.regression) and bad.action != "alert":
        back = bad.previous if bad.action == "roll back" else None
        return Decision(retrain=False, guard="rollback", serve=back, reason=bad.describe())
    proposal = advice.proposal
    wanted, guard, _ = _wish(context, advice)
    reason = reason_before_guards(context, advice)
    decision = Decision(retrain=False, reason=reason, guard=guard)
    if context.paused:
        return replace(decision, guard="pause", blocked=wanted, reason=f"The model is paused. {reason}")
    if proposal is not None:
        decision = replace(
            decision,
            serve=guards.allowed_serving(context, proposal.serve),
            score=tuple(name for name in proposal.score if name not in context.withdrawn),
        )
    if not wanted:
        return decision
    # Only a retrain that the policy chose for its return is paced: not one that is owed.
    chosen = proposal if proposal and not (context.requested or context.overdue) else None
    decision = replace(decision, recipe=_recipe(context, proposal, funds))
    block = _block(context, funds, decision.recipe, _worth_usd(chosen))
    if block is not None:
        reason = f"Held, because {block.why}. {reason}"
        return replace(decision, guard=block.guard, blocked=True, until=block.until, reason=reason)
    challenger = chosen is not None and chosen.challenger and context.snapshot.can_switch
    return replace(decision, retrain=True, challenger=challenger)


def reason_before_guards(context: DecisionContext, advice: PolicyResult) -> str:
    """Why a retrain is wanted or not, whatever may hold it back."""
    _, _, reason = _wish(context, advice)
    return reason + (guards.why_not_served(context, advice.proposal.serve) if advice.proposal else "")


def decide_fleet(
    candidates: Iterable[tuple[DecisionContext, PolicyResult]],
    funds: Funds,
    committed_usd: Callable[[str], float],
) -> Iterator[tuple[DecisionContext, PolicyResult, Funds, Decision]]:
    """Decide for many models that share one budget. Each sees what those before it have taken."""
    for context, advice in sorted(candidates, key=lambda candidate: _priority(*candidate), reverse=True):
        funds = replace(funds, model_committed_usd=committed_usd(context.snapshot.model))
        decision = decide(context, advice, funds)
        yield context, advice, funds, decision
        if decision.retrain and (quote := context.quote_for(decision.recipe)) and quote.launcher is not None:
            funds = funds.after(quote)


def _priority(context: DecisionContext, advice: PolicyResult) -> tuple[bool, bool, float, int]:
    """Requests first, then models past `max_age`, then by net return per dollar, then the oldest."""
    net_usd = _worth_usd(advice.proposal)
    quote = context.quote_for(advice.proposal.recipe if advice.proposal else None)
    cost_usd = quote.usd if quote else 0.0
    per_dollar = 0.0 if net_usd is None else net_usd / cost_usd if cost_usd else inf
    return context.requested, context.overdue, per_dollar, context.snapshot.age


def _worth_usd(proposal: Proposal | None) -> float | None:
    """With what the retrain teaches, or a model that was never retrained could never show that it pays."""
    return None if proposal is None or proposal.net_usd is None else proposal.net_usd + proposal.learning_usd


def _wish(context: DecisionContext, advice: PolicyResult) -> tuple[bool, Guard | None, str]:
    """Whether a retrain is wanted, on whose word if not the policy's, and why."""
    proposal = advice.proposal
    if context.requested:
        return True, "request", "An operator asked for a retrain."
    if not context.valued:
        return False, "no-loss-value", "No loss_value is set, so a gain has no price and nothing is launched."
    if context.quote is None:
        return False, "no-price", f"A retrain has no price: {context.quote_error}"
    if proposal is None:
        return False, "policy-error", f"The policy failed, so the model is held: {advice.error}"
    if context.overdue and context.max_age and not (proposal.retrain or context.snapshot.training):
        return True, "max-age", f"The newest version is past max_age ({format_duration(context.max_age)})."
    return proposal.retrain, None, proposal.reason


def _recipe(context: DecisionContext, proposal: Proposal | None, funds: Funds) -> str | None:
    """The one that an operator asked for or approved, or else the policy's pick.

    A retrain that `max_age` asks for is made by one that fits the budget.
    """
    if context.requested and context.requested_recipe:
        return context.requested_recipe
    quotes, last, snapshot = context.quotes, context.approval, context.snapshot
    # A policy may pick another at each look, and no approval would then ever be used.
    if last and last.holds("approved", snapshot.now) and last.recipe in quotes:
        return last.recipe
    pick = (proposal and proposal.recipe) or next(iter(quotes), None)
    if pick is None or not context.overdue:
        return pick
    choices = [pick, *sorted(quotes, key=lambda name: quotes[name].usd)]
    return next(
        (each for each in choices if not guards.funds_block(quotes[each], funds, context.monthly_usd)), pick
    )


def _block(context: DecisionContext, funds: Funds, recipe: str | None, net_usd: float | None) -> Block | None:
    quote = context.quote_for(recipe)
    if quote is not None and recipe is not None and recipe not in context.quotes:
        return Block("no-price", f"the recipe {recipe} has no price")
    if quote is None:
        return Block("no-price", f"a retrain has no price: {context.quote_error}")
    return (
        guards.timing_block(context)
        or guards.futility_block(context)
        or guards.funds_block(quote, funds, context.monthly_usd)
        or (None if net_usd is None else guards.pace_block(net_usd, quote, funds, context.snapshot.now))
        or guards.approval_block(context, recipe, quote)
    )
