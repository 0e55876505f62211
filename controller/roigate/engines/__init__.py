"""Sums a model's predictions and labels where they lie: in files, in PostgreSQL or in Spark."""
