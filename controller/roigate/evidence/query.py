"""The one definition of the join, the loss and the sums, as SQL that any engine can run.

It is written for DuckDB, in the part of SQL that other engines share, over two relations:

    predictions(id, label_id, time_us, version, value_number, value_text, shadow, weight, sample_rate,
                delivery)
    labels(id, value_number, value_text, time_us, delivery)

A value is canonical and checked, and is in one of its two columns. `time_us` is `join.micros`. A later
delivery has a greater number. `label_id`, `version` and a label's `time_us` may be NULL.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from roigate.domain.state import Deployment
from roigate.evidence.classes import ClassReading
from roigate.evidence.exact import parts_sql, scale_sql
from roigate.evidence.expressions import Expression, InSql, listed, literal
from roigate.evidence.join import EvidenceRules, micros
from roigate.evidence.late_labels.matrix import LAG_BITS
from roigate.evidence.probabilities import name_sql
from roigate.evidence.ranking import ranked_sql
from roigate.evidence.sums import NO_VERSION
from roigate.evidence.values import TRUTH_WORDS

SAID, TRUE = Expression("said_number", "said_text"), Expression("true_number", "true_text")
LABELLED = "(true_number IS NOT NULL OR true_text IS NOT NULL)"
LATEST_FIRST = "time_us DESC NULLS LAST, delivery DESC, value_number NULLS LAST, value_text NULLS LAST"
"""Of the records for one key, the first in this order counts. So a timed label outranks an untimed one."""
NO_IDS = "SELECT '' AS id WHERE FALSE"
"""As a `repeated` query, it spares the engine the planning of all that is done to repeated ids."""

_GROUP = "window_index, compared, served_by, versions, version, served, sample_rate"
_ANSWER = "id, window_index, time_us, version, value_number, value_text, weight, sample_rate"


@dataclass(frozen=True, slots=True)
class Scope:
    """What a query depends on, besides the rows and the model's rules."""

    first_window: int
    last_window: int
    deployments: Sequence[Deployment] = ()
    """Oldest first."""
    classes: ClassReading = ClassReading()  # noqa: RUF009
    last_due_window: int | None = None
    """Up to here, a row with no label gets the default label, if the model has one."""


def repeated_sql(relation: str) -> str:
    return f"SELECT id FROM {relation} GROUP BY id HAVING COUNT(*) > 1"


def window_sql(time_us: str, window_us: int) -> str:
    return f"CAST(FLOOR(CAST({time_us} AS DOUBLE) / {window_us}) AS BIGINT)"


