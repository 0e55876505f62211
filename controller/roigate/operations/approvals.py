"""An operator's answer to what waits for approval. The next tick acts on it, under the guards."""

from dataclasses import replace
from datetime import datetime
from typing import get_args

from roigate.config.load import model_settings
from roigate.config.schema import Config
from roigate.control.serving.approval import alert_kind
from roigate.domain.actions import MAX_NAME, PROGRAM, Operator
from roigate.domain.approvals import APPROVAL_LIFE, REJECTION_LIFE, Approval, Step
from roigate.domain.errors import InputError
from roigate.ledger.database import SqlLedger
from roigate.ledger.transaction import SqlTransaction
from roigate_policies.money import usd


def waiting_for_approval(tx: SqlTransaction, model: str) -> list[Approval]:
    latest = (tx.approvals.latest(model, step) for step in get_args(Step))
    return [each for each in latest if each and each.status == "waiting"]


def answer(
    config: Config,
    ledger: SqlLedger,
    model: str,
    now: datetime,
    *,
    approved: bool,
    by: str,
    via: str = PROGRAM.via,
    step: Step | None = None,
    proposal_id: int | None = None,
) -> Approval:
    """`proposal_id` is the one that the operator saw, so that a later one is not answered unseen."""
    settings = model_settings(config, model)
    with ledger.write() as tx:
        ledger.refuse_dormant(tx)
        waiting = [each for each in waiting_for_approval(tx, model) if step in (None, each.step)]
        if waiting and proposal_id not in (None, *(each.id for each in waiting)):
            raise InputError(f"that proposal has been replaced by another: see `roigate status {model}`")
        waiting = [each for each in waiting if proposal_id in (None, each.id)]
        if not waiting:
            mend = (
                "`roigate status` lists what does" if settings.approve else "the model has no `approve` key"
            )
            raise InputError(f"nothing of {model} waits for approval: {mend}")
        if len(waiting) > 1:
            raise InputError(
                f"a retrain and a promotion of {model} are waiting: pass --step train or --step promote"
            )
        # The team's own pipeline can act no sooner than in its next slot.
        gated = settings.train.external and waiting[0].step == "train"
        usable_at = (settings.slots.after(now) if settings.slots else now + settings.window) if gated else now
        answered = replace(
            waiting[0],
            status="approved" if approved else "rejected",
            answered_by=by[:MAX_NAME],
            answered_at=now,
            expires_at=usable_at + APPROVAL_LIFE if approved else now + REJECTION_LIFE,
        )
        tx.approvals.update(answered)
        tx.actions.add(model, "approve" if approved else "reject", Operator(by, via), now, _subject(answered))
        tx.incidents.report(model, {alert_kind(answered.step): None}, now)
        if answered.step == "promote" and not approved:
            version = tx.versions.get(model, answered.subject)
            # One that never served made nothing fresher, so `max_age` must go on counting.
            why = None if version and version.first_served_at else f"{by} rejected its promotion."
            tx.versions.set(model, answered.subject, withdrawn=True, rejection=why)
            tx.models.set(model, wanted=None)
        # It voids whatever is being decided about the model at this moment.
        tx.models.touch(model, last_outcome=f"answer {answered.id}")
    return answered


def _subject(approval: Approval) -> str:
    if approval.step == "promote":
        return f"promoting version {approval.subject}"
    how = f" by the recipe {approval.recipe}" if approval.recipe else ""
    return f"a retrain{how} for about {usd(approval.price_usd)}"
