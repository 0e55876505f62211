"""The loss of predictions that are not to be stored, by the same query as for those that are."""

from collections.abc import Sequence
from math import fsum

import numpy as np
from msgspec.structs import replace

from roigate.domain.calendar import ORIGIN
from roigate.domain.records import Label, Prediction
from roigate.evidence.classes import Classes
from roigate.evidence.join import EvidenceRules
from roigate.evidence.query import NO_IDS, Scope, join_sql
from roigate.evidence.query_sums import window_sums
from roigate.evidence.values import Value
from roigate.ledger.evidence.rows.packing import pack_labels, pack_predictions
from roigate.ledger.evidence.rows.summing import run_query
from roigate.ledger.evidence.rows.workspace import workspace


def mean_losses(
    rules: EvidenceRules, groups: Sequence[Sequence[tuple[Value, Value, float]]]
) -> list[float | None]:
    """A row is a checked prediction, its label and its weight. None for a group that has no loss."""
    rows = [(number, *row) for number, group in enumerate(groups) for row in group]
    predictions = [Prediction(str(at), ORIGIN, "v", row[1], weight=row[3]) for at, row in enumerate(rows)]
    labels = [Label(str(at), row[2]) for at, row in enumerate(rows)]
    classes = Classes()
    classes.count("prediction", [(row[1], 1) for row in rows], rules.loss)
    classes.count("label", [(row[2], 1) for row in rows], rules.loss)
    scope = Scope(0, len(groups), classes=replace(classes.reading(rules.loss), non_labels=()))
    with workspace() as work:
        # Each group is a window.
        for segment in (
            pack_predictions(predictions, [row[0] * rules.window_us for row in rows], 1.0, 0, 0),
            pack_labels(labels, lambda keys: np.zeros(len(keys), np.int64), 0, 0),
        ):
            work.database.execute(f"CREATE VIEW {segment.kind} AS {work.scan(segment.kind, [segment])}")
        sums = window_sums(run_query(work, rules, scope, join_sql(rules, scope, (NO_IDS, NO_IDS))))
    tallies = [sums[number].own["v", True, 1.0] for number in range(len(groups))]
    return [fsum(t.losses["v"]) / fsum(t.labelled_weight) if t.labelled_weight else None for t in tallies]
