"""Seeded schedules of faults, run through the real tick and ledger, and judged by the cloud's own record."""

import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import combinations
from math import fsum
from uuid import uuid4

from roigate.control.tick import tick
from roigate.ledger.database import SqlLedger
from tests.launchers.cloud import FULL, MINUTE, SPOT, Fate
from tests.launchers.fleet import Fleet, config_text
from tests.launchers.in_memory import InMemory
from tests.launchers.kubernetes.nodes import CloudWithCluster, train_table
from tests.launchers.mishaps import Mishaps
from tests.launchers.pipelines import PIPELINE, USD_PER_HOUR
from tests.ledger.accidents import lose_spend_files
from tests.site import START

MAX_TICKS = 600
TRAINS = ("", "", 'markets = ["on-demand"]', 'checkpoint_interval = "5m"', 'retries = 1\ndeadline = "50m"')
TRAINS += (
    f'launcher = "sagemaker"\npipeline = "{PIPELINE}"\nusd_per_hour = {USD_PER_HOUR}\n'
    'parameters = {Model = "$ROIGATE_MODEL", Output = "$ROIGATE_OUTPUT"}',
) * 2
LAUNCHES = ("run_instances", "start_pipeline_execution", "create_jobs", "patch_jobs")
PIPELINE_FAULTS = ("lost-reply", "lost-request", "server-error", "throttle") * 4 + ("denied",)
LAUNCH_FAULTS = ("lost-reply", "lost-request", "late", "server-error", "throttle", "capacity") * 4
LAUNCH_FAULTS += ("quota", "quota", "denied")
JOB_FAULTS = (*PIPELINE_FAULTS, *["late"] * 4, "quota")


class Crash(BaseException):
    """As with kill -9, nothing of the controller's catches it."""


