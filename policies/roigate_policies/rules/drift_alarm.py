"""A drift detector, with a second retrain when the first came too early to help."""

from math import hypot

from pydantic import Field, field_validator

from roigate_policies.api import Proposal, State
from roigate_policies.drift import (
    FEATURE_TESTS,
    LOSS_DETECTORS,
    FeatureTest,
    LossDetector,
    loss_alarm,
    require,
)
from roigate_policies.money import usd
from roigate_policies.rules.loss_monitor import LossMonitor, WindowLoss, per_row
from roigate_policies.rules.on_loss import LossRule

RECENT_WINDOWS = 3
CLEAR_RISE = 2.0
"""In standard errors."""


class DriftAlarm(LossRule):
    """Retrain on a drift alarm, and again if the loss does not come back down."""

    name = "drift-alarm"

    detector: LossDetector | FeatureTest = Field(
        default="page-hinkley",
        validate_default=True,
        description=f"On loss: {', '.join(LOSS_DETECTORS)}. On features: {', '.join(FEATURE_TESTS)}.",
    )
    follow_ups: int = Field(default=2, ge=0, description="The most further retrains after one alarm.")
    alpha: float = Field(default=0.001, gt=0, lt=1, description="The p-value at which a feature test alarms.")
    features_alone: bool = Field(default=False, description="Act on feature drift without a rise in loss.")

    @field_validator("detector", mode="before")
    @classmethod
    def _can_run(cls, detector: str) -> str:
        require([detector])
        return detector

    @property
    def drift_tests(self) -> tuple[str, ...]:
        """The feature tests that a host must put in `Window.drift`."""
        return (self.detector,) if self.detector in FEATURE_TESTS else ()

    def judge(self, monitor: LossMonitor, rule_state: State) -> Proposal:
        newest = monitor.snapshot.newest.name
        recent = monitor.latest(RECENT_WINDOWS)
        if not recent:
            reason = f"Waiting for {RECENT_WINDOWS} windows of usual traffic."
            return Proposal(retrain=False, reason=reason, state=rule_state)
        loss = per_row(recent)
        now = f"Loss is {usd(monitor.usd_per_window(loss))} a window"
        # The versions that have served since an alarm tell what was done about it. A guard may have said no.
        tried = list(dict.fromkeys([*rule_state["tried"], newest])) if rule_state else []
        if 1 < len(tried) <= self.follow_ups + 1 and _is_above(monitor, recent, *rule_state["before"]):
            before = rule_state["before"][0]
            return Proposal(
                retrain=True,
                reason=f"{now}, against {usd(monitor.usd_per_window(before))} before the alarm: the last "
                f"retrain came too early. Follow-up {len(tried) - 1} of {self.follow_ups}.",
                staleness_usd=monitor.usd_per_window(loss - before),
                state={"before": rule_state["before"], "tried": tried},
            )
        first = monitor.fresh.get(monitor.snapshot.serving, monitor.reference)
        level = [per_row(first), monitor.error(first)]
        alarm, finding = self._alarm(monitor, first, recent, level)
        return Proposal(
            retrain=alarm,
            reason=f"{finding}. {now}, against {usd(monitor.usd_per_window(level[0]))} at first.",
            staleness_usd=max(monitor.usd_per_window(loss - level[0]), 0.0),
            state={"before": level, "tried": [newest]} if alarm else {},
        )

    def _alarm(
        self, monitor: LossMonitor, first: list[WindowLoss], recent: list[WindowLoss], level: list[float]
    ) -> tuple[bool, str]:
        if self.detector in LOSS_DETECTORS:
            # The version's first windows stay in the series, so that a slow rise is seen in the end.
            points = [point for point in first if point.window < monitor.windows[0].index]
            points += map(WindowLoss.of, monitor.windows)
            losses, rows = [r.per_row for r in points], [r.labelled for r in points]
            position = loss_alarm(losses, self.detector, rows)
            if position is None:
                return False, f"No alarm from {self.detector}"
            if not _is_above(monitor, recent, *level):
                return False, f"The rise that {self.detector} found is not clear now"
            return True, f"Alarm from {self.detector}"
        p = monitor.windows[-1].drift.get(self.detector)
        if p is None:
            return False, f"There is no {self.detector} test of the last window; it needs the features"
        if p >= self.alpha:
            return False, f"No alarm from {self.detector} (p = {p:.2g})"
        if self.features_alone or _is_above(monitor, recent, *level):
            return True, f"Alarm from {self.detector} (p = {p:.2g})"
        return False, f"The features have drifted (p = {p:.2g}), but the loss has not clearly risen"


def _is_above(monitor: LossMonitor, recent: list[WindowLoss], level: float, level_error: float) -> bool:
    return per_row(recent) - level > CLEAR_RISE * hypot(monitor.error(recent), level_error)
