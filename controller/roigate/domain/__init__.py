"""Frozen values and errors. No I/O and no clock."""
