"""What a unit of loss is worth, for a model that prices a point of its metric."""

from datetime import datetime, timedelta
from math import fsum

from roigate.control.ports import Transaction
from roigate.domain.calendar import last_due_window
from roigate.domain.settings.model import ModelSettings

POINT = 0.01
_TRAFFIC_SPAN, _MAX_WINDOWS = timedelta(days=28), 1_000


def loss_value_of(tx: Transaction, name: str, settings: ModelSettings, now: datetime) -> float | None:
    """None if the model has no price or, with a `point_value`, no evidence yet of its traffic."""
    if settings.point_value is None:
        return settings.loss_value
    count = min(max(_TRAFFIC_SPAN // settings.window, 1), _MAX_WINDOWS)
    last = last_due_window(now, settings.window, settings.label_delay)
    if not (windows := tx.evidence.windows(name, last=last, limit=count)):
        return None
    windows = [window for window in windows if window.index > windows[-1].index - count]
    days = (windows[-1].index - windows[0].index + 1) * settings.window / timedelta(days=1)
    return settings.point_value / POINT / (fsum(window.rows for window in windows) / days)
