"""Operators' mistakes for the fault campaign: lost, emptied, copied and restored ledgers, and renames.

They strike between ticks, beside a gated pipeline that shares the budget. A damaged ledger is then used as
cron would use it, with every model wanting a retrain, and what it launches is judged with the rest.
"""

import random
import shutil
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from roigate.config.load import load_config
from roigate.domain.errors import DormantError
from roigate.domain.records import VersionRecord
from roigate.ledger.admin import backup, fencing
from roigate.operations import requests
from roigate.operations.gate import ask_gate
from roigate.operations.rename import rename
from roigate.wiring.app import App
from tests.launchers.fleet import Fleet
from tests.site import DAY

RUN_USD, PIPELINE_CAP_USD = 0.03, 0.1
"""What a gated run really costs. The config says a third of that."""
GATED = '[models.{}]\nmonthly_usd = 0.1\ntrain = {{ launcher = "external", extra_usd = 0.01 }}\n'
KINDS = ("lost", "emptied", "copied", "rolled back", "restored", "renamed", "paused", "gate call")


@contextmanager
def without_the_ledger_rule():
    with patch.object(fencing, "why_dormant", return_value=None), patch.object(fencing, "refuse_new"):
        yield


class Mishaps:
    def __init__(self, seed, fleet):
        # Its own draws, so that a seed's other faults are the same with and without these.
        self._random, self._fleet, self._cloud = random.Random(f"mishaps {seed}"), fleet, fleet.cloud
        self._rate, self._config = self._random.choice((0, 0.15, 0.4)), fleet.folder / "roigate.toml"
        self.names = {name: name for name in (*fleet.app.config.models, "gated")}
        """What each model is called now."""
        self.lost_jobs = []
        """Those that a restore took out of the ledger."""
        self._runs, self._broken, self._saved = 0, {}, None
        if self._rate:
            fleet.configure(self._config.read_text() + GATED.format("gated"))
            self._record_version(fleet.app, "first", self._cloud.now - 40 * DAY)
            fleet.ledger.insist_in_charge()
            self._backed_up()

    def strike(self):
        """A mishap returns False where it would prove nothing, as when nothing has been spent yet."""
        if self._random.random() < self._rate:
            kind = self._random.choice((*KINDS, "gate call", "backed up"))
            if getattr(self, "_" + kind.replace(" ", "_"))() is not False:
                self._cloud.injected[kind] += 1

    def restore_once(self):
        """When all has gone quiet, which is when a restore is most often made. Returns whether one was."""
        if not self._rate or self._cloud.injected["restored"] or not self._restored():
            return False
        self._cloud.injected["restored"] += 1
        return True

    def judge(self, verdict, cap_usd):
        broken, gated_usd = verdict.broken | self._broken, self._runs * RUN_USD
        if verdict.billed_usd + gated_usd > cap_usd + 1e-9:
            broken["budget overrun"] = verdict.billed_usd, gated_usd, cap_usd
        if gated_usd > PIPELINE_CAP_USD:
            broken["model budget overrun"] = gated_usd
        return replace(verdict, broken=broken)

    def _gate_call(self):
        requests.request_retrain(self._fleet.app, self.names["gated"], self._cloud.now)
        if self._run_pipeline(self._fleet.app):
            self._cloud.injected["gated run"] += 1

    def _lost(self):
        return self._use_instead(None)

    def _emptied(self):
        return self._use_instead(b"")

    def _rolled_back(self):
        if not self._has_spent_since_saved():
            return False
        path, current = self._closed_file(), self._closed_file().read_bytes()
        path.write_bytes(self._saved[0])
        self._use(self._fleet.folder)
        path.write_bytes(current)
        return True

    def _copied(self):
        self._closed_file()
        with tempfile.TemporaryDirectory() as scratch:
            self._use(shutil.copytree(self._fleet.folder, Path(scratch, "copy")))

    def _restored(self):
        """The old ledger is put in charge for good, and resumed with the same budget."""
        content, _, idle, names = self._saved
        if not (self._has_spent_since_saved() and idle and self._idle() and names == self.names):
            return False
        jobs = self._fleet.jobs()
        self._closed_file().write_bytes(content)
        self.lost_jobs += jobs[len(self._fleet.jobs()) :]
        backup.take_charge(self._fleet.ledger.url, self._fleet.ledger.spend_files)
        requests.resume(self._fleet.app, None)
        self._backed_up()
        for first, name in self.names.items():
            if first != "gated":
                self._fleet.request(name)
        return True

    def _renamed(self):
        """The rival controller keeps the old config, as a daemon that was not reloaded would."""
        first = self._random.choice(sorted(self.names))
        old, new, text = self.names[first], self.names[first] + "x", self._config.read_text()
        text = text.replace(f"[models.{old}]", f"[models.{new}]").replace(
            f"[models.{old}.", f"[models.{new}."
        )
        if config_first := self._random.random() < 0.5:
            self._fleet.configure(text)
        rename(
            self._fleet.app.config,
            self._fleet.app.ledger,
            old,
            new,
            self._cloud.now,
            discard_new_records=False,
        )
        if not config_first:
            self._fleet.configure(text)
        self.names[first] = new

    def _paused(self):
        """A model is added while the fleet is paused."""
        fleet, text, name = self._fleet, self._config.read_text(), f"added{self._cloud.injected['paused']}"
        requests.pause(fleet.app, None, self._cloud.now, None, "")
        fleet.configure(text + GATED.format(name))
        if ask_gate(fleet.app, name, self._cloud.now).guard != "pause":
            self._broken["spent while paused"] = name
        fleet.configure(text)
        requests.resume(fleet.app, None)

    def _use_instead(self, content):
        if not self._position().serial:
            return False
        path = self._closed_file()
        away = path.rename(path.with_name("away"))
        if content is not None:
            path.write_bytes(content)
        self._use(self._fleet.folder)
        away.replace(path)
        return True

    def _use(self, folder):
        """A gate call and a tick, each in a new process."""
        before = self._spends()
        with App(load_config(folder / "roigate.toml"), self._cloud.now) as app:
            with suppress(DormantError):
                self._want_retrains(app)
            self._run_pipeline(app)
        with suppress(DormantError):
            other = Fleet(folder, self._config.read_text(), self._cloud)
            # The usual rival would have the real ledger open.
            with other.app, patch.object(self._cloud, "rival", other.controller):
                other._job_ids = self._fleet._job_ids
                other.ledger.insist_in_charge()
                self._cloud.tick(other.controller)
        if before != self._spends():
            self._broken["spent from the wrong ledger"] = self._cloud.now

    def _spends(self):
        return self._runs, len(self._cloud.machines), len(self._cloud.executions), len(self._cloud.pods)

    def _want_retrains(self, app):
        with app.ledger.write() as tx:
            for name in app.config.models:
                tx.models.touch(name, requested_at=self._cloud.now)

    def _run_pipeline(self, app):
        self._cloud.wait(0.01)
        if train := ask_gate(app, self.names["gated"], self._cloud.now, self._cloud.now).train:
            self._runs += 1
            self._record_version(app, f"run{self._runs}", self._cloud.now)
        return train

    def _record_version(self, app, version, time):
        record = VersionRecord(version, time, RUN_USD)
        app.ingestor.put(self.names["gated"], "versions", [record], self._cloud.now)

    def _backed_up(self):
        position, idle = self._position(), self._idle()
        self._saved = self._closed_file().read_bytes(), position, idle, dict(self.names)

    def _has_spent_since_saved(self):
        return self._saved[1] != self._position()

    def _position(self):
        with self._fleet.ledger.read() as tx:
            return fencing.position(tx.connection)

    def _idle(self):
        with self._fleet.ledger.read() as tx:
            return not tx.jobs.running()

    def _closed_file(self):
        """It opens again when it is next used."""
        self._fleet.ledger.close()
        return self._fleet.ledger.path
