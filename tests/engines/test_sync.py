"""What a later read covers, and what a failed one leaves, on files and on PostgreSQL."""

import json
from datetime import timedelta

import pytest

from roigate.daemon.loop import Loop
from roigate.domain.errors import InputError
from roigate.domain.records import Label, LossRecord, Prediction, VersionRecord
from roigate.operations.gate import ask_gate
from tests.engines import postgres_tables
from tests.engines.worlds import FIELDS, write_csv
from tests.site import DAY, START

ROWS = 5


class FileTables:
    def __init__(self, folder):
        self.folder, self.keys = folder, {"predictions": "predictions/", "labels": "labels/**/*.csv"}

    def add(self, kind, name, rows):
        write_csv(self.folder / kind / f"day={name}" / "part.csv", kind, rows)

    def remove(self, kind, day):
        (self.folder / kind / f"day={day:03}" / "part.csv").unlink()


class PostgresTables:
    def __init__(self, url):
        self.url, self.keys = url, {"predictions": "predictions", "labels": "public.labels", "engine": url}

    def add(self, kind, name, rows):
        postgres_tables.insert(self.url, kind, FIELDS[kind], rows)

    def remove(self, kind, day):
        postgres_tables.run(self.url, f"DELETE FROM {kind} WHERE id LIKE '{day}-%'")


@pytest.fixture(params=["files", "postgresql"])
def tables(request, tmp_path):
    if request.param == "files":
        return FileTables(tmp_path)
    return PostgresTables(request.getfixturevalue("postgres_url"))


def predictions(day, version="v1"):
    time = START + day * DAY + timedelta(hours=9)
    return [{"id": f"{day}-{n}", "time": time, "version": version, "prediction": 10} for n in range(ROWS)]


def labels(day, label=13, lag=None):
    time = None if lag is None else START + (day + lag) * DAY + timedelta(hours=10)
    return [{"id": f"{day}-{n}", "label": label, "time": time} for n in range(ROWS)]


def add_days(tables, days, **options):
    for day in days:
        tables.add("predictions", f"{day:03}", predictions(day, **options))
        tables.add("labels", f"{day:03}", labels(day))


def config(tables, more=""):
    keys = "".join(f"tables.{key} = {json.dumps(value)}\n" for key, value in tables.keys.items())
    return f'[models.demand]\nloss_value = 2\ntables.lookback = "3d"\n{keys}{more}\n'


def sync(made, day, **options):
    return made.app.tables.sync("demand", START + day * DAY, **options)


def losses(made):
    with made.app.ledger.read() as tx:
        return [sum(window.losses.values()) for window in tx.evidence.windows("demand", last=2**40)]


def test_only_open_windows_are_read_again(site, tables):
    add_days(tables, range(12))
    made = site(config(tables))
    assert sync(made, 12).predictions == 12 * ROWS

    add_days(tables, [12])
    tables.add("labels", "fix", labels(10, label=17, lag=2))
    result = sync(made, 13)
    assert (result.since, result.predictions, result.unmatched_labels) == (START + 9 * DAY, 4 * ROWS, 0)
    assert losses(made) == [15] * 10 + [35, 15, 15]


def test_a_change_of_loss_or_window_reads_everything(site, tables):
    add_days(tables, range(7))
    made = site(config(tables))
    sync(made, 7)
    made.configure(config(tables, 'loss = "squared"\nwindow = "7d"'))
    assert made.app.tables.behind(START + 7 * DAY) == {"demand"}
    assert sync(made, 7).since is None
    assert losses(made) == [7 * ROWS * 9]


def test_rows_may_expire_but_not_vanish(site, tables):
    add_days(tables, range(6))
    made = site(config(tables))
    sync(made, 6)
    for day in range(4):
        tables.remove("predictions", day)
    sync(made, 6)
    assert losses(made) == [15] * 6

    tables.remove("labels", 5)
    with pytest.raises(InputError, match="had 5 labelled predictions and now has 0"):
        sync(made, 6)
    assert losses(made) == [15] * 6
    assert "--full" in made.alerts()["demand", "tables"]
    sync(made, 6, full=True)
    assert (losses(made), made.alerts()) == ([15] * 5, {})


@pytest.mark.parametrize(
    ("kind", "rows", "cause"),
    [
        ("labels", labels(1, label=14), "appears more than once"),
        ("labels", labels(1, label="lots", lag=1), "is not a number"),
        ("predictions", [row | {"time": START + 3 * DAY} for row in predictions(0)], "is reused"),
        ("predictions", [row | {"weight": -2} for row in predictions(3)], "weight"),
    ],
)
def test_bad_rows_change_nothing_and_raise_an_alert(site, tables, kind, rows, cause):
    add_days(tables, range(2))
    made = site(config(tables))
    sync(made, 2)
    add_days(tables, [2])
    tables.add(kind, "bad", rows)
    with pytest.raises(InputError, match=cause):
        sync(made, 4)
    assert losses(made) == [15, 15]
    assert cause in made.alerts()["demand", "tables"]


