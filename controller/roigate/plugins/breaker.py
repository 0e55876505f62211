"""Keeps a plugin that hangs from being waited for again and again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from roigate.plugins.process import ProcessLost

ROUND = timedelta(seconds=50)
"""Calls this close together count as one tick."""
NEW_SUSPECTS_PER_ROUND = 2


@dataclass
class Breaker:
    """Bounds what one plugin can waste in a tick: two hangs on new models, and one on a known one.

    Models that it has hung on take turns at that one try, so they never crowd out the healthy ones.
    """

    started: datetime | None = None
    suspects: set[str] = field(default_factory=set)
    had_turn: set[str] = field(default_factory=set)
    new_suspects: int = 0
    turn_used: bool = False
    cause: str = ""

    @contextmanager
    def asking(self, model: str, now: datetime) -> Iterator[None]:
        """Around the calls to the plugin's process. Raises ProcessLost if they must not be made."""
        if not self._allows(model, now):
            raise ProcessLost(f"was not asked this time: {self.cause}")
        try:
            yield
        except ProcessLost as error:
            self._lost(model, str(error))
            raise
        self.suspects.discard(model)

    def _allows(self, model: str, now: datetime) -> bool:
        if self.started is None or abs(now - self.started) >= ROUND:
            if not self.turn_used or self.had_turn >= self.suspects:
                self.had_turn.clear()
            self.started, self.new_suspects, self.turn_used = now, 0, False
        if model in self.suspects:
            return not self.turn_used and model not in self.had_turn
        return self.new_suspects < NEW_SUSPECTS_PER_ROUND

    def _lost(self, model: str, cause: str) -> None:
        self.cause = f"on model {model} it {cause}"
        if model in self.suspects:
            self.turn_used = True
            self.had_turn.add(model)
        else:
            self.new_suspects += 1
            self.suspects.add(model)
