"""Reading the ledger for an audit. Nothing here writes to it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from roigate.audit import spend
from roigate.audit.analysis import analyse
from roigate.audit.health import fleet_findings
from roigate.audit.history import History
from roigate.audit.results import Audit, AuditFinding, ModelAudit, Returns, Verification
from roigate.config.load import model_settings
from roigate.control.controller import Controller
from roigate.control.decide import consult, decide
from roigate.control.gate import decide_slot
from roigate.control.loss_value import loss_value_of
from roigate.control.observe import RECENT_JOBS
from roigate.control.quotes import quote_external, quote_job
from roigate.domain.calendar import last_due_window
from roigate.domain.decisions import Decision, DecisionEntry, DecisionInputs
from roigate.domain.errors import RoigateError
from roigate.domain.formatting import when
from roigate.domain.jobs import Quote
from roigate.domain.labels import TrustedWindows
from roigate.evidence.aliases import renamed_part
from roigate.ledger.repositories.bills import Bills
from roigate.ledger.repositories.gate_answers import GateAnswers
from roigate.ledger.repositories.takeover import answers_of_gate, took_charge
from roigate.ledger.transaction import SqlTransaction
from roigate.wiring.app import App

LISTED_DIFFERENCES = 20
"""For each model. The rest are counted."""


def audit_model(app: App, name: str, now: datetime) -> ModelAudit:
    app.ingestor.sum_new_rows([name], now)
    with app.ledger.read() as tx:
        history = read_history(app, tx, name, now)
    return audit_history(app, history)


def audit_history(app: App, history: History) -> ModelAudit:
    if history.quote is None and not history.settings.train.external:
        history = replace(history, quote=_launcher_quote(app, history))
    return analyse(history, app.config.audit.min_saving_usd)


def read_returns(app: App, tx: SqlTransaction, name: str, now: datetime) -> Returns | None:
    """None while the evidence cannot be used."""
    history = read_history(app, tx, name, now)
    return None if history.withheld else spend.returns(history)


def read_history(app: App, tx: SqlTransaction, name: str, now: datetime) -> History:
    settings, withheld = model_settings(app.config, name), ""
    if tx.evidence.loading(name):
        withheld = "A file of records is being loaded. Audit again when `ingest` has finished."
    elif fault := app.evidence_rules.fault(name):
        withheld = f"{fault}."
    elif tx.evidence.is_outdated(name, app.evidence_rules[name].definition_hash):
        withheld = "The loss or the window has changed. The next tick recomputes the evidence."
    if settings.point_value:
        settings = settings.model_copy(update={"loss_value": loss_value_of(tx, name, settings, now)})
    last = last_due_window(now, settings.window, settings.label_delay)
    trusted = TrustedWindows() if withheld else tx.trusted.windows(name, settings, now, complete_only=True)
    names, left_out = trusted.names, trusted.names.all
    versions = [v for v in tx.versions.all(name) if v.trained_at <= now and v.name not in left_out]
    parts = {
        index: [renamed_part(part, names.aliases) for part in own if not names.is_stray(part.window)]
        for index, own in tx.evidence.parts(name, trusted.windows).items()
    }
    history = History(
        model=name,
        settings=settings,
        now=now,
        windows=trusted.windows,
        parts=parts,
        late_labels=trusted.labels,
        coverage=None if withheld else tx.trusted.coverage(name, last),
        names=names,
        outliers=trusted.outliers,
        versions=versions,
        deployments=tx.versions.deployments(name),
        jobs=tx.jobs.all(name),
        last_decision=next(iter(tx.decisions.latest(name, 1)), None),
        incidents=tx.incidents.open(name),
        unmatched_labels=tx.evidence.unmatched_labels(name),
        gate_answers=answers_of_gate(tx.connection, name),
        in_charge_since=took_charge(tx.connection, name),
        withheld=withheld,
    )
    return replace(history, quote=_quote(app, history))


def audit_fleet(
    app: App,
    names: Iterable[str],
    now: datetime,
    *,
    verify: bool = False,
    step: Callable[[], object] = lambda: None,
) -> Audit:
    names, models = list(names), []
    for name in names:
        models.append(audit_model(app, name, now))
        step()
    with app.ledger.read() as tx:
        findings = tuple(fleet_findings(tx.incidents.open(), Bills(tx.connection).periods(), now))
    return Audit(
        time=now, models=tuple(models), findings=findings, verify=replay(app, names) if verify else None
    )


def replay(app: App, names: Iterable[str]) -> Verification:
    """Put each stored situation to the policy that it was put to then, and apply the guards again."""
    replayed = skipped = differing = 0
    differences: list[AuditFinding] = []
    for name in names:
        found = []
        with app.ledger.read() as tx:
            gated = GateAnswers(tx.connection).times(name)
            for entry, inputs in tx.decisions.with_inputs(name):
                if entry.advice.error:
                    skipped += 1
                    continue
                replayed += 1
                if difference := _difference(app.controller, entry, inputs, gated=entry.time in gated):
                    found.append(f"{name}, decision {entry.id} of {when(entry.time)} UTC: {difference}")
        differing += len(found)
        differences += [
            AuditFinding(kind="mismatch", message=message) for message in found[:LISTED_DIFFERENCES]
        ]
    return Verification(
        replayed=replayed, skipped=skipped, differing=differing, differences=tuple(differences)
    )


def _difference(
    controller: Controller, entry: DecisionEntry, inputs: DecisionInputs, *, gated: bool
) -> str | None:
    advice = consult(inputs.situation, lambda *given: controller.proposer(entry.policy)(*given))
    if advice.error:
        return f"the policy {entry.policy} now fails: {advice.error}"
    decision = (decide_slot if gated else decide)(inputs.situation, advice, inputs.funds)
    if _choice(decision) == _choice(entry.decision):
        return None
    cause = (
        ""
        if entry.config_hash == controller.config_hashes[entry.model]
        else " The config or the policy has changed since."
    )
    then, now = _choice(entry.decision), _choice(decision)
    changes = ", ".join(
        f"{key} was {then[key]} and is now {now[key]}" for key in then if then[key] != now[key]
    )
    return f"{changes}.{cause}"


def _choice(decision: Decision) -> dict[str, object]:
    """What was done. The wording of a reason may change between releases."""
    return {key: getattr(decision, key) for key in ("retrain", "guard", "serve", "challenger", "score")}


def _quote(app: App, history: History) -> Quote | None:
    """To price the versions that have no cost. A launcher is asked last, because it may have to call AWS."""
    train = history.settings.train
    with suppress(RoigateError):
        if train.external:
            return quote_external(train, history.by_default_recipe(history.versions))
        if any(version.cost_usd is not None for version in history.versions):
            return None
        # With no price for the machine, what the settings add is still known. A note says what is left out.
        return _launcher_quote(app, history) or quote_external(train, ())
    return None


def _launcher_quote(app: App, history: History) -> Quote | None:
    """The price of the default recipe, which the policy decides on."""
    train, last = history.settings.train, history.last_decision
    current = last and last.config_hash == app.controller.config_hashes[history.model]
    if last and last.quote and current and last.decision.recipe in (None, history.default_recipe):
        return last.quote
    past = [job for job in reversed(history.by_default_recipe(history.jobs)) if job.kind == "train"][
        :RECENT_JOBS
    ]
    with suppress(RoigateError):
        return quote_job(app.controller.launcher(train.launcher), train, past, history.now)
    return None