def test_classes_that_cannot_match_are_refused(site, tables):
    tables.add("predictions", "0", predictions(0))
    tables.add("labels", "0", labels(0, label="fraud"))
    with pytest.raises(InputError, match="cannot be compared"):
        sync(site(config(tables, 'loss = "zero-one"')), 1)


def test_versions_that_come_later_name_old_predictions(site, tables):
    add_days(tables, range(8), version=None)
    made = site(config(tables))
    assert sync(made, 8).unversioned == 8 * ROWS
    made.app.ingestor.put("demand", "versions", [VersionRecord("v7", START + DAY)], made.now)
    assert made.app.tables.behind(START + 8 * DAY) == {"demand"}
    sync(made, 8)
    assert losses(made) == [15] * 7


def test_versions_that_come_later_do_not_make_unlabelled_rows_look_lost(site, tables):
    tables.add("predictions", "000", predictions(0, version=None))
    tables.add("labels", "000", labels(0)[:2])
    made = site(config(tables))
    sync(made, 2)
    made.app.ingestor.put("demand", "versions", [VersionRecord("v7", START)], made.now)
    assert (sync(made, 2).labelled, losses(made)) == (2, [15])


def test_a_warehouse_is_read_as_far_back_as_labels_come(site, postgres_url):
    tables = PostgresTables(postgres_url)
    add_days(tables, range(1, 20))
    tables.add("predictions", "", predictions(0))
    tables.add("labels", "", labels(0, lag=10))
    made = site(config(tables))
    sync(made, 20)
    tables.add("labels", "", labels(10, label=17, lag=10) + labels(2, label=19, lag=1))
    sync(made, 21)
    assert losses(made) == [15] * 10 + [35] + [15] * 9
    sync(made, 21, full=True)
    assert losses(made)[2] == 45


def test_files_are_read_when_they_change_and_not_otherwise(site, tmp_path, monkeypatch):
    from roigate.engines.file_parts import PartCache

    tables = FileTables(tmp_path)
    add_days(tables, range(30))
    made = site(config(tables))
    sync(made, 30)
    assert not sync(made, 31).changed

    scanned, scan = set(), PartCache.scan
    monkeypatch.setattr(
        PartCache, "scan", lambda self, part, listing: scanned.update(part.files) or scan(self, part, listing)
    )
    add_days(tables, [30])
    sync(made, 31)
    assert min(scanned) >= "day=018"

    tables.add("labels", "late", labels(3, label=17, lag=28))
    assert sync(made, 32).since == START + 3 * DAY
    tables.add("predictions", "001", [row | {"prediction": 11} for row in predictions(1)])
    sync(made, 32)
    assert losses(made) == [15, 10, 15, 35] + [15] * 27


def test_a_loss_plugin_runs_on_files(site, tmp_path):
    (tmp_path / "cubed.py").write_text("def loss(said, true):\n    return abs(said - true) ** 3\n")
    add_days(tables := FileTables(tmp_path), range(2))
    sync(made := site(config(tables, 'loss = "./cubed.py"')), 2)
    assert losses(made) == [27 * ROWS] * 2


def test_served_rows_are_refused_as_records_but_losses_are_taken(site, tmp_path):
    add_days(tables := FileTables(tmp_path), [1])
    made = site(config(tables))
    put = made.app.ingestor.put
    for kind, record in (("predictions", Prediction("a", START, "v1", 3.0)), ("labels", Label("a", 3.0))):
        with pytest.raises(InputError, match="read from its tables"):
            put("demand", kind, [record], made.now)
    put("demand", "losses", [LossRecord(START, "v1", 20, 44)], made.now)
    sync(made, 2)
    assert losses(made) == [44, 15]


def test_ticks_and_the_gate_read_before_they_decide(site, tmp_path):
    add_days(tables := FileTables(tmp_path), range(2))
    made = site(config(tables), dry_run=True, now=START + 2 * DAY)
    loop = Loop(made.app, lambda: made.now)
    assert loop.once().decisions
    assert losses(made) == [15, 15]

    add_days(tables, [2])
    made.now += DAY
    assert not loop._tick(made.now).decisions
    ask_gate(made.app, "demand", made.now)
    assert losses(made) == [15, 15, 15]

    tables.add("labels", "bad", labels(1, label="lots"))
    made.now += DAY
    assert loop.once().decisions
    assert ("demand", "tables") in made.alerts()
    (tmp_path / "labels/day=bad/part.csv").unlink()
    loop.once()
    assert ("demand", "tables") not in made.alerts()
    loop.close()


def test_a_read_that_never_ends_holds_the_model_for_an_hour(site, tmp_path):
    made = site(config(FileTables(tmp_path)))
    assert made.app.tables.behind(START) == made.app.tables.behind(START + DAY / 24) == {"demand"}
    assert not made.app.tables.behind(START + DAY / 23)
    assert "no read has ended" in made.alerts()["demand", "tables"]
