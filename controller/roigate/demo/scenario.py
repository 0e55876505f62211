"""The demo's team: its config, its traffic, and the serving code that sends roigate its records."""

import json
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from roigate.client import Client
from roigate.config.schema import Config
from roigate.daemon.loop import Loop
from roigate.daemon.server import Daemon
from roigate.demo import model
from roigate.demo.clock import PATIENCE_SECONDS, FastClock, wait_until_quiet
from roigate.domain.actions import Operator
from roigate.domain.errors import RoigateError
from roigate.operations.requests import request_retrain
from roigate.simulation.generators import Phase, generate
from roigate.wiring.app import App, utc_now

MODEL = "demand"
ROWS_PER_DAY = 100
DAY = timedelta(days=1)
RECIPES = {"long": 12, "short": 3}
"""The days of history that each trains on. The first is the team's habit."""
PAST_DAYS = max(RECIPES.values())
PHASES = (
    ("calm", Phase("none", (PAST_DAYS + 20) * ROWS_PER_DAY)),
    ("drifting", Phase("incremental", 25 * ROWS_PER_DAY, size=3.0)),
    ("calm again", Phase("none", 25 * ROWS_PER_DAY)),
)


@dataclass(frozen=True, slots=True)
class Day:
    start: datetime
    phase: str
    rows: dict[str, dict[str, Any]]


class Demo:
    def __init__(self, folder: Path, seed: int) -> None:
        self._folder = folder
        self.days = _days(seed)
        self._clock = FastClock(self.days[PAST_DAYS].start)
        token = secrets.token_hex(8)
        self.loop = Loop(App(_config(folder, token), self._clock()), self._clock)
        notice = (
            "This is a demo: the data is generated, the clock is fast, and no money is spent. "
            f"To try the buttons, sign in under Operate with the token `{token}`."
        )
        self.daemon = Daemon(self.loop, notice)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the daemon, and have it make the first version from the days before."""
        (self._folder / "data").mkdir()
        for day in self.days[:PAST_DAYS]:
            self._store(day)
        request_retrain(self.loop.app, MODEL, self._clock(), "long", Operator("the demo", "its script"))
        with self.daemon:
            wait_until_quiet(self.loop)
            yield

    def play(self) -> Iterator[Day]:
        """Serve each day, let the daemon act on it overnight, and yield it."""
        for day in self.days[PAST_DAYS:]:
            self._store(day)
            self._serve(day)
            # The daemon sums new rows within seconds, which on this clock would be days.
            self.loop.app.ingestor.recompute(MODEL, self._clock())
            self._clock.jump_to(day.start + DAY)
            wait_until_quiet(self.loop)
            yield day

    def _store(self, day: Day) -> None:
        (self._folder / "data" / f"{day.start:%Y-%m-%d}.json").write_text(json.dumps(day.rows))

    def _serve(self, day: Day) -> None:
        serving = json.loads((self._folder / "serving.json").read_text())
        weights = json.loads(Path(serving["artifact"], "weights.json").read_text())
        with Client(self.daemon.url, exit_seconds=PATIENCE_SECONDS) as client:
            for position, (id, row) in enumerate(day.rows.items()):
                time = day.start + DAY * (position + 1) / (ROWS_PER_DAY + 1)
                answer = model.predict(weights, row["x"])
                client.prediction(MODEL, id=id, time=time, version=serving["version"], prediction=answer)
                client.label(MODEL, id=id, label=row["y"])
        if client.counts.sent < 2 * len(day.rows):
            raise RoigateError(f"the daemon did not take the demo's records: {client.counts.last_error}")


def describe_recipes() -> str:
    return " and ".join(f"{name} (the last {days} days)" for name, days in RECIPES.items())


def _days(seed: int) -> list[Day]:
    stream = generate([phase for _, phase in PHASES], noise=0.3, seed=seed)
    count = len(stream.y) // ROWS_PER_DAY
    first = utc_now().replace(hour=0, minute=0, second=0, microsecond=0) - count * DAY
    # A Monday, so that the weekly schedule falls on the same days of the stream in every run.
    first -= first.weekday() * DAY
    days = []
    for number in range(count):
        span = range(number * ROWS_PER_DAY, (number + 1) * ROWS_PER_DAY)
        rows = {f"order-{row}": {"x": stream.x[row].tolist(), "y": float(stream.y[row])} for row in span}
        days.append(Day(first + number * DAY, PHASES[stream.phase[span[0]]][0], rows))
    return days


def _config(folder: Path, operator_token: str) -> Config:
    """Built here, not read, so that no ROIGATE_* variable can point the demo at a real ledger."""

    def command(*words: object) -> list[str]:
        return [sys.executable, "-P", model.__file__, *map(str, words)]

    settings = {
        "loss": "absolute",
        "loss_value": 1.0,
        "schedule": "0 0 * * 1",
        "max_age": "60d",
        "train": {
            "command": command("train", RECIPES["long"]),
            "memory_gib": 1,
            "timeout": "5m",
            "labels": 300,
            "label_usd": 0.1,
        },
        # One price for both, so that only what they return can tell them apart.
        "recipes": {name: {"command": command("train", days)} for name, days in RECIPES.items()},
        "score": {"command": command("score"), "memory_gib": 1, "timeout": "1m"},
        "promote": {"command": command("promote")},
    }
    table = {"dry_run": False, "listen": "127.0.0.1:0", "tick": "40ms", "budget": {"monthly_usd": 1_000}}
    config = Config.model_validate({**table, "operator_token": operator_token, "models": {MODEL: settings}})
    config._path = folder / "roigate.toml"
    return config
