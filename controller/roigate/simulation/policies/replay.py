"""One policy replayed on history, through the same `decide()` that runs live."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from math import fsum
from typing import Protocol

from roigate.control.decide import consult, decide
from roigate.control.observe import RECENT_VERSIONS
from roigate.domain.calendar import window_start
from roigate.domain.decisions import Decision, DecisionContext, Funds, PolicyResult, Proposer
from roigate.domain.errors import PolicyError
from roigate.domain.jobs import Cost, Quote
from roigate_policies import HISTORY_WINDOWS, Episode, Snapshot, State, Version, Window, roi


class LossSource(Protocol):
    """The loss that each version would have on each window. A version is named by its `trained_at`."""

    @property
    def windows(self) -> int: ...

    def rows(self, window: int) -> float: ...

    def loss(self, trained_at: int, window: int) -> float: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario:
    """The prices and delays of a replay. Delays are in windows."""

    loss_value: float
    retrain_usd: float | Callable[[int], float]
    """One price, or the quote for a version trained at a given window."""
    scoring_usd: float | None = 0.0
    """Per version and window. None where no other version can be scored."""
    label_delay: int = 0
    training_windows: int = 0
    can_switch: bool = True
    window_length: timedelta = timedelta(days=1)
    drift: Callable[[int, int], dict[str, float]] | None = None
    """Feature drift p-values, given the serving version's `trained_at` and a window."""

    def price(self, window: int) -> float:
        return self.retrain_usd(window) if callable(self.retrain_usd) else self.retrain_usd


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyRun:
    retrains: list[int]
    served: list[int]
    scored: list[list[int]]
    """For each window, the other versions whose loss on it the policy was shown."""
    loss_usd: float
    retrain_usd: float
    scoring_usd: float
    episodes: list[Episode]
    mean_roi: float | None
    pooled_roi: float | None
    baseline_roi: float | None
    net_usd: float | None
    versions: list[Version]
    windows: list[Window]
    """Hindsight: also the losses of the first version and of the one that served before each episode."""

    @property
    def total_usd(self) -> float:
        return self.loss_usd + self.retrain_usd + self.scoring_usd


