"""The one alert that cannot go through the ledger: that nothing is decided, perhaps for want of a ledger."""

import hashlib
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from roigate.config.load import salvage_config
from roigate.config.schema import Config
from roigate.domain.errors import TemporaryError
from roigate.operations.alerts.channels import Channel, channels
from roigate.operations.alerts.notices import Notice, plain

_NUMBERED = re.compile(r"\w*\d\w*")
"""Times, ports and ids, which differ between two messages about one cause."""


class OutageAlarm:
    """Tells each channel once when an outage begins, and once when it ends.

    What each was told is kept in `work_dir`, so that cron and a daemon that keeps restarting do not repeat
    it. A new process does tell of a new cause.
    """

    def __init__(self, config: Config, decider: str = "roigate") -> None:
        self._name = plain(decider)
        self._file = config.work_folder / "outages" / _digest(f"{config.path.name} {decider}")
        self._told: dict[str, list[str]] = {}
        """By channel, digests of the causes."""
        with suppress(OSError, ValueError):
            self._told = msgspec.json.decode(self._file.read_bytes(), type=dict[str, list[str]])
        self._cause: str | None = None
        self._sending: threading.Thread | None = None

    def report(self, config: Config, trouble: str | None) -> None:
        """Returns at once. A channel that fails is tried again on the next call."""
        self._cause = trouble and (self._cause or _digest(_NUMBERED.sub("", trouble)))
        if (trouble is None and not self._told) or (self._sending and self._sending.is_alive()):
            return
        owed = [
            channel
            for name, channel in channels(config.alerts).items()
            if (self._cause not in self._told.get(name, ()) if trouble else name in self._told)
        ]
        if owed:
            self._sending = threading.Thread(
                target=self._send, args=(owed, trouble, self._cause), daemon=True
            )
            self._sending.start()

    def report_and_wait(self, config: Config, trouble: str | None) -> None:
        self.report(config, trouble)
        if self._sending:
            self._sending.join()

    def _send(self, owed: list[Channel], trouble: str | None, cause: str | None) -> None:
        notice = Notice(
            title=f"[roigate] Recovered: {self._name} is deciding again", lines=["The fault has passed."]
        )
        if trouble is not None:
            notice = Notice(title=f"[roigate] Alert: {self._name} cannot decide", lines=[plain(trouble)])
        for channel in owed:
            with suppress(TemporaryError):
                channel.send(notice)
                if cause is None:
                    del self._told[channel.name]
                else:
                    self._told.setdefault(channel.name, []).append(cause)
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_bytes(msgspec.json.encode(self._told))


@contextmanager
def alerting_failure(config_path: Path | None, consequence: str, decider: str = "roigate") -> Iterator[None]:
    """For a command that nobody watches. Whatever ends it is alerted, a config with faults too."""
    try:
        yield
    except Exception as error:
        config = salvage_config(config_path)
        OutageAlarm(config, decider).report_and_wait(config, f"{consequence}: {error}")
        raise


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
