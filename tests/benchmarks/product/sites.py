"""Seeded installations with a history that ends today, and the files that commands read."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np

from roigate.config.load import load_config
from roigate.control.tick import tick
from roigate.domain.calendar import month_bounds
from roigate.domain.jobs import Cost, Job, Outcome, Quote
from roigate.domain.records import LossRecord, VersionRecord
from roigate.simulation.data.trace import write_trace
from roigate.simulation.generators import Phase, generate
from roigate.wiring.app import App
from tests.ledger.accidents import forget_use

DAY = timedelta(days=1)
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
MAIN = "m0"
"""The model that has the raw rows, and that commands on one model are given."""
RAW_DAYS = 56

CONFIG = """\
retention = "4000d"
listen = "127.0.0.1:0"
[budget]
monthly_usd = 1e6
max_workers = 1000
[defaults]
loss_value = 0.4
label_delay = "1d"
schedule = "0 3 * * *"
max_age = "60d"
[models.m0]
train = {{ launcher = "external", extra_usd = 25 }}
score = {{ command = [{python}, "score.py"] }}
promote = {{ command = ["true"] }}
"""
LAUNCHERS = ('launcher = "external"', 'command = ["true"]')
SCORE = """\
import csv, os
with open(os.environ["ROIGATE_INPUT"] + "/rows.csv") as rows:
    lines = [f"{row['id']},{row['version']},50.5\\n" for row in csv.DictReader(rows)]
with open(os.environ["ROIGATE_OUTPUT"] + "/predictions.csv", "w") as file:
    file.writelines(["id,version,prediction\\n", *lines])
"""


@dataclass(frozen=True)
class Size:
    models: int
    days: int
    main_days: int
    rows: int
    """Of the stream file, and of the main model's raw records: half predictions, half their labels."""


SIZES = {
    "small": Size(3, 60, 60, 10_000),
    "usual": Size(50, 365, 365, 1_000_000),
    "large": Size(500, 365, 3_650, 10_000_000),
    "long": Size(50, 3_650, 3_650, 1_000_000),
    "thousand": Size(1_000, 140, 140, 100_000),
}