def join_sql(rules: EvidenceRules, scope: Scope, repeated: tuple[str, str] | None = None) -> str:
    """Common table expressions that end in `pairs`: predictions beside their labels.

    Each prediction that counts is there once. If several versions answered a served row that has a label,
    each answer is there once more, marked `compared`, with the served row's window and weight.
    Most ids occur once, and pass by the sorting. `repeated` may give cheaper queries for the others, of
    predictions and of labels, and they may name ids too many.
    """
    repeated_ids, repeated_labels = repeated or (repeated_sql("predictions"), repeated_sql("labels"))
    known = "TRUE"
    if non_labels := scope.classes.non_labels:
        known = f"(value_text IS NULL OR value_text NOT IN ({listed(non_labels)}))"
    said, true = _spelled(rules, scope, "a"), _spelled(rules, scope, "t")
    if rules.default_label is not None and scope.last_due_window is not None:
        due, default = f"t.id IS NULL AND a.window_index <= {scope.last_due_window}", rules.default_label
        if _folds_truth(rules, scope) and isinstance(default, str):
            default = TRUTH_WORDS.get(default.lower(), default)
        filled = f"CASE WHEN {due} THEN {literal(default)} ELSE"
        if isinstance(default, str):
            true = Expression(true.sql, f"{filled} {true.text} END")
        else:
            true = Expression(f"{filled} {true.sql} END", true.text)
    in_scope = f"window_index BETWEEN {scope.first_window} AND {scope.last_window}"
    lag = f"{window_sql('t.time_us', rules.window_us)} - a.window_index"
    answers = f"""
  SELECT {_ANSWER}, COALESCE(label_id, id) AS label_key, NOT shadow AS served, FALSE AS compared,
    '' AS served_by, '' AS versions
  FROM dated d WHERE {in_scope}"""
    if repeated_ids != NO_IDS:
        answers += f""" AND NOT EXISTS (SELECT 1 FROM repeated_ids r WHERE r.id = d.id)
  UNION ALL
  SELECT {_ANSWER}, label_key, served, FALSE, '', '' FROM several WHERE {in_scope}
  UNION ALL
  SELECT s.id, s.window_index, s.time_us, o.version, o.value_number, o.value_text, s.weight, s.sample_rate,
    s.label_key, FALSE, TRUE, s.version, s.versions
  FROM several s JOIN latest o ON o.id = s.id WHERE s.served AND s.versions IS NOT NULL AND s.{in_scope}"""
    truths = f"""
  SELECT id, value_number, value_text, time_us FROM labels l
  WHERE {known}"""
    if repeated_labels != NO_IDS:
        truths += f""" AND NOT EXISTS (SELECT 1 FROM repeated_labels r WHERE r.id = l.id)
  UNION ALL
  SELECT id, value_number, value_text, time_us FROM (
    SELECT l.*, ROW_NUMBER() OVER (PARTITION BY id ORDER BY {LATEST_FIRST}) AS place
    FROM labels l WHERE {known} AND EXISTS (SELECT 1 FROM repeated_labels r WHERE r.id = l.id)
  ) ranked WHERE place = 1"""
    return f"""
repeated_ids AS ({repeated_ids}),
repeated_labels AS ({repeated_labels}),
dated AS NOT MATERIALIZED (
  SELECT id, label_id, time_us, value_number, value_text, shadow, weight, sample_rate, delivery,
    {window_sql("time_us", rules.window_us)} AS window_index,
    COALESCE(version, {_serving(scope.deployments)}) AS version
  FROM predictions
),
latest AS (
  SELECT * FROM (
    SELECT d.*, ROW_NUMBER() OVER (PARTITION BY id, version ORDER BY {LATEST_FIRST}, shadow) AS place
    FROM dated d WHERE EXISTS (SELECT 1 FROM repeated_ids r WHERE r.id = d.id)
  ) ranked WHERE place = 1
),
answered AS (
  SELECT id, MAX(label_id) AS label_id,
    CASE WHEN COUNT(*) > 1 THEN STRING_AGG(version, CHR(31) ORDER BY version) END AS versions
  FROM latest GROUP BY id
),
several AS (
  SELECT l.*, COALESCE(l.label_id, a.label_id, l.id) AS label_key, a.versions,
    NOT shadow AND ROW_NUMBER() OVER (
      PARTITION BY l.id, window_index, shadow ORDER BY time_us, version
    ) = 1 AS served
  FROM latest l JOIN answered a ON a.id = l.id
),
answers AS ({answers}
),
truths AS ({truths}
),
pairs AS (
  SELECT a.id, a.time_us, {_GROUP}, weight, t.id IS NOT NULL AS sent, {lag} AS lag,
    {said.sql} AS said_number, {said.text} AS said_text, {true.sql} AS true_number, {true.text} AS true_text
  FROM answers a LEFT JOIN truths t ON t.id = a.label_key
)"""


