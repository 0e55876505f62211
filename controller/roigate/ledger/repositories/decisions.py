"""Decisions with their inputs. They are added and, past retention, dropped, but never changed.

One decision's windows are nearly all the next one's too. So each window, as it was shown, is stored once
under a digest of its content, and a decision lists digests. A restated window gets a new one.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from hashlib import blake2b
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, insert, select

from roigate.domain.decisions import DecisionEntry, DecisionInputs
from roigate.ledger.schema.control import decisions, shown_windows
from roigate_policies import Window

_DIGEST_BYTES = 8
_ENTRY = msgspec.json.Decoder(DecisionEntry)
_INPUTS = msgspec.json.Decoder(DecisionInputs)
_WINDOW = msgspec.json.Decoder(Window)

_OF_MODEL = select(decisions.c.id, decisions.c.body).where(decisions.c.model == bindparam("model"))
_LATEST = _OF_MODEL.order_by(decisions.c.id.desc()).limit(bindparam("limit"))
_LAST_DIGESTS = _LATEST.with_only_columns(decisions.c.window_digests)
_SHOWN = select(shown_windows.c.digest, shown_windows.c.body).where(
    shown_windows.c.model == bindparam("model")
)
_SHOWN_AMONG = _SHOWN.where(shown_windows.c.digest.in_(bindparam("digests", expanding=True)))
_PACKED = (decisions.c.model, decisions.c.window_digests, decisions.c.inputs)


class Decisions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, entry: DecisionEntry, inputs: DecisionInputs) -> None:
        windows = inputs.situation.snapshot.windows
        row = {
            "model": entry.model,
            "time": entry.time,
            "body": msgspec.json.encode(entry).decode(),
            "first_window": windows[0].index if windows else None,
            "window_digests": self._store_windows(entry.model, windows),
            "inputs": zlib.compress(msgspec.json.encode(_with_windows(inputs, ())), level=1),
        }
        self._connection.execute(insert(decisions), row)

    def latest(self, model: str, limit: int) -> list[DecisionEntry]:
        """Newest first."""
        return [_entry(row) for row in self._connection.execute(_LATEST, {"model": model, "limit": limit})]

    def inputs(self, decision_id: int) -> DecisionInputs:
        row = self._connection.execute(select(*_PACKED).where(decisions.c.id == decision_id)).one()
        among = {"model": row.model, "digests": _split(row.window_digests)}
        return _unpack(row, self._windows(_SHOWN_AMONG, among))

    def with_inputs(self, model: str) -> Iterator[tuple[DecisionEntry, DecisionInputs]]:
        """Every kept decision of a model, oldest first, a few in memory at a time."""
        shown = self._windows(_SHOWN, {"model": model})
        query = _OF_MODEL.add_columns(*_PACKED).order_by(decisions.c.id).execution_options(yield_per=200)
        for row in self._connection.execute(query, {"model": model}):
            yield _entry(row), _unpack(row, shown)

    def drop_before(self, model: str, time: datetime) -> None:
        """The model's last decision stays, however old."""
        own = decisions.c.model == model
        last = self._connection.scalar(select(func.max(decisions.c.id)).where(own))
        old = delete(decisions).where(own, decisions.c.time < time, decisions.c.id != last)
        if self._connection.execute(old).rowcount:
            needed = select(func.min(decisions.c.first_window)).where(own).scalar_subquery()
            self._connection.execute(
                delete(shown_windows).where(shown_windows.c.model == model, shown_windows.c.window < needed)
            )

    def _store_windows(self, model: str, windows: tuple[Window, ...]) -> bytes:
        bodies = [msgspec.json.encode(window) for window in windows]
        digests = [blake2b(body, digest_size=_DIGEST_BYTES).digest() for body in bodies]
        last = self._connection.scalar(_LAST_DIGESTS, {"model": model, "limit": 1})
        if new := set(digests).difference(_split(last or b"")):
            new -= set(self._connection.scalars(_SHOWN_AMONG, {"model": model, "digests": list(new)}))
        if new:
            rows = [
                {"model": model, "digest": digest, "window": window.index, "body": body.decode()}
                for window, body, digest in zip(windows, bodies, digests, strict=True)
                if digest in new
            ]
            self._connection.execute(insert(shown_windows), rows)
        return b"".join(digests)

    def _windows(self, query: Any, parameters: dict[str, Any]) -> dict[bytes, Window]:
        return {digest: _WINDOW.decode(body) for digest, body in self._connection.execute(query, parameters)}


def _entry(row: Any) -> DecisionEntry:
    return replace(_ENTRY.decode(row.body), id=row.id)


def _split(digests: bytes) -> list[bytes]:
    return [digests[start : start + _DIGEST_BYTES] for start in range(0, len(digests), _DIGEST_BYTES)]


def _unpack(row: Any, shown: dict[bytes, Window]) -> DecisionInputs:
    windows = tuple(shown[digest] for digest in _split(row.window_digests))
    return _with_windows(_INPUTS.decode(zlib.decompress(row.inputs)), windows)


def _with_windows(inputs: DecisionInputs, windows: tuple[Window, ...]) -> DecisionInputs:
    context = inputs.situation
    return replace(inputs, situation=replace(context, snapshot=replace(context.snapshot, windows=windows)))
