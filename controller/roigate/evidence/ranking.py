"""AUC and PR-AUC in SQL. Each labelled row's loss is 1 minus the metric of the rows it is ranked with."""

_WEIGHT_UNITS, _SHARE_UNITS = 2**30, 2**60
"""Weights and shares are summed as integers, so that the order of the rows cannot show in the last digit."""

_SHARES = {
    # The chance that a positive outranks a negative, where a tie counts half.
    "auc": "(all_negatives - negatives_so_far + negatives / 2) / all_negatives",
    # Average precision: the precision at each score, weighted by the recall that the score adds.
    "pr-auc": "positives_so_far / (positives_so_far + negatives_so_far)",
}


def ranked_sql(metric: str, group: str, labelled: str, positive: str) -> str:
    """Common table expressions from `pairs` to `scored`. Rows that are all of one class get no loss."""
    whole = f"OVER (PARTITION BY {group})"
    so_far = f"OVER (PARTITION BY {group} ORDER BY said_number DESC ROWS UNBOUNDED PRECEDING)"
    same_group = " AND ".join(f"m.{column} = p.{column}" for column in group.split(", "))
    return f"""
weighted AS (
  SELECT {group}, said_number, {positive} AS is_positive,
    FLOOR(weight / MAX(weight) {whole} * {_WEIGHT_UNITS} + 0.5e0) AS units
  FROM pairs WHERE {labelled} AND weight > 0
),
levels AS (
  SELECT {group}, said_number, SUM(CASE WHEN is_positive THEN CAST(units AS DOUBLE) ELSE 0 END) AS positives,
    SUM(CASE WHEN is_positive THEN 0 ELSE CAST(units AS DOUBLE) END) AS negatives
  FROM weighted GROUP BY {group}, said_number
),
running AS (
  SELECT l.*, SUM(positives) {so_far} AS positives_so_far, SUM(negatives) {so_far} AS negatives_so_far,
    SUM(positives) {whole} AS all_positives, SUM(negatives) {whole} AS all_negatives
  FROM levels l
),
metrics AS (
  SELECT {group}, CAST(SUM(CAST(
    FLOOR(positives / all_positives * {_SHARES[metric]} * {_SHARE_UNITS}) AS BIGINT
  )) AS DOUBLE) / {_SHARE_UNITS} AS metric
  FROM running WHERE positives > 0 AND all_negatives > 0 GROUP BY {group}
),
scored AS (
  SELECT p.*, CASE WHEN {labelled} AND metric IS NOT NULL THEN GREATEST(1 - metric, 0) END AS loss
  FROM pairs p LEFT JOIN metrics m ON {same_group}
)"""
