"""What serving code calls. Each call only queues a record: a thread does the rest."""

import os
import weakref
from collections.abc import Mapping
from datetime import datetime
from time import time as clock
from typing import Any, Self

from roigate.client.encoding import PLAIN, plain, plain_prediction
from roigate.client.sender import Counts, Pace, Sender
from roigate.client.transport import Address


class Client:
    """Safe to share between threads, and to make before a server forks its workers.

    Only the constructor raises. A record that cannot be sent is counted in `counts`, and logged.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        max_queued: int = 100_000,
        batch_size: int = 1_000,
        interval_seconds: float = 1.0,
        exit_seconds: float = 5.0,
    ) -> None:
        self._address = Address.of(url, token or os.environ.get("ROIGATE_TOKEN", ""))
        self._pace = Pace(max_queued, batch_size, interval_seconds, exit_seconds)
        self._senders: dict[int, Sender] = {}

    def prediction(
        self,
        model: str,
        *,
        id: object,
        prediction: object,
        version: object = None,
        time: datetime | str | float | None = None,
        shadow: bool = False,
        weight: float = 1.0,
        features: Mapping[str, Any] | None = None,
        label_id: object = None,
    ) -> None:
        """What a version answered for an id. Unless given, `time` is now and `version` the one serving."""
        record = {"id": id, "version": version, "prediction": prediction, "shadow": shadow, "weight": weight}
        record["time"], record["label_id"] = clock() if time is None else time, label_id
        self._add(model, "predictions", record, features)

    def label(
        self, model: str, *, id: object, label: object, time: datetime | str | float | None = None
    ) -> None:
        """The truth for an id. The greatest `time` wins, and without one the last sent."""
        self._add(model, "labels", {"id": id, "label": label, "time": time})

    def loss(
        self,
        model: str,
        *,
        time: datetime | str | float,
        version: object,
        rows: float,
        loss: float,
        shadow: bool = False,
    ) -> None:
        """A version's loss, already summed over `rows` rows."""
        record = {"time": time, "version": version, "rows": rows, "loss": loss, "shadow": shadow}
        self._add(model, "losses", record)

    def version(
        self,
        model: str,
        *,
        version: object,
        serving_from: datetime | str | float,
        cost_usd: float | None = None,
        artifact: str | os.PathLike[str] | None = None,
        recipe: str | None = None,
    ) -> None:
        """A version began to serve."""
        record = {"version": version, "serving_from": serving_from, "cost_usd": cost_usd}
        self._add(model, "versions", record | {"artifact": artifact, "recipe": recipe})

    @property
    def counts(self) -> Counts:
        """What has become of this process's records."""
        return self._sender().counts()

    def flush(self, timeout_seconds: float = 10.0) -> bool:
        """Wait until every record given so far is stored or dropped. False if time ran out first."""
        return self._sender().flush(timeout_seconds)

    def close(self) -> None:
        """Flush for at most `exit_seconds`, and stop. A process that exits flushes by itself."""
        self._sender().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add(
        self, model: str, kind: str, record: dict[str, Any], features: Mapping[str, Any] | None = None
    ) -> None:
        sender = self._sender()
        try:
            # Copied now, because the caller may reuse an array or a dict before the record is sent.
            for field, value in record.items():
                if type(value) not in PLAIN:
                    record[field] = plain_prediction(value) if field == "prediction" else plain(value)
            if features is not None:
                record["features"] = dict(features)
            sender.add(str(model), kind, record)
        except Exception as error:
            sender.refuse(f"a record of {kind} cannot be read: {error}")

    def _sender(self) -> Sender:
        """One for each process: a fork copies the queue, which is the parent's to send, but no thread.

        The process id is asked each time, since servers that fork in C run no Python hooks.
        """
        sender = self._senders.get(process := os.getpid())
        if sender is None:
            sender = self._senders.setdefault(process, Sender(self._address, self._pace))
            weakref.finalize(self, sender.retire).atexit = False
        return sender
