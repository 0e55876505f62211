"""Storing records, and reading their sums."""
