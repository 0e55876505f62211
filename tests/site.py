"""A roigate installation for tests: a real config and ledger, a stepped clock, and workers on a script."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from roigate.config.load import load_config
from roigate.control.tick import tick
from roigate.domain.jobs import DRY_RUN, Cost, Outcome, Quote
from roigate.domain.records import LossRecord, VersionRecord
from roigate.launchers.dry_run import DryRunLauncher
from roigate.wiring.app import App

DAY = timedelta(days=1)
START = datetime(2026, 3, 2, tzinfo=UTC)


@dataclass
class ScriptedWorkers:
    """A launcher whose jobs end when the test says so. It remembers every launch."""

    expected_usd: float = 4.0
    worst_usd: float = 7.0
    actual_usd: float = 3.0
    at_once: str | None = None
    """The status with which every job ends as soon as it starts."""
    launched: list = field(default_factory=list)
    endings: dict = field(default_factory=dict)

    def quote(self, settings, past, staleness_usd_per_hour, now):
        free = getattr(settings, "usd_per_ram_hour", None) == 0
        expected = Cost(compute_usd=0.0 if free else self.expected_usd)
        worst_usd = 0.0 if free else self.worst_usd
        return Quote(
            launcher="local", expected=expected, worst_usd=worst_usd, seconds=60, source="test", as_of=now
        )

    def advance(self, job, now, save):
        if not job.progress:
            save({"launched": True})
            self.launched.append(job)
        status = self.endings.get(job.id, self.at_once)
        if isinstance(status, Exception):
            raise status
        cost = Cost(compute_usd=min(self.actual_usd, job.quote.worst_usd))
        error = "exit status 3" if status == "failed" else ""
        return status and Outcome(status=status, cost=cost, error=error, artifact=f"/artifacts/{job.version}")

    def sweep(self, now):
        return ()

    def preflight(self, now):
        return ()

    def log_tail(self, job):
        return ""

    def fetch_artifact(self, artifact):
        return artifact

    def finish(self, status="succeeded"):
        for job in self.launched:
            self.endings.setdefault(job.id, status)

    def of(self, kind):
        return [job for job in self.launched if job.kind == kind]


def model_table(name="demand", policy="periodic:every=3", more="", train=""):
    return f"""
[models.{name}]
loss_value = 2.5
policy = "{policy}"
{more}
[models.{name}.train]
command = ["true"]
{train}
"""


class Site:
    """Pass `workers=None` to run real local jobs."""

    def __init__(
        self, folder, text, *, state="sqlite:///roigate.db", dry_run=False, workers="scripted", now=START
    ):
        self.folder, self.state, self.now = folder, state, now
        self.workers = ScriptedWorkers() if workers == "scripted" else workers
        self.app = None
        self.configure(text, dry_run=dry_run)

    def configure(self, text, *, dry_run=False):
        """Write the config and start afresh from it, as a restart would."""
        self.path = self.folder / "roigate.toml"
        self.path.write_text(f'state = "{self.state}"\ndry_run = {str(dry_run).lower()}\n{text}')
        self.restart()

    def restart(self):
        self.close()
        self.app = App(load_config(self.path), self.now)
        self.controller = self.app.controller
        if self.workers is not None:
            real = self.controller.launcher

            def launcher(name):
                if name == "external":
                    return real(name)
                return (
                    DryRunLauncher(self.workers)
                    if self.app.config.dry_run or name == DRY_RUN
                    else self.workers
                )

            self.controller = replace(self.controller, launcher=launcher)

    def close(self):
        if self.app is not None:
            self.app.close()

    def tick(self, later=timedelta(0)):
        self.now += later
        return tick(self.controller, self.now)

    def deploy(self, version, days_ago=0, model="demand", cost_usd=None):
        record = VersionRecord(version, self.now - days_ago * DAY, cost_usd)
        self.app.ingestor.put(model, "versions", [record], self.now)

    def report(self, losses, served, time, model="demand", rows=200):
        records = [LossRecord(time, name, rows, loss, name != served) for name, loss in losses.items()]
        self.app.ingestor.put(model, "losses", records, self.now)

    def decisions(self, model="demand"):
        with self.app.ledger.read() as tx:
            return tx.decisions.latest(model, 10_000)[::-1]

    def last(self, model="demand"):
        return self.decisions(model)[-1].decision

    def jobs(self, model=None):
        with self.app.ledger.read() as tx:
            return tx.jobs.all(model)

    def alerts(self):
        with self.app.ledger.read() as tx:
            return {(each.subject, each.kind): each.message for each in tx.incidents.open()}

    def status(self, model="demand"):
        from roigate.operations.status import fleet_status

        return fleet_status(self.app, self.now, model).models[0]
