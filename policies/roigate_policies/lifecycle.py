"""The life of a model's versions in simulated time: trained, ready, serving or waiting, and scored.

`simulate` steps it on a table of losses and `policy check` on a script. Live, the ledger holds these facts.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from operator import attrgetter

from roigate_policies.api import HISTORY_WINDOWS, RECENT_VERSIONS, Recipe, Snapshot
from roigate_policies.history import Version, Window

Measure = Callable[[int, Sequence[Version]], Window | None]
"""A window's evidence on these versions, of which the first served it. None if it has no labels."""

_TRAINED_AT = attrgetter("trained_at")


@dataclass(frozen=True, slots=True, kw_only=True)
class Conditions:
    """What stays the same throughout a simulation. Spans of time are in windows."""

    loss_value: float
    scoring_usd: float | None = 0.0
    """Per version and window. None where no other version can be scored."""
    label_delay: int = 0
    training_windows: int = 0
    """Where there are no recipes, which have their own."""
    can_switch: bool = True
    schedule_windows: int | None = None
    window_length: timedelta = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class _Training:
    version: Version
    ready_at: int
    challenger: bool


class Lifecycle:
    """In each window call `begin`, then any of `serve`, `score` and `train`, then `end`.

    A version is named by `prefix` and the window of its training. Version 0 is free, and serves first.
    """

    def __init__(
        self, model: str, conditions: Conditions, measure: Measure, *, prefix: str = "", recipe: str | None
    ) -> None:
        self._model, self._conditions, self._measure, self._prefix = model, conditions, measure, prefix
        first = Version(f"{prefix}0", 0, first_served=0, recipe=recipe)
        self.versions = {first.name: first}
        """Those that are ready, oldest first."""
        self.retrains: list[Version] = []
        """Every version that was paid for, as it was ordered, whether or not it ever became ready."""
        self.served: list[str] = []
        """By window, for those that have ended."""
        self.scored: dict[int, list[Version]] = {}
        """By window, the other versions whose loss on it was shown."""
        self._serving = first.name
        self._training: _Training | None = None
        self._offers: tuple[Recipe, ...] = ()
        self._to_score: Sequence[str] = ()
        self._recent = deque([first.name], RECENT_VERSIONS)
        self._known: deque[Window] = deque(maxlen=HISTORY_WINDOWS)
        self._last_named: dict[str, int] = {}
        """The versions that the known windows name, each with the last that does."""

    @property
    def window(self) -> int:
        return len(self.served)

    @property
    def can_train(self) -> bool:
        """One version is trained at a time, and at most one in a window."""
        return self._training is None and self.versions[self._recent[-1]].trained_at < self.window

    def begin(self, now: datetime, retrain_usd: float, recipes: tuple[Recipe, ...] = ()) -> Snapshot:
        """Take in a version that is now ready and the labels that are now due, and say what a policy sees.

        `retrain_usd` is the price of a retrain where there are no `recipes`.
        """
        self._finish_training()
        if (due := self.window - 1 - self._conditions.label_delay) >= 0:
            self._reveal(due)
        self._offers = recipes or (Recipe("", retrain_usd, self._conditions.training_windows),)
        conditions, gap = self._conditions, self._conditions.schedule_windows
        versions = self._shown_versions()
        return Snapshot(
            model=self._model,
            now=now,
            window=self.window,
            window_length=conditions.window_length,
            loss_value=conditions.loss_value,
            retrain_usd=self._offers[0].price_usd,
            serving=self._serving,
            versions=versions,
            windows=tuple(self._known),
            label_delay=conditions.label_delay,
            training_windows=self._offers[0].training_windows,
            training=self._training is not None,
            scoring_usd=conditions.scoring_usd,
            can_switch=conditions.can_switch,
            schedule_windows=gap,
            schedule_due=gap is not None and self.window // gap > versions[-1].trained_at // gap,
            recipes=recipes if len(recipes) > 1 else (),
        )

    def serve(self, name: str | None) -> None:
        if name is not None and self._conditions.can_switch:
            self._serving = name

    def score(self, names: Sequence[str]) -> None:
        """Have these versions scored on each window whose labels come due, until the next call."""
        self._to_score = () if self._conditions.scoring_usd is None else names

    def train(self, recipe: str | None = None, *, challenger: bool = False) -> None:
        """Order a version. Once ready it serves, unless it is a challenger: that waits for `serve`."""
        offer = next(each for each in self._offers if recipe in (None, each.name))
        window, ready_at = self.window, self.window + offer.training_windows
        version = Version(f"{self._prefix}{window}", window, None, offer.price_usd, offer.name or None)
        self.retrains.append(version)
        self._training = _Training(version, ready_at, challenger and self._conditions.can_switch)
        self._finish_training()
        if challenger and version.name in self.versions:
            # Live, the policy is asked again as soon as a version is ready, and in time to have it scored.
            self.score([*self._to_score, version.name])

    def end(self) -> None:
        self._mark_served()
        self.served.append(self._serving)

    def _shown_versions(self) -> tuple[Version, ...]:
        names = {self._serving, *self._recent, *self._last_named}
        return tuple(sorted(map(self.versions.__getitem__, names), key=_TRAINED_AT))

    def _finish_training(self) -> None:
        if self._training is None or self._training.ready_at > self.window:
            return
        done, self._training = self._training, None
        self.versions[done.version.name] = done.version
        self._recent.append(done.version.name)
        if not done.challenger:
            self._serving = done.version.name
            self._mark_served()

    def _mark_served(self) -> None:
        if (version := self.versions[self._serving]).first_served is None:
            self.versions[version.name] = replace(version, first_served=self.window)

    def _reveal(self, index: int) -> None:
        served = self.versions[self.served[index]]
        asked = (self.versions[name] for name in self._to_score if name != served.name)
        # A version cannot be judged on a window from before its training.
        others = sorted((v for v in asked if v.trained_at <= index), key=_TRAINED_AT)
        if (known := self._measure(index, [served, *others])) is None:
            return
        self.scored[index] = others
        self._last_named.update(dict.fromkeys(known.losses, index))
        if len(self._known) == HISTORY_WINDOWS:
            oldest = self._known[0]
            for name in oldest.losses:
                if self._last_named[name] == oldest.index:
                    del self._last_named[name]
        self._known.append(known)
