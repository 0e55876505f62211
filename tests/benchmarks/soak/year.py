"""Takes a fleet through the year, one tick at a time, and notes what the checks need."""

import signal
import sqlite3
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta

from roigate.operations.alerts.notices import headline
from tests.benchmarks.soak.outside import OUTAGE, Cloud, Inbox, Logs
from tests.benchmarks.soak.plan import CLOCK_JUMPS, DAY, START
from tests.benchmarks.soak.process import Process
from tests.operations.alerts.hook import Hook

ROOM_BYTES = 40_000
"""What is left on a full disk, so that a write fails part of the way through."""


@dataclass(frozen=True)
class Sample:
    day: float
    memory_mb: float
    peak_mb: float
    handles: int
    ledger_mb: float
    rows: dict[str, int]


class Year:
    def __init__(self, plan, folder):
        self.plan, self.folder, self._fleet = plan, folder, plan.fleet
        self.cloud, self._hook = Cloud(self._fleet), Hook()
        self.logs, self.inbox = Logs(self._fleet, self.cloud), Inbox(self._hook)
        self.samples, self.silent, self.unnoticed = [], [], []
        self.overdue_checks = self.failed_ticks = self.kills_in_tick = 0
        self._now, self._skew, self._troubles = START, timedelta(0), {}
        self._config = plan.config(self._hook.url)
        (folder / "roigate.toml").write_text(self._config)

    def live(self, on_sample=lambda sample: None):
        self._start()
        try:
            with closing(self._hook):
                for step in range(self.plan.steps):
                    self._step(step)
                    if (
                        step % max(self.plan.steps // self.plan.samples, 1) == 0
                        or step == self.plan.steps - 1
                    ):
                        self.samples.append(self._sample())
                        on_sample(self.samples[-1])
        finally:
            self._daemon.stop()
        return self

    def query(self, sql):
        with closing(sqlite3.connect(self.folder / "roigate.db", timeout=60)) as database:
            return database.execute(sql).fetchall()

    def _start(self):
        self._daemon = Process(self.plan.program, self.folder, self._world())

    def _world(self):
        return {
            "true_time": self._now,
            "clock": self._now + self._skew,
            "feed_is_down": "feed outage" in self._troubles,
            "step_seconds": self.plan.step.total_seconds(),
            "lock_wait_seconds": self.plan.lock_wait_seconds,
        }

    def _step(self, step):
        self._now, troubles = START + step * self.plan.step, self.plan.troubles(step)
        self._troubles, restarts = troubles, "restart" in troubles
        self._skew = CLOCK_JUMPS.get(
            troubles.get("clock ahead") or troubles.get("clock behind"), timedelta(0)
        )
        self.logs.write(self._now, label_outage="label outage" in troubles)
        if restarts and "restart" in self.plan.troubles(step + 1):
            return  # The daemon is down, and it is for the team's monitoring of /healthz to say so.
        if restarts:
            self._daemon.stop()
            self._start()
        if {"good reload", "bad reload"} & troubles.keys():
            self._reload(bad="bad reload" in troubles)
        with ExitStack() as stack:
            for name, trouble in (("lock", self._locked), ("full disk", self._full_disk)):
                if name in troubles:
                    stack.enter_context(trouble())
            self.logs.send(self._daemon.post)
            if "kill" in troubles:
                self._kill()
            self._tick()
            self._look()

    def _tick(self):
        """Again while a real worker runs, since it takes no simulated time."""
        while True:
            for event in self._daemon.tick(self._world()):
                self.cloud.hear(event, self._now)
            if event["event"] != "ticked":
                raise RuntimeError(f"the daemon died: see {self.folder / 'daemon.log'}")
            self.failed_ticks += bool(event["error"])
            if event["error"] or all(each.scripted for each in self.cloud.training.values()):
                return
            time.sleep(0.1)

    def _kill(self):
        """SIGKILL as soon as the tick has launched a job, or else when it is over."""
        for event in self._daemon.tick(self._world()):
            if event["event"] == "running" and event["id"] not in self.cloud.workers:
                self._daemon.send_signal(signal.SIGKILL)
            self.cloud.hear(event, self._now)
        self.kills_in_tick += event["event"] != "ticked"
        self._daemon.send_signal(signal.SIGKILL)
        self._daemon.stop()
        self._start()

    def _reload(self, *, bad):
        """The bad config would lift the cap, were any of it applied. The good one closes its alert."""
        text = self._config.replace("monthly_usd = ", "monthly_usd = 9") + "loss_valeu = 3\n"
        (self.folder / "roigate.toml").write_text(text if bad else self._config)
        self._daemon.send_signal(signal.SIGHUP)
        deadline = time.monotonic() + 30
        while bad != bool(self.query("SELECT 1 FROM incidents WHERE kind = 'config' AND closed_at IS NULL")):
            if time.monotonic() > deadline:
                raise RuntimeError("SIGHUP was not obeyed")
            time.sleep(0.02)

    @contextmanager
    def _locked(self):
        with closing(sqlite3.connect(self.folder / "roigate.db", timeout=60)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield from self._outage("lock")

    @contextmanager
    def _full_disk(self):
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        self._daemon.limit_files(ROOM_BYTES)
        yield from self._outage("full disk")
        self._daemon.limit_files(None)

    def _outage(self, name):
        while self._daemon.ask("GET", "/healthz")[0] == 200:
            time.sleep(0.02)
        failed = self.failed_ticks
        yield
        if self.failed_ticks > failed and not self.inbox.standing[OUTAGE]:
            self.unnoticed.append(f"{name} on {self._now:%F}")

    def _look(self):
        """Each model past max_age must be in training, or named by an alert that the team has received."""
        self.inbox.read()
        told = self.inbox.standing
        # A clock that is behind cannot be expected to know, and a job is dated when the clock is right again.
        known_time = self._now + min(self._skew, timedelta(0)) - self.plan.step
        for model in self._fleet:
            if known_time - max(self.cloud.trained[model.name].values()) > model.max_age:
                self.overdue_checks += 1
                alerted = told[OUTAGE] or model.name in told[headline("overdue")] | told[headline("clock")]
                if not (alerted or model.name in self.cloud.training):
                    self.silent.append(f"{model.name} on {self._now:%F %R}")

    def _sample(self):
        """People look at the dashboard and Prometheus scrapes, and what those keep counts too."""
        for page in (
            "/metrics",
            "/",
            f"/model?name={self._fleet[len(self.samples) % self.plan.models].name}",
        ):
            if (status := self._daemon.ask("GET", page)[0]) != 200:
                raise RuntimeError(f"{page}: HTTP {status}")
        tables = [name for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")]
        (counts,) = self.query("SELECT " + ", ".join(f"(SELECT count(*) FROM {name})" for name in tables))
        ((size,),) = self.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        day, rows = (self._now - START) / DAY, dict(zip(tables, counts, strict=True))
        return Sample(day, *self._daemon.memory_mb(), self._daemon.handles(), size / 1e6, rows)
