"""`roigate run`, in a process of its own, on a clock and a cloud that the soak controls.

Each line of standard input is one tick. Standard output tells what workers did, and that the tick is over.
"""

import json
import random
import sys
import threading
from datetime import datetime, timedelta
from functools import partial

from roigate.cli import main as cli
from roigate.daemon import loop as loop_module
from roigate.domain.jobs import Cost, Outcome
from roigate.wiring import app, launchers
from roigate_pricing import ON_DEMAND, FeedError, Pool, aws, builtin_prices
from roigate_pricing.listings import ResolvedPrices

SCRIPTED = "scripted"
"""As a job's command, it stands for a worker that is not really run."""
FAILING = 0.08


class World:
    """What the soak last said."""

    def read(self, line):
        said = json.loads(line)
        self.true_time, self.clock = (datetime.fromisoformat(said[key]) for key in ("true_time", "clock"))
        self.feed_is_down, self.step = said["feed_is_down"], timedelta(seconds=said["step_seconds"])
        self.lock_wait_seconds = said["lock_wait_seconds"]


world = World()


def tell(**event):
    print(json.dumps(event, default=datetime.isoformat), flush=True)


class Feed:
    """Stands where AWS does, behind the real cache of prices."""

    def __init__(self, region):
        self.region, self._prices = region, builtin_prices(region)

    def on_demand(self, now):
        pools = [(Pool(name, None, ON_DEMAND), usd) for name, usd in self._prices.on_demand.items()]
        return self._answer(ResolvedPrices(pools, []))

    def spot(self, now):
        return self._answer(ResolvedPrices([], []))

    def extras(self, now):
        return self._answer(self._prices.extras)

    def catalog(self, now):
        return self._answer(aws.Catalog(dict(self._prices.hardware), {}))

    def _answer(self, value):
        if world.feed_is_down:
            raise FeedError("the feed does not answer")
        return value


class Workers:
    """The local launcher prices every job, and runs those that are not scripted. Workers keep true time."""

    def __init__(self, local):
        self._local = local

    def __getattr__(self, name):
        return getattr(self._local, name)

    def advance(self, job, now, save):
        scripted = job.settings["command"] == [SCRIPTED]
        facts = {"id": job.id, "model": job.model, "kind": job.kind, "version": job.version}
        tell(event="running", **facts, scripted=scripted, dated=job.created_at)
        outcome, at = self._play(job, save) if scripted else (self._local.advance(job, now, save), None)
        if outcome:
            ending = {"status": outcome.status, "machine_usd": outcome.cost.total_usd}
            tell(event="ended", id=job.id, at=at or world.true_time, **ending)
        return outcome

    def _play(self, job, save):
        if not job.progress:
            save({"started": world.true_time.isoformat()})
        if job.kind == "promote":
            return Outcome(status="succeeded"), None
        luck = random.Random(f"{job.model} {job.created_at}")
        started = datetime.fromisoformat(job.progress.get("started", world.true_time.isoformat()))
        end = started + world.step * luck.uniform(0.1, 1.6)
        if world.true_time < end:
            return None, None
        cost = Cost(compute_usd=luck.uniform(0.2, 1) * (job.quote.worst_usd - job.settings["extra_usd"]))
        status, error = ("failed", "exit status 3") if luck.random() < FAILING else ("succeeded", "")
        return Outcome(status=status, cost=cost, error=error, artifact=job.version), end


class SteppedLoop(loop_module.Loop):
    def __init__(self, app):
        super().__init__(app, lambda: world.clock)
        threading.Thread(target=self._obey, daemon=True).start()

    def wake(self):
        """The scheduler keeps real time, so it must not start ticks here."""

    def _obey(self):
        for line in sys.stdin:
            world.read(line)
            super().wake()
            # Only what a tick starts. The server's pools may grow meanwhile, and their threads never end.
            for thread in filter(None, [*self._tasks.values(), self._outage._sending]):
                thread.join()
            tell(event="ticked", error=self.health().error)


def main():
    world.read(sys.stdin.readline())
    aws.AwsFeed, make_launcher = Feed, launchers.make_launcher
    launchers.make_launcher = lambda *arguments: Workers(make_launcher(*arguments))
    loop_module.Loop, loop_module.HEALTH_GRACE_SECONDS = SteppedLoop, 0
    app.SqlLedger = partial(app.SqlLedger, lock_wait_seconds=world.lock_wait_seconds)
    app.utc_now = lambda: world.clock
    sys.argv[1:] = ["run"]
    cli.main()


if __name__ == "__main__":
    main()
