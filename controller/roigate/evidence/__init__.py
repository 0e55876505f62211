"""Losses, the join of predictions to labels, and window sums. No I/O and no clock."""