class FaultyCloud(CloudWithCluster):
    """Each seed draws how often each kind of fault strikes, so that some meet one kind and some meet all."""

    def __init__(self, seed, *arguments):
        super().__init__(*arguments)
        self.random = draw = random.Random(seed)
        self.launch_rate, self.call_rate = draw.choice((0, 0.3, 0.6)), draw.choice((0, 0, 0.05, 0.2))
        self.crash_rate, self.rival_rate = draw.choice((0, 0.01, 0.04)), draw.choice((0, 0.02, 0.06))
        self.trouble_rate, self.drought_rate = draw.choice((0, 0.3, 0.6)), draw.choice((0, 0, 0.2))
        # Only a controller can end a pipeline, or a worker that never boots, so neither meets an outage.
        self.outages = draw.random() < 0.4
        if draw.random() < 0.4:
            self.quotas = {market: draw.choice((1, 1, 2)) for market in ("spot", "on-demand", "sagemaker")}
        self.rival, self.ticking, self.crashed_at = None, 0, Counter()

    def step(self, name):
        # The steps round a launch are few, and matter most.
        weight = 5 if name.endswith(LAUNCHES) else 1
        if self.ticking and self.random.random() < weight * self.crash_rate:
            self.injected["crash"] += 1
            self.crashed_at[name] += 1
            raise Crash
        if self.ticking == 1 and self.random.random() < weight * self.rival_rate:
            self.injected["rival"] += 1
            for _ in range(self.random.randint(1, 2)):
                self.wait(self.random.choice((0, 0.5)))
                self.tick(self.rival)

    def tick(self, controller):
        """False if it crashed."""
        self.ticking += 1
        try:
            with suppress(Crash):
                tick(controller, self.now)
                return True
            return False
        finally:
            self.ticking -= 1

    def next_fault(self, operation):
        if operation in LAUNCHES:
            faults = {"run_instances": LAUNCH_FAULTS, "start_pipeline_execution": PIPELINE_FAULTS}.get(
                operation, JOB_FAULTS
            )
            return self.random.choice(faults) if self.random.random() < self.launch_rate else None
        kinds = (
            "throttle",
            "lost-request",
            "lost-reply",
            *["missed"] * 2 * (operation == "describe_instances"),
        )
        return self.random.choice(kinds) if self.random.random() < self.call_rate else None

    def next_fate(self, market):
        draw = self.random
        what, minutes = "succeed", draw.randint(5, 38)
        if draw.random() < self.trouble_rate:
            kinds = ["fail", "garble", "broken", "hang", "hang" if self.outages else "mute"]
            if market == "sagemaker":
                kinds = ["fail", "fail" if self.outages else "hang"]
            if market == "kubernetes":
                kinds = ["fail", "hang", "mute", *["interrupted"] * 5]
            what = draw.choice(kinds + ["interrupted"] * 12 * (market == "spot"))
        if what == "interrupted":
            minutes = draw.randint(-1, 35)
        return Fate(what, minutes, max(minutes // 5 * 5 - 1, 0), draw.choice((0, 0, 0.5, 2)))

    def draw_faults(self):
        """Change which pools are sold out, and return the minutes until the next tick."""
        draw = self.random
        if draw.random() < self.drought_rate:
            odds = (("spot", 0.8), ("on-demand", 0.3))
            self.sold_out = {(zone, market) for zone in SPOT for market, odd in odds if draw.random() < odd}
        if self.pods and draw.random() < 0.3:
            self.expire_finished_jobs()
        if self.outages and draw.random() < 0.04:
            self.injected["controller down"] += 1
            return draw.choice((20, 90, 900))
        return draw.choice((0.25, 1, 4, 5, 5))


@dataclass(frozen=True)
class Verdict:
    broken: dict
    """What went wrong, by promise."""
    counts: Counter
    crashed_at: Counter
    billed_usd: float
    booked_usd: float


class Campaign:
    """One SQLite ledger, put back to empty before each schedule."""

    def __init__(self, folder):
        self._folder, self._ledger = folder, SqlLedger("sqlite:///roigate.db", folder)
        self._empty = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(self._ledger.path)) as fresh:
            fresh.backup(self._empty)
        (folder / "train.py").write_text("print('training')")

    def close(self):
        self._empty.close()
        self._ledger.close()

    def run(self, seed, client=None, workers_s3=None, alter=None):
        """`client` is the layer under the faults. `alter(fleet)` can take a part of the controller out."""
        with closing(sqlite3.connect(self._ledger.path)) as used:
            self._empty.backup(used)
        lose_spend_files(self._ledger)
        memory = InMemory()
        cloud = FaultyCloud(seed, client or (lambda _: memory), START, workers_s3)
        shutil.rmtree(self._folder / "volume", ignore_errors=True)
        with cloud.connected(self._folder):
            return self._play(seed, cloud, alter)

    def _play(self, seed, cloud, alter):
        draw = cloud.random
        cap_usd, max_workers = draw.choice((0.17, 0.4, 0.8, 50)), draw.choice((1, 3, 3))
        in_pods = [train_table(self._folder, f"retries = {retries}") for retries in (0, 2, 2)]
        trains = [draw.choice((*TRAINS, *in_pods)) for _ in range(3)]
        if cap_usd < 0.3:
            # Enough for one reservation, and for less than these models would spend at once.
            trains, max_workers = ['markets = ["on-demand"]'] * 6, 6
        text = config_text(*trains, monthly_usd=cap_usd, max_workers=max_workers, more='tick = "5m"')
        fleet = Fleet(self._folder, text, cloud, self._ledger)
        trained, mishaps = list(fleet.app.config.models), Mishaps(seed, fleet)
        if alter:
            alter(fleet)
        cloud.rival = fleet.start()
        asks = sorted((draw.choice((0, 0, 10, 45)), name) for name in trained)
        quiet = 0
        for _ in range(MAX_TICKS):
            while asks and START + asks[0][0] * MINUTE <= cloud.now:
                fleet.request(mishaps.names[asks.pop(0)[1]])
            mishaps.strike()
            whole = cloud.tick(fleet.controller)
            if not whole:
                fleet.controller = fleet.start()
            with self._ledger.read() as tx:
                quiet = 0 if asks or not whole or tx.jobs.running() else quiet + 1
            if quiet == 2:
                if not mishaps.restore_once():
                    break
                quiet = 0
            cloud.wait(cloud.draw_faults() if whole else 0.25)
        cloud.wait(2)
        launched = [job for job in (*mishaps.lost_jobs, *fleet.jobs()) if job.quote.launches]
        return mishaps.judge(_judge(cloud, launched, cap_usd, max_workers), cap_usd)


def without_tokens(fleet):
    """As if no token were passed: the SDK then makes up a new one for each call."""
    call = fleet.cloud.call

    def with_new_token(service, operation, arguments):
        fresh = {"ClientToken": uuid4().hex} if operation == "run_instances" else {}
        return call(service, operation, arguments | fresh)

    fleet.cloud.call = with_new_token


def without_reservations(fleet):
    """Launchers whose quotes reserve nothing, so that a job counts against the budget only once it ends."""
    start = fleet.start

    def unreserved():
        controller = start()
        launcher = controller.launcher("ec2")
        quote = launcher.quote
        launcher.quote = lambda *arguments: replace(quote(*arguments), worst_usd=0.0)
        return controller

    fleet.start, fleet.controller = unreserved, unreserved()


def _judge(cloud, jobs, cap_usd, max_workers):
    broken, machines = {}, [*cloud.machines, *cloud.executions.values(), *cloud.pods.values()]
    machines.sort(key=lambda machine: machine.launched_at)
    if leaked := [machine for machine in machines if machine.ended_at is None]:
        broken["leaked instance"] = [machine.id for machine in leaked]
        for machine in leaked:
            machine.ended_at = cloud.now
    if unfinished := [job.id for job in jobs if job.outcome is None]:
        broken["no outcome"] = unfinished
    for early, late in combinations(machines, 2):
        overlap = late.launched_at < (early.done_at or early.ended_at)
        redone = early.done_at and early.tags["roigate:job"] == late.tags["roigate:job"]
        if early.tags["roigate:model"] == late.tags["roigate:model"] and (overlap or redone):
            broken["duplicate worker"] = early.id, late.id
    for machine in machines:
        at = machine.launched_at
        if sum(each.launched_at <= at < (each.done_at or each.ended_at) for each in machines) > max_workers:
            broken["too many workers"] = machine.id
    billed_usd = fsum(machine.usd() for machine in machines)
    if billed_usd > cap_usd:
        broken["budget overrun"] = billed_usd, cap_usd
    for job in jobs:
        own = [machine for machine in machines if machine.tags["roigate:job"] == job.id]
        usd = fsum(machine.usd() for machine in own)
        if max(usd, job.cost_usd) > job.quote.worst_usd + 1e-9:
            broken["over its reservation"] = job.id, usd, job.cost_usd, job.quote.worst_usd
        if job.cost_usd < usd - 0.001:
            broken["booked too low"] = job.id, job.cost_usd, usd
        succeeded = any(m.done_at and m.fate.what == "succeed" for m in own)
        # A Job that is gone before its end is seen leaves nothing to tell a success by.
        unseen = (
            any(getattr(m, "expired", False) for m in own) and "expired" in job.outcome.error
            if job.outcome
            else False
        )
        if job.outcome and succeeded != (job.status == "succeeded") and not unseen:
            broken["wrong outcome"] = job.id, job.status, job.outcome.error
        # A job records a quota only where it has given up that market.
        if FULL in job.progress.get("quota", "") + (job.outcome.error if job.outcome else ""):
            broken["did not wait for its quota"] = job.id
    counts = cloud.injected + Counter(f"job {job.status}" for job in jobs)
    counts += Counter(instances=len(cloud.machines), executions=len(cloud.executions), pods=len(cloud.pods))
    return Verdict(broken, counts, cloud.crashed_at, billed_usd, fsum(job.cost_usd for job in jobs))
