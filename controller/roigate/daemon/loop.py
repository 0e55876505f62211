"""The control loop as a process runs it: only while it leads, with its tasks, its log and its health."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from roigate.config.load import load_config
from roigate.control.incidents import FLEET
from roigate.control.tick import TickReport, tick
from roigate.daemon.tasks.runner import AFTER, BEFORE, BackgroundTask, run_task
from roigate.daemon.work_folder import follow_move
from roigate.domain.errors import InputError, LedgerError, RoigateError
from roigate.ledger.admin.clock_skew import keep_time
from roigate.ledger.admin.leader_lock import Leadership
from roigate.operations.alerts.outage import OutageAlarm
from roigate.operations.heartbeat import Heartbeat
from roigate.operations.logs import log
from roigate.wiring.app import App, utc_now

HEALTH_GRACE_SECONDS = 5.0
UNWATCHED = "No model is being watched"


@dataclass(frozen=True, slots=True, kw_only=True)
class Health:
    ok: bool
    role: Literal["starting", "leader", "standby"]
    last_good_tick: datetime | None
    tick_seconds: float | None
    error: str


class Loop:
    def __init__(self, app: App, clock: Callable[[], datetime] = utc_now) -> None:
        self.app, self.clock = app, clock
        """A reload replaces `app`, so read it afresh for each request."""
        self._leadership = Leadership(app.ledger)
        self._ticking = threading.Lock()
        self._tasks: dict[str, threading.Thread] = {}
        self._incidents: dict[int, tuple[str, str]] = {}
        self._last = Health(ok=False, role="starting", last_good_tick=None, tick_seconds=None, error="")
        self._outage = OutageAlarm(app.config)
        self._good_at: float | None = None
        self._heartbeat: Heartbeat | None = None

    def once(self) -> TickReport | None:
        """One pass with its tasks, for cron. None if another process is in charge of the ledger."""
        if not self._leadership.claim():
            return None
        keep_time(self.app.ledger, self.clock())
        for name, task in BEFORE.items():
            run_task(name, task, self.app, self.clock())
        report = self._tick(self.clock())
        self._beat(Heartbeat.of(self.app.config, self.clock(), daemon=False))
        for name, task in AFTER.items():
            run_task(name, task, self.app, self.clock())
        self._outage.report_and_wait(self.app.config, None)
        return report

    def wake(self) -> None:
        """One pass of the daemon. It never raises: a failed tick shows in the log and in `health`."""
        with self._ticking:
            started, now = time.monotonic(), self.clock()
            try:
                leads = self._leadership.claim()
                if leads:
                    keep_time(self.app.ledger, now)
                    self._start_tasks(BEFORE, now)
                    self._tick(now)
                    self._beat(Heartbeat.of(self.app.config, self.clock(), daemon=True))
            except Exception as error:
                log("tick failed", logging.ERROR, stack=not isinstance(error, RoigateError), error=str(error))
                self._last = replace(self._last, error=str(error))
                if not self.health().ok:
                    self._outage.report(self.app.config, f"{UNWATCHED}: {error}")
                return
            self._outage.report(self.app.config, None)
            role: Literal["leader", "standby"] = "leader" if leads else "standby"
            if role != self._last.role:
                log("role", role=role)
            self._good_at = time.monotonic()
            seconds = self._good_at - started
            self._last = Health(ok=True, role=role, last_good_tick=now, tick_seconds=seconds, error="")
            if leads:
                self._start_tasks(AFTER, now)

    def health(self) -> Health:
        """Well while the last good tick is no more than three intervals old."""
        limit = 3 * self.app.config.tick.total_seconds() + HEALTH_GRACE_SECONDS
        return replace(self._last, ok=self._good_at is not None and time.monotonic() - self._good_at <= limit)

    def reload(self) -> bool:
        """Read the config again. A bad one leaves the old in force, and opens an incident."""
        old, trouble = self.app, None
        try:
            new = App(load_config(old.config.path), self.clock(), old.ledger)
            for key in ("state", "listen", "token", "operator_token", "allowed_hosts", "work_dir"):
                if getattr(new.config, key) != getattr(old.config, key):
                    raise InputError(f"{key} cannot change while the daemon runs: restart it")
            new.verify()
            new.ledger  # noqa: B018 - adds the new models
            with self._ticking:
                self.app = new
            old.close(keep_ledger=True)
            log("config reloaded", models=len(new.config.models))
        except Exception as error:
            trouble = f"The config was not reloaded, and the old one is still in force: {error}"
            log("config refused", logging.ERROR, error=str(error))
        with suppress(RoigateError), old.ledger.write() as tx:
            tx.incidents.report(FLEET, {"config": trouble}, self.clock())
        return trouble is None

    def close(self, wait_seconds: float = 5.0) -> None:
        """Every task is safe to cut short, so one that is slow is not waited for."""
        deadline = time.monotonic() + wait_seconds
        with self._ticking:
            for thread in self._tasks.values():
                thread.join(max(deadline - time.monotonic(), 0))
            if self._heartbeat is not None and self._last.role == "leader" and not self._last.error:
                self._beat(replace(self._heartbeat, gap_seconds=None))
            self._leadership.release()
            self.app.close()

    def _start_tasks(self, tasks: dict[str, BackgroundTask], now: datetime) -> None:
        for name, task in tasks.items():
            if name not in self._tasks or not self._tasks[name].is_alive():
                arguments = (name, task, self.app, now)
                self._tasks[name] = threading.Thread(target=run_task, args=arguments, name=name, daemon=True)
                self._tasks[name].start()

    def _tick(self, now: datetime) -> TickReport:
        if self._heartbeat is None:
            follow_move(self.app.config, self.app.ledger)
        self.app.notice_plugin_edits()
        controller = self.app.controller
        with self.app.ledger.read() as tx:
            outdated = set(self.app.ingestor.outdated(tx))
        # These stay due until the `records` task has restated them, or until their loss is mended.
        # So do those whose tables have yet to be read.
        if held := outdated | self.app.tables.behind(now) | _report_broken_losses(self.app, now):
            hashes = {name: each for name, each in controller.config_hashes.items() if name not in held}
            controller = replace(controller, config_hashes=hashes)
        report = tick(controller, now)
        for entry in report.decisions:
            decision = entry.decision
            log(
                "decision",
                model=entry.model,
                retrain=decision.retrain,
                serve=decision.serve,
                guard=decision.guard,
                reason=decision.reason,
                job=entry.job_id,
            )
        for job in report.opened:
            log("job opened", model=job.model, job=job.id, kind=job.kind, launcher=job.quote.launcher)
        for job in report.ended:
            error = job.outcome.error if job.outcome else ""
            log(
                "job ended",
                model=job.model,
                job=job.id,
                status=job.status,
                cost_usd=job.cost_usd,
                error=error,
            )
        self._log_incidents()
        return report

    def _beat(self, heartbeat: Heartbeat) -> None:
        if not heartbeat.repeats(self._heartbeat):
            with suppress(LedgerError), self.app.ledger.write() as tx:
                heartbeat.write(tx)
                self._heartbeat = heartbeat

    def _log_incidents(self) -> None:
        with self.app.ledger.read() as tx:
            standing = tx.incidents.open()
        for each in standing:
            if self._incidents.pop(each.id, None) is None:
                log("alert", logging.WARNING, model=each.subject, kind=each.kind, message=each.message)
        for subject, kind in self._incidents.values():
            log("recovered", model=subject, kind=kind)
        self._incidents = {each.id: (each.subject, each.kind) for each in standing}


def _report_broken_losses(app: App, now: datetime) -> set[str]:
    """Returns the models whose loss cannot be loaded."""
    rules = app.evidence_rules
    rules.retry_broken()
    broken = {
        name: f"The model is held: {fault}" for name in app.config.models if (fault := rules.fault(name))
    }
    hung = {name: f"Its records wait for {hang}" for name in app.config.models if (hang := rules.hang(name))}
    troubles = hung | broken
    with app.ledger.read() as tx:
        standing = {each.subject: each.message for each in tx.incidents.open() if each.kind == "loss-error"}
    if standing != troubles:
        with app.ledger.write() as tx:
            for name in standing.keys() | troubles.keys():
                tx.incidents.report(name, {"loss-error": troubles.get(name)}, now)
    return set(broken)
