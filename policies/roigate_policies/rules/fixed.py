"""The two policies that look at no evidence."""

from pydantic import Field

from roigate_policies.api import Policy, Proposal, Snapshot, State
from roigate_policies.money import usd


class Never(Policy):
    """Never retrain."""

    name = "never"

    def propose(self, snapshot: Snapshot, state: State) -> Proposal:
        return Proposal(retrain=False, reason="This policy never retrains.")


class Periodic(Policy):
    """Retrain at a fixed interval, or on the model's schedule."""

    name = "periodic"

    every: int | None = Field(
        default=None, ge=1, le=10**9, description="Windows between versions. Unset: the model's schedule."
    )

    def propose(self, snapshot: Snapshot, state: State) -> Proposal:
        if snapshot.training:
            return Proposal(retrain=False, reason="A new version is being trained.")
        price = f"A retrain costs {usd(snapshot.retrain_usd)}."
        if self.every is not None:
            age = f"The newest version is {snapshot.age} window{'s' * (snapshot.age != 1)} old"
            return Proposal(
                retrain=snapshot.age >= self.every,
                reason=f"{age}, and is replaced at {self.every}. {price}",
                next_retrain=max(snapshot.newest.trained_at + self.every, snapshot.window),
            )
        if snapshot.schedule_due:
            return Proposal(retrain=True, reason=f"The schedule is due. {price}")
        if snapshot.schedule_windows is None:
            return Proposal(
                retrain=False,
                reason="There is no schedule to follow. Set the model's schedule, or use periodic:every=N.",
            )
        return Proposal(retrain=False, reason=f"The schedule is not due. {price}")