class Replay:
    """One model in simulated time. For each window, call `context`, decide, then call `apply`."""

    def __init__(self, source: LossSource, scenario: Scenario, name: str = "simulated") -> None:
        self._source, self._scenario, self._name = source, scenario, name
        self._versions = {"0": Version("0", 0, 0)}
        self._recent = deque(self._versions, RECENT_VERSIONS)
        self._known: deque[Window] = deque(maxlen=HISTORY_WINDOWS)
        self._last_named: dict[str, int] = {}
        """The versions that the known windows name, each with the last that does."""
        self._served = [0]
        self._scored: list[list[int]] = [[] for _ in range(source.windows)]
        self._costs: dict[int, float] = {}
        self._training: tuple[int, bool] | None = None
        self._serving = "0"
        self._to_score: tuple[str, ...] = ()
        self._state: State = {}

    def context(self, window: int) -> DecisionContext:
        """Reveal what is known at the start of `window`, which counts from 1."""
        scenario = self._scenario
        self._finish_training(window)
        self._reveal(window - 1 - scenario.label_delay)
        names = {self._serving, *self._recent, *self._last_named}
        versions = tuple(self._versions[name] for name in sorted(names, key=int))
        cost_usd = scenario.price(window)
        snapshot = Snapshot(
            model=self._name,
            now=window_start(window, scenario.window_length),
            window=window,
            window_length=scenario.window_length,
            loss_value=scenario.loss_value,
            retrain_usd=cost_usd,
            serving=self._serving,
            versions=versions,
            windows=tuple(self._known),
            label_delay=scenario.label_delay,
            training_windows=scenario.training_windows,
            training=self._training is not None,
            scoring_usd=scenario.scoring_usd,
            can_switch=scenario.can_switch,
        )
        quote = Quote(
            launcher="simulated",
            expected=Cost(compute_usd=cost_usd),
            worst_usd=cost_usd,
            seconds=scenario.training_windows * scenario.window_length.total_seconds(),
            source="simulation",
            as_of=None,
        )
        trained_at = window_start(versions[-1].trained_at, scenario.window_length)
        return DecisionContext(snapshot=snapshot, state=self._state, quote=quote, trained_at=trained_at)

    def apply(self, window: int, advice: PolicyResult, decision: Decision) -> None:
        if advice.proposal is None:
            raise PolicyError(f"the policy failed in window {window}: {advice.error}")
        self._state, self._to_score = advice.proposal.state, decision.score
        if decision.serve is not None and self._scenario.can_switch:
            self._serving = decision.serve
        if decision.retrain:
            self._costs[window] = self._scenario.price(window)
            self._training = (window, decision.challenger)
            self._finish_training(window)
        if self._versions[self._serving].first_served is None:
            self._versions[self._serving] = replace(self._versions[self._serving], first_served=window)
        self._served.append(int(self._serving))

    def result(self) -> PolicyRun:
        value, windows = self._scenario.loss_value, self._hindsight()
        episodes = roi.episodes(self._versions.values(), windows, value)
        retrain_usd = fsum(self._costs.values())
        return PolicyRun(
            retrains=list(self._costs),
            served=self._served,
            scored=self._scored,
            loss_usd=value * fsum(window.loss for window in windows),
            retrain_usd=retrain_usd,
            scoring_usd=(self._scenario.scoring_usd or 0.0) * sum(map(len, self._scored)),
            episodes=episodes,
            mean_roi=roi.mean_roi(episodes),
            pooled_roi=roi.pooled_roi(episodes),
            baseline_roi=roi.baseline_roi(windows, "0", value, retrain_usd),
            net_usd=roi.net_usd(episodes),
            versions=list(self._versions.values()),
            windows=windows,
        )

    def _finish_training(self, window: int) -> None:
        if self._training is not None and self._training[0] + self._scenario.training_windows <= window:
            (trained_at, challenger), self._training = self._training, None
            name = str(trained_at)
            self._versions[name] = Version(
                name, trained_at, None if challenger else window, self._costs[trained_at]
            )
            self._recent.append(name)
            if not challenger:
                self._serving = name

    def _reveal(self, window: int) -> None:
        if window < 0:
            return
        served, scenario = self._served[window], self._scenario
        if scenario.scoring_usd is not None:
            asked = {int(name) for name in self._to_score} - {served}
            self._scored[window] = sorted(version for version in asked if version <= window)
        known = self._window(window, self._scored[window])
        self._known.append(replace(known, drift=scenario.drift(served, window)) if scenario.drift else known)
        named, oldest = self._last_named | dict.fromkeys(known.losses, window), self._known[0].index
        self._last_named = {name: last for name, last in named.items() if last >= oldest}

    def _hindsight(self) -> list[Window]:
        starts = {version.first_served for version in self._versions.values()}
        previous, windows = 0, []
        for window in range(len(self._served)):
            if window and window in starts:
                previous = self._served[window - 1]
            windows.append(self._window(window, [0, previous, *self._scored[window]]))
        return windows

    def _window(self, window: int, others: list[int]) -> Window:
        served, rows = self._served[window], self._source.rows(window)
        losses = {str(version): self._source.loss(version, window) for version in (served, *others)}
        return Window(window, str(served), losses, rows, rows)


def replay(
    source: LossSource,
    propose: Proposer,
    scenario: Scenario,
    on_window: Callable[[int, bool], object] = lambda window, retrained: None,
) -> PolicyRun:
    """Version 0 exists, free, and serves window 0. Raises PolicyError if the policy fails."""
    model, unlimited = Replay(source, scenario), Funds()
    for window in range(1, source.windows):
        context = model.context(window)
        advice = consult(context, propose)
        decision = decide(context, advice, unlimited)
        model.apply(window, advice, decision)
        on_window(window, decision.retrain)
    return model.result()
