"""Runs policy plugins where they cannot hang or crash the daemon. It contains accidents, not attacks."""

import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from roigate.domain.errors import InputError, PolicyError
from roigate.plugins.breaker import Breaker
from roigate.plugins.policies import fingerprint, load_policy, read_spec, vetted_policy
from roigate.plugins.process import PluginProcess, ProcessLost
from roigate_policies import Proposal, Snapshot, State
from roigate_policies.registry import BUILT_INS
from roigate_policies.rehearsal import Propose


@dataclass
class _Plugin:
    code: str
    process: PluginProcess
    breaker: Breaker = field(default_factory=Breaker)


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
        self._new_process = partial(PluginProcess, timeout_seconds, load_timeout_seconds, show_output)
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
                self._plugin(spec, name).process.load(spec, partial(vetted_policy, spec, self._base))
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
                with plugin.breaker.asking(snapshot.model, snapshot.now):
                    plugin.process.load(spec, partial(vetted_policy, spec, self._base))
                    proposal: Proposal = plugin.process.call(spec, (snapshot, dict(state)), "deciding")
            except InputError as error:
                raise PolicyError(str(error)) from error
            except ProcessLost as error:
                raise PolicyError(f"policy {spec!r} {error}") from error
            return proposal

    def _plugin(self, spec: str, name: str) -> _Plugin:
        """An edited file starts afresh, so that the code which runs is the code on record."""
        code = fingerprint(spec, self._base)
        if name in self._plugins and self._plugins[name].code != code:
            self._plugins.pop(name).process.stop()
        if name not in self._plugins:
            self._plugins[name] = _Plugin(code, self._new_process())
        return self._plugins[name]
