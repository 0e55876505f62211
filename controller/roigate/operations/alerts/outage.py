"""The one alert that cannot go through the ledger: that ticks fail, perhaps because the ledger does."""

import threading
from contextlib import suppress

from roigate.config.monitoring import AlertSettings
from roigate.domain.errors import TemporaryError
from roigate.operations.alerts.channels import Channel, channels
from roigate.operations.alerts.notices import Notice, plain


class OutageAlarm:
    """Tells each channel once when an outage begins, and once when it ends."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._sending: threading.Thread | None = None

    def report(self, settings: AlertSettings, error: str | None) -> None:
        """Returns at once. A channel that fails is tried again on the next call."""
        if (error is None and not self._told) or (self._sending and self._sending.is_alive()):
            return
        owed = [each for each in channels(settings).values() if (each.name in self._told) == (error is None)]
        if owed:
            self._sending = threading.Thread(target=self._send, args=(owed, error), daemon=True)
            self._sending.start()

    def _send(self, owed: list[Channel], error: str | None) -> None:
        notice = Notice(title="[roigate] Recovered: roigate is deciding again", lines=["Ticks succeed."])
        if error is not None:
            cause = plain(f"No model is being watched: {error}")
            notice = Notice(title="[roigate] Alert: roigate cannot decide", lines=[cause])
        for channel in owed:
            with suppress(TemporaryError):
                channel.send(notice)
                self._told ^= {channel.name}
