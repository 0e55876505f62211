"""Each model's standing: when it is next due, what operators have asked, and its policy's state."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, bindparam, insert, select, update

from roigate.domain.decisions import Guard
from roigate.domain.state import ModelState, Pause
from roigate.ledger.repositories.metadata import Metadata
from roigate.ledger.schema.control import models

_STATES = select(*(models.c[field.name] for field in fields(ModelState)))
_ONE = _STATES.where(models.c.name == bindparam("model"))
_SET = update(models).where(models.c.name == bindparam("model"))
_TOUCH = _SET.values(revision=models.c.revision + 1)
_NOW = bindparam("now", type_=models.c.due_at.type)
_DUE = select(
    models.c.name,
    models.c.config_hash,
    # A decision dated in the future means that the clock has been set back, so `due_at` is void.
    (models.c.revision != models.c.decided_revision)
    | (models.c.due_at <= _NOW)
    | (models.c.decided_at > _NOW),
).order_by(models.c.name)
_JSON = ("policy_state", "to_score")
_FLEET_PAUSE = "fleet_pause"
RENAMED = "it was renamed to "
"""Begins the reason for the pause of an old name. That stays paused until it is resumed by name."""


class Models:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def missing(self, names: Iterable[str]) -> list[str]:
        return sorted(set(names) - set(self._connection.scalars(select(models.c.name))))

    def add(self, names: Iterable[str], now: datetime) -> None:
        """They join a pause of the fleet."""
        pause = msgspec.json.decode(Metadata(self._connection).get(_FLEET_PAUSE) or "null", type=Pause | None)
        if rows := [{"name": name, "created_at": now, **_paused(pause)} for name in self.missing(names)]:
            self._connection.execute(insert(models), rows)

    def pause_fleet(self, pause: Pause | None, *, keep_longer: bool = False) -> None:
        """Pause every model, and those that are added later. None resumes them."""
        Metadata(self._connection).set(_FLEET_PAUSE, msgspec.json.encode(pause).decode())
        chosen = update(models).where(~models.c.pause_reason.startswith(RENAMED))
        if pause and keep_longer:
            chosen = chosen.where(models.c.paused_until.is_(None) | (models.c.paused_until < pause.until))
        self._connection.execute(chosen.values(revision=models.c.revision + 1, **_paused(pause)))

    def get(self, name: str) -> ModelState:
        return _state(self._connection.execute(_ONE, {"model": name}).one())

    def all(self) -> dict[str, ModelState]:
        return {row.name: _state(row) for row in self._connection.execute(_STATES)}

    def due(self, config_hashes: Mapping[str, str], now: datetime) -> list[str]:
        """Those of the given models whose last decision may no longer stand."""
        return [
            name
            for name, config_hash, stirred in self._connection.execute(_DUE, {"now": now}).all()
            if name in config_hashes and (stirred or config_hash != config_hashes[name])
        ]

    def awaiting_promotion(self) -> list[ModelState]:
        return [_state(row) for row in self._connection.execute(_STATES.where(models.c.wanted.is_not(None)))]

    def decided_since(self, time: datetime) -> list[str]:
        query = select(models.c.name).where(models.c.decided_at >= time).order_by(models.c.name)
        return list(self._connection.scalars(query))

    def held_by(self, guard: Guard) -> list[str]:
        return list(self._connection.scalars(select(models.c.name).where(models.c.guard == guard)))

    def wake(self, guards: Collection[Guard], name: str | None = None) -> None:
        """Have the next tick decide again on the models that these guards hold, or on that one of them."""
        asleep = models.c.revision == models.c.decided_revision
        held = update(models).where(models.c.guard.in_(guards), asleep).values(revision=models.c.revision + 1)
        self._connection.execute(held if name is None else held.where(models.c.name == name))

    def set(self, name: str, **changes: Any) -> None:
        self._connection.execute(_SET, _parameters(name, changes))

    def touch(self, name: str, **changes: Any) -> None:
        """As `set`, and have the next tick decide again."""
        self._connection.execute(_TOUCH, _parameters(name, changes))


def _paused(pause: Pause | None) -> dict[str, Any]:
    return {"paused_until": pause and pause.until, "pause_reason": pause.reason if pause else ""}


def _parameters(name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    encoded = {key: msgspec.json.encode(changes[key]).decode() for key in _JSON if key in changes}
    return {"model": name, **changes, **encoded}


def _state(row: Row[Any]) -> ModelState:
    values = row._asdict()
    values["policy_state"] = msgspec.json.decode(row.policy_state)
    values["to_score"] = tuple(msgspec.json.decode(row.to_score))
    return ModelState(**values)
