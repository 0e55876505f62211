"""Rules that retrain when the serving version's loss has risen."""

from abc import abstractmethod
from dataclasses import replace

from pydantic import Field

from roigate_policies.api import Policy, Proposal, Snapshot, State
from roigate_policies.money import usd
from roigate_policies.rules.loss_monitor import OPEN_WINDOWS, LossMonitor, awaits_service, in_outage, per_row


class LossRule(Policy):
    """Holds during training, and follows the schedule while there is too little evidence to judge."""

    def propose(self, snapshot: Snapshot, state: State) -> Proposal:
        monitor = LossMonitor(snapshot, state.get("watch", {}))
        rule_state = state.get("rule", {})
        price = f"A retrain costs {usd(snapshot.retrain_usd)}."
        if snapshot.training:
            proposal = Proposal(retrain=False, reason="A new version is being trained.", state=rule_state)
        elif awaits_service(snapshot):
            proposal = Proposal(retrain=False, reason="The newest version is yet to serve.", state=rule_state)
        elif monitor.has_reference and monitor.windows:
            proposal = self.judge(monitor, rule_state)
            proposal = replace(proposal, reason=f"{proposal.reason} {price}")
        else:
            reason = f"No labels have come for the serving version yet. {price}"
            proposal = Proposal(retrain=False, reason=reason, state=rule_state)
        if not (snapshot.training or proposal.retrain) and (in_outage(snapshot) or not monitor.has_reference):
            cause = (
                f"There are no usable labels for the last {snapshot.missing_windows} windows"
                if in_outage(snapshot)
                else "Too few windows have labels to know the usual loss"
            )
            course = "there is no schedule" if snapshot.schedule_windows is None else "the schedule decides"
            proposal = Proposal(
                retrain=snapshot.schedule_due,
                reason=f"{cause}, and {course}. {price}",
                on_schedule=True,
                state=proposal.state,
            )
        return replace(proposal, state={"watch": monitor.state, "rule": proposal.state})

    @abstractmethod
    def judge(self, monitor: LossMonitor, rule_state: State) -> Proposal:
        """Called when the usual loss is known and the serving version has evidence."""


class Threshold(LossRule):
    """Retrain when recent loss is above a limit."""

    name = "threshold"

    ratio: float = Field(default=1.5, gt=1, description="The limit, in times a fresh version's usual loss.")
    above: float | None = Field(default=None, description="A fixed limit on loss per row, instead of ratio.")
    over: int = Field(default=3, ge=1, le=OPEN_WINDOWS, description="Windows to average over.")

    def judge(self, monitor: LossMonitor, rule_state: State) -> Proposal:
        recent = monitor.latest(self.over)
        if not recent:
            return Proposal(retrain=False, reason=f"Waiting for {self.over} windows of usual traffic.")
        # Written as a margin, because the loss of a cost matrix with rewards can be negative.
        limit = monitor.usual + (self.ratio - 1) * abs(monitor.usual) if self.above is None else self.above
        loss = per_row(recent)
        return Proposal(
            retrain=loss - limit > 1e-9 * abs(limit),
            reason=f"Loss is {usd(monitor.usd_per_window(loss))} a window over the last {len(recent)}, "
            f"and the limit is {usd(monitor.usd_per_window(limit))}.",
            staleness_usd=max(monitor.usd_per_window(loss - monitor.usual), 0.0),
        )


class Cumulative(LossRule):
    """Retrain when the excess loss has added up to the price of a retrain."""

    name = "cumulative"

    retrains: float = Field(default=1.0, gt=0, description="The excess to wait for, in prices of a retrain.")

    def judge(self, monitor: LossMonitor, rule_state: State) -> Proposal:
        # The sum stops at zero, or a long good period would hide the next break.
        excess = monitor.excess(lambda window: (window.loss / window.rows - monitor.usual) * window.rows)
        lost_usd = excess.loss * monitor.snapshot.loss_value
        limit_usd = self.retrains * monitor.snapshot.retrain_usd
        return Proposal(
            retrain=lost_usd >= limit_usd and lost_usd > 0,
            reason=f"Loss above a fresh version's has added up to {usd(lost_usd)}, "
            f"and the limit is {usd(limit_usd)}.",
        )


class Cusum(LossRule):
    """Retrain when a CUSUM chart finds that the loss has risen."""

    name = "cusum"

    slack: float = Field(default=0.5, ge=0, description="Standard deviations of rise to ignore per window.")
    limit: float = Field(default=5.0, gt=0, description="Standard deviations at which the sum is an alarm.")

    def judge(self, monitor: LossMonitor, rule_state: State) -> Proposal:
        excess = monitor.cusum(self.slack)
        return Proposal(
            retrain=excess.score > self.limit,
            reason=f"The CUSUM is at {excess.score:.1f} of {self.limit:g} standard deviations, after "
            f"{usd(excess.loss * monitor.snapshot.loss_value)} of loss above a fresh version's.",
        )
