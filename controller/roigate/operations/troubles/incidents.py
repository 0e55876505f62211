"""The next step for each kind of incident."""

import re
from dataclasses import replace

from roigate.domain.commands import command
from roigate.domain.state import Incident
from roigate.operations.alerts.notices import headline
from roigate.operations.troubles.trouble import Severity, Trouble, sentence

_Advice = tuple[Severity, str, str | None]
"""How grave it is, what to do, and the command for that."""

_RETRAIN = "Check the training and its data, and then retrain"
_SOURCE: _Advice = ("failure", "Mend the source's address or access, and try it", "check")
_CHANNEL: _Advice = ("alert", "Mend the channel under `[alerts]`, and try it", "test-alert")
_ANSWER: _Advice = ("approval", "Reject it, or approve it", "approve")
ADVICE: dict[str, _Advice] = {
    "budget-near": ("warning", "Raise `budget.monthly_usd` if more retrains are due this month", None),
    "budget-reached": ("alert", "Raise `budget.monthly_usd`, or wait for the next month", None),
    "model-budget": ("alert", "Raise the model's `monthly_usd`, or wait for the next month", None),
    "overdue": (
        "alert",
        "Remove what holds the retrain back, or raise `max_age`. For the details",
        "explain",
    ),
    "serving-old": ("alert", "Put a newer version in service, or make one", "retrain"),
    "stale-evidence": (
        "alert",
        "Check that records are arriving, and that `label_delay` is long enough",
        None,
    ),
    "input-shift": (
        "alert",
        "Check the data that feeds the model. If the change is real, retrain",
        "retrain",
    ),
    "no-price": ("failure", "Give the retrain a price, and confirm it", "check"),
    "price-feed": ("failure", "Mend the access to `aws.prices`, and try it", "check"),
    "policy-error": ("failure", "Mend the policy, or set another. For what it was given", "explain"),
    "loss-error": ("failure", "Mend the loss plugin, and try it", "check"),
    "train-failing": ("failure", "Read the job's log, mend the cause, and then retrain", "retrain"),
    "score-failing": ("failure", "Read the job's log, mend the score command, and try it", "score"),
    "promote-failing": (
        "failure",
        "Read the job's log and mend the cause. roigate tries again by itself",
        None,
    ),
    "version-rejected": ("failure", _RETRAIN, "retrain"),
    "version-worse": ("failure", "Put the version before it back in service", "rollback"),
    "retrains-wasted": ("failure", _RETRAIN, "retrain"),
    "trial-held": ("alert", "Raise the budget, or give the score job a price, and confirm it", "check"),
    "train-approval": _ANSWER,
    "promote-approval": _ANSWER,
    "registry": ("failure", "Check the address of MLflow and the sign-in, and try them", "check"),
    "registry-tags": ("warning", "Check that roigate may write to MLflow", None),
    "alias-moved": ("alert", "Nothing, if that was meant. If not, move it back", "rollback"),
    "advice": (
        "alert",
        "Retrain with your own pipeline, or set `dry_run = false` for roigate to do it",
        None,
    ),
    "files-refused": ("alert", "Correct what was refused. It is read again once it changes", None),
    "queue-refused": ("alert", "Mend the sender, and send those records again", None),
    "tables": ("failure", "Mend the tables or the access to them, and read them again", "sync"),
    "files-failing": _SOURCE,
    "queue-failing": _SOURCE,
    "webhook-alerts": _CHANNEL,
    "sns-alerts": _CHANNEL,
    "config": ("failure", "Mend the config, and send the daemon SIGHUP. To try it first", "check"),
    "clock": ("alert", "Check this machine's clock and the times in the records", None),
}
_OTHER: _Advice = ("failure", "Look for the cause in the daemon's log, and try the set-up", "check")
_FOR_A_MODEL = ("explain", "retrain", "score", "rollback", "approve", "sync")
# These alerts end in advice of their own, since they are also read far from any page.
_ADVISED = (
    "stale-evidence",
    "clock",
    "retrains-wasted",
    "version-rejected",
    "train-approval",
    "promote-approval",
)
_OWN_ADVICE = re.compile(r"(.*\.) (?:Check th|Mend the |Answer with ).*", re.DOTALL)


def advised(kind: str, model: str, cause: str, *, can_promote: bool = True) -> Trouble:
    severity, step, verb = ADVICE.get(kind.partition(":")[0], _OTHER)
    if verb == "rollback" and not can_promote:
        step, verb = f"{step} yourself, and send a `versions` record", None
    return Trouble(
        kind=kind,
        severity=severity,
        title=headline(kind),
        cause=f"{cause}." if cause[-1:].isalnum() or cause.endswith("'") else cause,
        next_step=f"{step}:" if verb else sentence(step),
        command=command(verb, model if verb in _FOR_A_MODEL else None) if verb else (),
    )


def of_incident(incident: Incident, *, can_promote: bool) -> Trouble:
    found = _OWN_ADVICE.fullmatch(incident.message) if incident.kind in _ADVISED else None
    cause = found[1] if found else incident.message
    trouble = advised(incident.kind, incident.subject, cause, can_promote=can_promote)
    return replace(trouble, since=incident.opened_at)
