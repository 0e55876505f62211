"""Adaptation strategies and intervals, measured on history."""
