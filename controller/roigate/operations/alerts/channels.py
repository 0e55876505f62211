"""The channels that the config names, each behind a deadline."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from roigate.config.monitoring import AlertSettings
from roigate.domain.errors import TemporaryError
from roigate.operations.alerts.notices import Notice


@dataclass(frozen=True, slots=True)
class Channel:
    name: str
    _send: Callable[[Notice, float], None]
    timeout_seconds: float

    def send(self, notice: Notice) -> None:
        """In a thread, as a socket's timeout bounds neither a name look-up nor a trickling reply."""
        sent: Future[None] = Future()

        def attempt() -> None:
            try:
                self._send(notice, self.timeout_seconds)
                sent.set_result(None)
            except Exception as error:
                sent.set_exception(error)

        threading.Thread(target=attempt, name=f"send-{self.name}", daemon=True).start()
        try:
            sent.result(self.timeout_seconds)
        except TimeoutError:
            raise TemporaryError(f"it did not answer within {self.timeout_seconds:g}s") from None


def channels(settings: AlertSettings) -> dict[str, Channel]:
    found, seconds = [], settings.timeout.total_seconds()
    if settings.webhook is not None:
        from roigate.operations.alerts.webhook import post

        found.append(Channel("webhook", partial(post, settings.webhook), seconds))
    if settings.sns_topic is not None:
        from roigate.operations.aws import publish_notice

        found.append(Channel("sns", partial(publish_notice, settings.sns_topic), seconds))
    return {channel.name: channel for channel in found}
