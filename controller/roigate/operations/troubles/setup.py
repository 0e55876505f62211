"""What is amiss in a model's settings and evidence. `check` prints these, and `status` shows them too."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from roigate.control.incidents import STALE_WINDOWS
from roigate.control.observe import Observation
from roigate.domain.calendar import last_due_window, window_of
from roigate.domain.formatting import counted
from roigate.domain.jobs import Quote
from roigate.domain.labels import describe_aliases, describe_early, describe_outliers, describe_strays
from roigate.domain.settings.model import ModelSettings
from roigate.ledger.transaction import SqlTransaction
from roigate.operations.troubles.trouble import Severity, Trouble, sentence
from roigate_policies.money import usd

THIN_COVERAGE = 0.5
COVERED_WINDOWS = 30
NO_RECORDS = "no-records"


@dataclass(frozen=True, slots=True)
class SetupWarning:
    kind: str
    title: str
    cause: str
    mend: str
    severity: Severity = "warning"

    @classmethod
    def of_message(cls, kind: str, title: str, message: str, severity: Severity = "warning") -> Self:
        """The last sentence of the message says how to mend it."""
        cause, _, mend = message.rpartition(". ")
        return cls(kind, title, f"{cause}.", mend, severity)

    def __str__(self) -> str:
        """As `check` prints it."""
        whole = self.cause.endswith(".")
        return f"{self.cause} {sentence(self.mend)}" if whole else f"{self.cause}: {self.mend}"

    def trouble(self) -> Trouble:
        return Trouble(
            kind=self.kind,
            severity=self.severity,
            title=self.title,
            cause=sentence(self.cause),
            next_step=sentence(self.mend),
        )


def of_settings(settings: ModelSettings) -> Iterator[SetupWarning]:
    if settings.loss_value is None and settings.point_value is None:
        cause = "no loss_value is set, so roigate reports but never retrains unasked"
        mend = "set `loss_value` to the dollars that a unit of loss costs you"
        yield SetupWarning("no-loss-value", "Errors have no price", cause, mend)
    if settings.policy == "periodic" and settings.schedule is None:
        mend = "set schedule, or write periodic:every=N"
        yield SetupWarning("no-interval", "The policy has no interval", "periodic has no interval", mend)


def of_price(quote: Quote, *caps_usd: float | None) -> Iterator[SetupWarning]:
    cap_usd = min((cap for cap in caps_usd if cap is not None), default=None)
    if cap_usd is not None and quote.worst_usd > cap_usd:
        cause = f"a retrain's worst case is over a month's {usd(cap_usd)}"
        mend = "raise monthly_usd" + ", or cut timeout" * (quote.usd <= cap_usd)
        yield SetupWarning("over-cap", "No retrain can fit the budget", cause, mend, "alert")


def label_coverage(tx: SqlTransaction, name: str, settings: ModelSettings, now: datetime) -> float | None:
    return tx.trusted.coverage(
        name, last_due_window(now, settings.window, settings.label_delay), COVERED_WINDOWS
    )


def describe_coverage(coverage: float) -> str:
    return f"{coverage:.0%} of the rows in the latest windows that are due have a label"


def of_evidence(
    tx: SqlTransaction, seen: Observation, settings: ModelSettings, coverage: float | None, now: datetime
) -> Iterator[SetupWarning]:
    """`seen` holds at least the latest `COVERED_WINDOWS`."""
    recent, late = seen.windows[-COVERED_WINDOWS:], seen.labels
    if unversioned := tx.evidence.unversioned(seen.state.name):
        cause = f"{unversioned:,.0f} predictions name no version, and are not counted"
        mend = "send `versions` records that say which one served at their time"
        yield SetupWarning("unversioned", "Predictions name no version", cause, mend)
    if coverage is None:
        yield _no_evidence(tx, seen.state.name, settings, now)
        return
    labels = "send the labels that are missing, or raise `label_delay` if they come later"
    if coverage < THIN_COVERAGE:
        yield SetupWarning("few-labels", "Few rows have a label", describe_coverage(coverage), labels)
    if late.note and (late.unfair or not late.corrected):
        yield SetupWarning("late-labels", "Labels are late", late.note, labels)
    if seen.outliers:
        message = describe_outliers(seen.outliers, settings.window)
        yield SetupWarning.of_message("absurd-label", "A row has an absurd label", message)
    if seen.names.strays:
        message = describe_strays(seen.names.strays)
        yield SetupWarning.of_message("stray-versions", "Records name a stray version", message, "note")
    if seen.names.early:
        message = describe_early(seen.names.early)
        yield SetupWarning.of_message("stray-dates", "Records have a stray date", message, "note")
    if seen.names.aliases:
        message = describe_aliases(seen.names.aliases)
        yield SetupWarning.of_message("version-aliases", "Versions have two names", message, "note")
    known = recent[-1].index if recent else window_of(seen.versions[0].trained_at, settings.window) - 1
    missing = last_due_window(now, settings.window, settings.label_delay) - late.delay - known
    if missing >= STALE_WINDOWS:
        lack = "too few labels" if late.waiting else "no labelled rows"
        cause = f"the last {missing} windows that are due have {lack}"
        mend = "check that records are arriving, and that `label_delay` is long enough"
        yield SetupWarning("stale-evidence", "Evidence has gone stale", cause, mend, "alert")
    if settings.score is None and recent and all(len(window.losses) == 1 for window in recent):
        cause = "a retrain's gain needs the loss of earlier versions"
        mend = "add a score command, or send shadow records"
        yield SetupWarning("no-comparison", "Gains cannot be measured", cause, mend, "note")


def _no_evidence(tx: SqlTransaction, name: str, settings: ModelSettings, now: datetime) -> SetupWarning:
    if tx.logged.numbers(name, window_of(now, settings.window), 1):
        totals = tx.evidence.totals([name]).get(name, ())
        if (unmatched := tx.evidence.unmatched_labels(name)) and not any(each.labelled for each in totals):
            cause = f"{counted(unmatched, 'label')} came, and none has the id of a prediction"
            mend = "write the ids in the same way in both, with the same case and leading zeros"
            return SetupWarning("unmatched-labels", "Labels match no prediction", cause, mend)
        cause = "no evidence yet, since no window that is due has a label"
        mend = "send labels, or wait until a window has ended and its `label_delay` has passed"
        return SetupWarning("no-labels", "Waiting for the first labels", cause, mend, "note")
    mend = "run `roigate sync`" if settings.tables else "send records, or load them with `roigate ingest`"
    return SetupWarning(NO_RECORDS, "No records have arrived", "no evidence yet", mend)
