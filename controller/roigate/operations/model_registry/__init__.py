"""Keeping the ledger and a model registry in step."""
