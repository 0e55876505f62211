"""Runs plugins where they cannot hang or crash the daemon. It contains accidents, not attacks."""

import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Self

from roigate.domain.errors import InputError, PolicyError
from roigate.plugins.policies import fingerprint, load_policy, read_spec
from roigate.plugins.process import PluginProcess, ProcessLost
from roigate_policies import Proposal, Snapshot, State
from roigate_policies.registry import BUILT_INS
from roigate_policies.rehearsal import Propose

ROUND = timedelta(seconds=50)
"""Decisions this close together count as one tick."""
NEW_SUSPECTS_PER_ROUND = 2


@dataclass
class _Breaker:
    """Bounds what one plugin can waste in a tick: two hangs on new models, and one on a known one.

    Models that it has hung on take turns at that one try, so they never crowd out the healthy ones.
    """

    started: datetime | None = None
    suspects: set[str] = field(default_factory=set)
    had_turn: set[str] = field(default_factory=set)
    new_suspects: int = 0
    turn_used: bool = False
    cause: str = ""

    def allows(self, model: str, now: datetime) -> bool:
        if self.started is None or abs(now - self.started) >= ROUND:
            if not self.turn_used or self.had_turn >= self.suspects:
                self.had_turn.clear()
            self.started, self.new_suspects, self.turn_used = now, 0, False
        if model in self.suspects:
            return not self.turn_used and model not in self.had_turn
        return self.new_suspects < NEW_SUSPECTS_PER_ROUND

    def lost(self, model: str, cause: str) -> None:
        self.cause = f"on model {model} it {cause}"
        if model in self.suspects:
            self.turn_used = True
            self.had_turn.add(model)
        else:
            self.new_suspects += 1
            self.suspects.add(model)


@dataclass
class _Plugin:
    code: str
    process: PluginProcess
    breaker: _Breaker = field(default_factory=_Breaker)


class Sandbox:
    """Built-ins run in this process. Each plugin gets a child process, which all its models share."""

    def __init__(
        self,
        base: Path,
        *,
        timeout_seconds: float = 5.0,
        load_timeout_seconds: float = 20.0,
        show_output: bool = False,
    ) -> None:
        """What a plugin prints is dropped, or with `show_output` sent to standard error."""
        self._base = base.resolve()
        self._new_process = partial(
            PluginProcess, self._base, timeout_seconds, load_timeout_seconds, show_output
        )
        self._plugins: dict[str, _Plugin] = {}
        self._lock = threading.Lock()

    def policy(self, spec: str) -> Propose:
        """Its `propose`. A plugin loads on first use, and whatever goes wrong in it is a PolicyError."""
        name = read_spec(spec).name
        if name in BUILT_INS:
            return load_policy(spec, self._base).propose
        return partial(self._propose, spec, name)

    def check(self, spec: str) -> None:
        """Load the policy now, and raise InputError if that fails."""
        name = read_spec(spec).name
        if name in BUILT_INS:
            load_policy(spec, self._base)
            return
        with self._lock:
            try:
                self._plugin(spec, name).process.load(spec)
            except ProcessLost as error:
                raise InputError(f"policy {spec!r} {error}") from error

    def close(self) -> None:
        with self._lock:
            while self._plugins:
                self._plugins.popitem()[1].process.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _propose(self, spec: str, name: str, snapshot: Snapshot, state: State) -> Proposal:
        with self._lock:
            try:
                plugin = self._plugin(spec, name)
                if not plugin.breaker.allows(snapshot.model, snapshot.now):
                    raise PolicyError(f"policy {spec!r} was not asked this time: {plugin.breaker.cause}")
                proposal = plugin.process.propose(spec, snapshot, state)
            except InputError as error:
                raise PolicyError(str(error)) from error
            except ProcessLost as error:
                plugin.breaker.lost(snapshot.model, str(error))
                raise PolicyError(f"policy {spec!r} {error}") from error
            plugin.breaker.suspects.discard(snapshot.model)
            return proposal

    def _plugin(self, spec: str, name: str) -> _Plugin:
        """An edited file starts afresh, so that the code which runs is the code on record."""
        code = fingerprint(spec, self._base)
        if name in self._plugins and self._plugins[name].code != code:
            self._plugins.pop(name).process.stop()
        if name not in self._plugins:
            self._plugins[name] = _Plugin(code, self._new_process())
        return self._plugins[name]
