"""Policies replayed on history."""
