"""Estimating a rate from a few events: gamma-Poisson, with a prior that may mix several guesses."""

from math import exp, log, log1p
from typing import NamedTuple


class EventCount(NamedTuple):
    events: float = 0.0
    exposure: float = 0.0

    def plus(self, events: float, exposure: float) -> "EventCount":
        return EventCount(self.events + events, self.exposure + exposure)

    def faded(self, weight: float) -> "EventCount":
        return EventCount(self.events * weight, self.exposure * weight)

    def with_prior(self, rate: float) -> "EventCount":
        """A prior weighs as one event, in the exposure that one takes at its rate."""
        return self.plus(1, 1 / rate)

    def rate(self, prior: float) -> float:
        events, exposure = self.with_prior(prior)
        return events / exposure


NOTHING = EventCount()


class RatePosterior(NamedTuple):
    """What a rate may be: gamma distributions, each with its chance of being the right one."""

    guesses: tuple[tuple[float, EventCount], ...]

    @property
    def mean(self) -> float:
        return sum(chance * events / exposure for chance, (events, exposure) in self.guesses)

    def log_quiet(self, span: float) -> float:
        """The log of the chance of no event in `span`. The chance itself can be too small for a float."""
        return _log_sum(
            [log(chance) - events * log1p(span / exposure) for chance, (events, exposure) in self.guesses]
        )


def posterior(seen: EventCount, *priors: tuple[float, float]) -> RatePosterior:
    """Bayes' rule, for priors given as (chance, rate)."""
    tallies = [seen.with_prior(rate) for _, rate in priors]
    fits = [
        log(chance / rate) - events * log(exposure)
        for (chance, rate), (events, exposure) in zip(priors, tallies, strict=True)
    ]
    whole = _log_sum(fits)
    chances = (exp(fit - whole) for fit in fits)
    return RatePosterior(
        tuple((chance, tally) for chance, tally in zip(chances, tallies, strict=True) if chance)
    )


def _log_sum(logs: list[float]) -> float:
    most = max(logs)
    return most + log(sum(exp(each - most) for each in logs))
