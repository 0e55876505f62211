"""What the author of a retraining policy imports. Nothing here does I/O or reads a clock."""

from roigate_policies.api import HISTORY_WINDOWS, MAX_SCORED, Policy, Proposal, Recipe, Snapshot, State
from roigate_policies.history import Version, Window
from roigate_policies.roi import Episode, episodes

__all__ = [
    "HISTORY_WINDOWS",
    "MAX_SCORED",
    "Episode",
    "Policy",
    "Proposal",
    "Recipe",
    "Snapshot",
    "State",
    "Version",
    "Window",
    "episodes",
]
