"""When a model's loss changes: whether the stored rows suit the new one, and which classes they have."""

from roigate.domain.errors import InputError
from roigate.evidence.classes import Classes
from roigate.evidence.losses import Loss
from roigate.evidence.query import LATEST_FIRST
from roigate.ledger.evidence.rows.segments import ROW_KINDS, Segments
from roigate.ledger.evidence.rows.workspace import Workspace


def recheck(work: Workspace, store: Segments, model: str, loss: Loss) -> Classes:
    """Rows that were corrected are passed over, so that a correction can make the change possible."""
    classes = Classes()
    for kind in ROW_KINDS:
        field, key = kind[:-1], "id, version" if kind == "predictions" else "id"
        rows = work.scan(kind, work.stored(store, store.all(kind)))
        work.database.execute(
            f"CREATE OR REPLACE TABLE counted AS WITH stored AS NOT MATERIALIZED ({rows}), "
            "repeated AS (SELECT key FROM stored GROUP BY key HAVING count(*) > 1) "
            "SELECT key, value_number, value_text FROM stored ANTI JOIN repeated USING (key) UNION ALL "
            "SELECT key, value_number, value_text FROM stored SEMI JOIN repeated USING (key) "
            f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {LATEST_FIRST}) = 1"
        )
        telling = "TRUE"
        if not loss.counts_numbers(field):
            ends = "SELECT unnest([min(value_number), max(value_number)]) FROM counted"
            telling = f"value_text IS NOT NULL OR value_number IN ({ends})"
        for number, text, count, example in work.rows(
            f"SELECT value_number, value_text, count(*), min(key) FROM counted WHERE {telling} GROUP BY ALL"
        ):
            value, fault = loss.read(field, text or number)
            if fault:
                ((id,),) = work.rows(f"SELECT id FROM ({rows}) WHERE key = {example} LIMIT 1")
                raise InputError(
                    f"the loss of {model} cannot become {loss.name}. For the id {id!r}, the stored {fault}. "
                    "Put the loss back, or rename the model"
                )
            if value is None:
                classes.labels[text] = count
            elif loss.takes_classes(field):
                classes.count(field, [(value, count)], loss)
        work.discard_stored()
    return classes
