"""The targets that are ratios. Both sides of each are measured in turn, several times."""

import gc
import sys
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import timedelta

import numpy as np

from roigate.cli.main import COLLECT_AFTER_OBJECTS
from roigate.daemon.loop import Loop
from roigate.daemon.tasks.runner import AFTER, BEFORE
from roigate.wiring.app import App
from tests.benchmarks.product.sites import DAY, MAIN, TODAY, losses_of
from tests.benchmarks.product.timing import ROIGATE, best, run, timed

IMPORT = (sys.executable, "-c", "import numpy, sqlalchemy, pydantic_settings")


class Ticking:
    """A site in this process, as the daemon holds it, on a stepped clock."""

    def __init__(self, folder, seed):
        self._now, self._random = TODAY, np.random.default_rng(seed)
        self.loop = Loop(App.from_file(folder / "roigate.toml"), lambda: self._now)

    def busy(self):
        """A day passes, and every model gets a new window. What is done once a day is left out."""
        self._now += DAY
        app = self.loop.app
        for model in app.config.models:
            records = losses_of((TODAY - self._now).days + 1, self._random, 0.01)
            app.ingestor.put(model, "losses", records, self._now)
        for task in (BEFORE | AFTER).values():
            task(app, self._now)
        return self._once(len(app.config.models))

    def idle(self):
        self._now += timedelta(minutes=1)
        self.loop.once()
        self._now += timedelta(minutes=1)
        return self._once(0)

    def _once(self, decisions):
        reports = []
        timing = timed(lambda: reports.append(self.loop.once()))
        if len(reports[0].decisions) != decisions:
            raise RuntimeError(f"the tick made {len(reports[0].decisions)} decisions, not {decisions}")
        return timing


def tick_ratios(sites):
    gc.set_threshold(COLLECT_AFTER_OBJECTS)  # As in the daemon's process.
    times = defaultdict(list)
    with ExitStack() as stack:
        names = ("usual", "long", "large", "thousand")
        ticking = {name: Ticking(sites.copy(name, "tick"), sites.seed) for name in names}
        for each in ticking.values():
            stack.enter_context(closing(each.loop))
        for _ in range(3):
            for name in ("usual", "long", "large", "usual", "long", "thousand"):
                times[name].append(ticking[name].busy())
            times["idle"].append(ticking["thousand"].idle())
    tick = {name: best(each) for name, each in times.items()}
    yield "tick: 10 years against 1, 50 models", tick["long"], tick["usual"], 1.3
    yield "tick: 500 models against 50", tick["large"], tick["usual"], 11
    yield "tick: idle against all new, 1,000 models", tick["idle"], tick["thousand"], 0.1


def start_ratios(sites):
    folders = {name: sites.copy(name, "commands") for name in ("usual", "large")}
    times = defaultdict(list)
    for turn in range(5):
        # A slot that has been answered is not decided again, so each turn asks about a new one.
        gate = ("gate", MAIN, "--slot", (TODAY - (9 - turn) * DAY).isoformat())
        times["import"].append(timed(run, IMPORT, None))
        times["--help", 1].append(timed(run, (*ROIGATE, "--help"), None))
        for name, folder in folders.items():
            times[f"gate ({name})", 2].append(timed(run, (*ROIGATE, *gate), folder))
            times[f"status ({name})", 2].append(timed(run, (*ROIGATE, "status"), folder))
    yardstick = best(times.pop("import"))
    for (name, target), each in times.items():
        yield f"{name} against the import", best(each), yardstick, target


def show(ratios):
    """A target is met only if it is in both elapsed and CPU time."""
    print(f"{'':44}{'seconds':>18}{'ratio':>8}{'in CPU':>8}{'at most':>9}")
    for name, ours, other, target in ratios:
        elapsed, cpu = ours.seconds / other.seconds, ours.cpu_seconds / other.cpu_seconds
        over = max(elapsed, cpu) > target
        print(
            f"{name:44}{ours.seconds:9.3f} /{other.seconds:7.3f}{elapsed:8.3f}{cpu:8.3f}{target:9g}"
            f"  {'MISSED' if over else 'met'}",
            flush=True,
        )
