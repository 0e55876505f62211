"""A fleet replayed day by day under one monthly budget, through the `decide_fleet` that runs live."""

import random
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from math import fsum
from unittest.mock import patch

from roigate.control import guards
from roigate.control.decide import consult, decide_fleet
from roigate.control.jobs.score import SCORING_STOPS_AT
from roigate.domain.calendar import month_bounds
from roigate.domain.decisions import Funds
from roigate.simulation.policies.replay import Replay


@dataclass(frozen=True)
class Rule:
    ranks: bool
    """If not, the model that has waited longest goes first."""
    paces: bool
    rations: bool = False
    """The budget is released in equal daily parts."""


RULES = {
    "first come": Rule(ranks=False, paces=False),
    "daily ration": Rule(ranks=False, paces=False, rations=True),
    "ranking": Rule(ranks=True, paces=False),
    "pacing": Rule(ranks=False, paces=True),
    "both": Rule(ranks=True, paces=True),
}


@dataclass(frozen=True)
class Result:
    total_usd: float
    """Loss, retraining and scoring."""
    months_usd: list[float]
    """What each month's jobs were booked at."""


def share(members, propose, monthly_usd, rule):
    replays = {str(at): Replay(each.trace, each.scenario, str(at)) for at, each in enumerate(members)}
    queue, spent, luck = list(replays), defaultdict(float), random.Random(0)
    held = set()
    with nullcontext() if rule.paces else patch.object(guards, "pace_block", lambda *_: None):
        for window in range(1, members[0].trace.windows):
            # Those held yesterday keep their places, and the rest arrive in any order.
            arriving = [name for name in queue if name not in held]
            queue = [name for name in queue if name in held] + luck.sample(arriving, len(arriving))
            situations = [replays[name].context(window) for name in queue]
            cases = [(context, consult(context, propose)) for context in situations]
            now, held = situations[0].snapshot.now, set()
            start, end = month_bounds(now)
            cap_usd = monthly_usd and monthly_usd * (now.day / (end - start).days if rule.rations else 1)
            decided = []
            for batch in [cases] if rule.ranks else [[case] for case in cases]:
                funds = Funds(
                    monthly_usd=cap_usd, committed_usd=spent[now.month], last_month_usd=spent[now.month - 1]
                )
                for context, advice, _, decision in decide_fleet(batch, funds, lambda _: 0.0):
                    spent[now.month] += context.quote.usd if decision.retrain else 0.0
                    decided.append((context.snapshot, advice, decision))
            # As in a tick, scores are bought after retrains, and never with the last of the budget.
            for snapshot, advice, decision in decided:
                scores_usd = snapshot.scoring_usd * len(set(decision.score) - {snapshot.serving})
                if monthly_usd and spent[now.month] + scores_usd > SCORING_STOPS_AT * monthly_usd:
                    decision, scores_usd = replace(decision, score=()), 0.0
                spent[now.month] += scores_usd
                replays[snapshot.model].apply(window, advice, decision)
                held |= {snapshot.model} if decision.blocked else set()
    months_usd = [spent[month] for month in sorted(spent) if month]
    return Result(fsum(replay.result().total_usd for replay in replays.values()), months_usd)