def sums_sql(rules: EvidenceRules, scope: Scope) -> str:
    """What follows `pairs`. For a plugin, `pairs` must have the loss of each labelled row, as `loss`."""
    loss = rules.loss
    if loss.kind == "ranking":
        scored = ranked_sql(loss.name, _GROUP, LABELLED, InSql.is_class(TRUE, loss.positive).sql)
    elif loss.kind == "plugin":
        scored = "scored AS (SELECT * FROM pairs)"
    else:
        of_row = f"CASE WHEN {LABELLED} THEN {loss.sql(SAID, TRUE)} END"
        scored = f"scored AS (SELECT p.*, {of_row} AS loss FROM pairs p)"
    # A ranking metric has taken the weights in, and then counts once for each row.
    weight = "CAST(1 AS DOUBLE)" if loss.kind == "ranking" else "weight"
    predicted, label = _cell_classes(rules, scope)
    step = f"CAST(POWER(2, FLOOR(LN(lag + 0.5) / LN(2)) - {LAG_BITS - 1}) AS BIGINT)"
    lag = f"WHEN lag < 0 THEN 0 WHEN lag < {2**LAG_BITS} THEN lag ELSE lag - lag % {step}"
    zero = "CAST(0 AS DOUBLE)"
    worst = f"{zero} AS worst_loss, '' AS only_id, {zero} AS largest_label, {zero} AS largest_prediction"
    if unbounded := loss.kind in ("numbers", "plugin"):
        # Rows are grouped by the scale of their loss, so an absurd one is alone in its group.
        only_id = "CASE WHEN COUNT(*) = 1 THEN MAX(CASE WHEN loss_scale > 0 THEN id END) END"
        worst = f"MAX(ABS(weighted_loss)) AS worst_loss, {only_id} AS only_id"
        worst += ", MAX(ABS(true_number)) AS largest_label, MAX(ABS(said_number)) AS largest_prediction"
    cell = f"{_GROUP}, predicted, label, lag, measured, weight_scale, loss_scale"
    return f"""{scored},
terms AS (
  SELECT {_GROUP}, {weight} AS weight, {weight} * COALESCE(loss, 0) AS weighted_loss,
    {"id, true_number, said_number, " * unbounded}loss IS NOT NULL AS measured,
    CASE WHEN compared THEN '' ELSE {predicted} END AS predicted,
    CASE WHEN sent AND NOT compared THEN {label} END AS label,
    CASE WHEN compared THEN NULL {lag} END AS lag
  FROM scored WHERE NOT compared OR loss IS NOT NULL
),
scaled AS (
  SELECT t.*, {scale_sql("weight")} AS weight_scale, {scale_sql("weighted_loss")} AS loss_scale FROM terms t
)
SELECT {cell}, COUNT(*) AS row_count,
  {parts_sql("weight", "weight_scale")},
  {parts_sql("weighted_loss", "loss_scale")},
  {worst}
FROM scaled GROUP BY {cell}"""


def _serving(deployments: Sequence[Deployment], before: str = NO_VERSION) -> str:
    """The version that served at `time_us`, by bisection."""
    if not deployments:
        return literal(before)
    at = len(deployments) // 2
    earlier, later = (
        _serving(deployments[:at], before),
        _serving(deployments[at + 1 :], deployments[at].version),
    )
    return f"CASE WHEN time_us < {micros(deployments[at].serving_from)} THEN {earlier} ELSE {later} END"


def _folds_truth(rules: EvidenceRules, scope: Scope) -> bool:
    return rules.loss.kind == "classes" and scope.classes.binary


def _spelled(rules: EvidenceRules, scope: Scope, row: str) -> Expression:
    value = Expression(f"{row}.value_number", f"{row}.value_text")
    if not _folds_truth(rules, scope):
        return value
    truths = " ".join(f"WHEN {literal(word)} THEN {truth:g}" for word, truth in TRUTH_WORDS.items())
    return Expression(
        f"COALESCE({value.sql}, CASE LOWER({value.text}) {truths} END)",
        f"CASE WHEN LOWER({value.text}) NOT IN ({listed(TRUTH_WORDS)}) THEN {value.text} END",
    )


def _cell_classes(rules: EvidenceRules, scope: Scope) -> tuple[str, str]:
    """The predicted and the true class, by which the sums are split. Both are '' where there are none."""
    loss = rules.loss
    if loss.kind == "classes" and scope.classes.few:
        return name_sql(SAID), name_sql(TRUE)
    if loss.kind != "scores":
        return "''", "''"
    threshold = 0.5 if loss.options.threshold is None else loss.options.threshold
    said, true = (
        f"CASE WHEN said_number IS NULL THEN '' WHEN {positive.sql} THEN '1' ELSE '0' END"
        for positive in (threshold <= SAID, InSql.is_class(TRUE, loss.positive))
    )
    return said, true
