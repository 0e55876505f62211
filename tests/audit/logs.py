"""Putting a generated history into a real ledger, as the records that a user would send."""

from roigate.domain.calendar import window_start
from roigate.domain.records import LossRecord, VersionRecord
from tests.audit.histories import DAY


def load(app, model, history, until):
    """The logs are moved so that they end with the last whole day before `until`."""
    shift = (until - history.now) // DAY * DAY
    versions = [VersionRecord(each.name, each.trained_at + shift, each.cost_usd) for each in history.versions]
    losses = [
        LossRecord(window_start(window.index, DAY) + shift, name, window.rows, loss, name != window.served)
        for window in history.windows
        for name, loss in window.losses.items()
    ]
    app.ingestor.put(model, "versions", versions, until)
    app.ingestor.put(model, "losses", losses, until)