class Sites:
    """Each is built once a day in `kept`. Whatever is timed runs on a copy in `scratch`."""

    def __init__(self, kept, scratch, seed):
        self._kept, self._scratch, self.seed = kept, scratch, seed

    def built(self, name):
        folder, stamp = self._kept / name, f"{TODAY:%F} {self.seed} {SIZES[name]}"
        if not (folder / "built").exists() or (folder / "built").read_text() != stamp:
            print(f"Building the {name} site.", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            _build(folder, SIZES[name], self.seed)
            (folder / "built").write_text(stamp)
        return folder

    def copy(self, name, purpose, ledger=True):
        folder = self._scratch / f"{name}-{purpose}"
        if not folder.exists():
            folder.mkdir()
            for path in self.built(name).iterdir():
                if path.name == "roigate.toml" or (ledger and path.name == "roigate.db"):
                    shutil.copy(path, folder)
                elif path.suffix in (".csv", ".py"):
                    (folder / path.name).symlink_to(path.resolve())
        return folder


def version_of(days_ago):
    """A version a week, counted back from today. The newest stays in service."""
    return f"v{1_000 - max(days_ago, 1) // 7}"


def losses_of(days_ago, random, slope):
    """One day: the serving version and the two before it, each worse for its age."""
    difficulty, time = 2_000 * random.lognormal(0, 0.1), TODAY - days_ago * DAY + DAY / 2
    age = 6 - days_ago % 7 if days_ago > 0 else 6 - days_ago
    return [
        LossRecord(time, version_of(max(days_ago, 1) + back), 1_000, difficulty * factor, back > 0)
        for back in (0, 7, 14)
        for factor in [1 + slope * (age + back) + random.normal(0, 0.01)]
    ]


def _build(folder, size, seed):
    folder.mkdir(parents=True)
    others = (f"[models.m{at}.train]\n{LAUNCHERS[at % 2]}\nextra_usd = 25\n" for at in range(1, size.models))
    (folder / "roigate.toml").write_text(CONFIG.format(python=json.dumps(sys.executable)) + "".join(others))
    (folder / "score.py").write_text(SCORE)
    random = np.random.default_rng(seed)
    _write_files(folder, size, random)
    with App(load_config(folder / "roigate.toml"), TODAY - size.main_days * DAY) as app:
        for model in app.config.models:
            _add_history(app, model, size.main_days if model == MAIN else size.days, random)
        tick(app.controller, TODAY - 2 * DAY)
        _repeat_decisions(folder, size)
        tick(app.controller, TODAY - DAY)
    ingest = ["ingest", MAIN, "--predictions", "predictions.csv", "--labels", "labels.csv"]
    subprocess.run([sys.executable, "-m", "roigate", *ingest], cwd=folder, check=True, capture_output=True)
    forget_use(folder / "roigate.toml")


def _add_history(app, model, days, random):
    cost, slope = Cost(compute_usd=0.5, extra_usd=25), random.uniform(0, 0.02)
    quote = Quote(launcher="local", expected=cost, worst_usd=27, seconds=600, source="made", as_of=None)
    starts = {version_of(ago): TODAY - ago * DAY for ago in range(days // 7 * 7 + 20, 0, -7)}
    versions = [VersionRecord(name, start, cost.total_usd) for name, start in starts.items()]
    app.ingestor.put(model, "versions", versions, TODAY)
    losses = [record for ago in range(days, 0, -1) for record in losses_of(ago, random, slope)]
    app.ingestor.load(model, [("losses", losses[at : at + 900]) for at in range(0, len(losses), 900)], TODAY)
    with app.ledger.write() as tx:
        for name, start in starts.items():
            outcome = Outcome(status="succeeded", cost=cost, market="spot", resources=(f"i-{model}-{name}",))
            made = {"version": name, "created_at": start, "ended_at": start + DAY / 100, "outcome": outcome}
            settings = app.config.models[model].train.frozen()
            tx.jobs.add(
                Job(id=f"{model}-{name}", model=model, kind="train", quote=quote, settings=settings, **made)
            )


def _repeat_decisions(folder, size):
    """One real decision of each model is stored again for each day, since making them all takes too long."""
    columns = "body, first_window, window_digests, inputs"
    with closing(sqlite3.connect(folder / "roigate.db")) as database, database:
        for ago in range(size.main_days, 2, -1):
            database.execute(
                f"INSERT INTO decisions (model, time, {columns}) SELECT model, time - ?, {columns} "
                "FROM decisions WHERE id <= ? AND (model = ? OR ?)",
                ((ago - 2) * 86_400_000_000, size.models, MAIN, ago <= size.days),
            )


def _write_files(folder, size, random):
    drifts = ("incremental", "none", "recurring", "abrupt")
    made = generate([Phase(drift, size.rows // 4, 2.0) for drift in drifts], seed=random.integers(1 << 30))
    _write_csv(folder / "stream.csv", {f"x{at}": x.round(5) for at, x in enumerate(made.x.T)} | {"y": made.y})

    count = size.rows // 2
    seconds_ago = np.sort(random.integers(1, RAW_DAYS * 86_400, count))[::-1]
    ids, value = random.integers(1 << 62, size=count), random.normal(50, 10, count).round(3)
    predictions = {
        "id": ids,
        "time": np.datetime64(TODAY.replace(tzinfo=None), "s") - seconds_ago,
        "version": np.array([version_of(ago + 1) for ago in range(RAW_DAYS)], object)[seconds_ago // 86_400],
        "prediction": value,
    }
    _write_csv(folder / "predictions.csv", predictions)
    _write_csv(folder / "labels.csv", {"id": ids, "label": (value + random.normal(0, 2.5, count)).round(3)})

    windows = min(size.main_days, 1_150)
    """A trace grows with the square of its windows, so this is ten times a year's."""
    hardness = 2_000 * random.lognormal(0, 0.1, windows)
    by_version = (hardness[at:] * (1 + 0.01 * np.arange(windows - at)) for at in range(windows))
    write_trace(folder / "trace.csv", [1_000] * windows, by_version)
    _write_bill(folder / "bill.csv", size, random)


def _write_bill(path, size, random):
    """Last month's export: a line for each job, among a tenth as many lines as the site has rows."""
    start, end = month_bounds(month_bounds(TODAY)[0] - DAY)
    lines, ago = size.rows // 10, (TODAY - start).days
    jobs = [f"i-m{at}-{version_of(ago - back)}" for at in range(size.models) for back in (7, 14, 21)]
    resources = np.array([*jobs, *(f"i-other-{at % 5_000}" for at in range(lines - len(jobs)))], object)
    times = {"BillingPeriodStart": start, "BillingPeriodEnd": end}
    times |= {"ChargePeriodStart": start, "ChargePeriodEnd": end}
    fixed = {name: f"{time:%FT%TZ}" for name, time in times.items()} | {"BillingCurrency": "USD"}
    columns = {name: np.full(lines, text, object) for name, text in fixed.items()}
    _write_csv(path, columns | {"ResourceId": resources, "BilledCost": random.uniform(0.1, 1, lines)})


def _write_csv(path, columns):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("made", {name: np.ascontiguousarray(each) for name, each in columns.items()})
        database.table("made").write_csv(str(path))
