"""Taking a bad version out of the running."""

from datetime import datetime

from roigate.control.ports import Transaction
from roigate.domain.decisions import DecisionContext

ALERT = "version-rejected"
"""Open until a later version serves."""


def act_on_regression(tx: Transaction, context: DecisionContext) -> None:
    """Carry out a decision of the `rollback` guard.

    The policy cannot undo it before a new version is made.
    """
    bad, model, now = context.regression, context.snapshot.model, context.snapshot.now
    if bad is None:
        return
    then = "It is withdrawn."
    if bad.action == "roll back":
        then = f"It is rolled back to {bad.previous}."
    elif bad.version == context.snapshot.serving:
        then = "It is still serving, because there is no promote command: roll it back yourself."
    reject_version(tx, model, bad.version, f"{bad.describe()} {then}", now)
    if bad.action == "roll back":
        tx.models.touch(model, wanted=bad.previous, rolled_back_at=now)


def reject_version(tx: Transaction, model: str, version: str, why: str, now: datetime) -> None:
    """No policy will serve it, and it does not count as a retrain for `max_age`. `why` is whole sentences."""
    tx.versions.set(model, version, withdrawn=True, rejection=why)
    waiting = tx.models.get(model).wanted == version
    tx.models.touch(model, **({"wanted": None} if waiting else {}))
    # Closed first, so that each rejection is announced.
    for message in (None, f"{why} Mend the training, and run `roigate retrain {model}`."):
        tx.incidents.report(model, {ALERT: message}, now)
