"""Watched folders and S3 prefixes."""

import gzip
import json
import os
import re
import time
from datetime import timedelta

import pytest

from roigate.config.load import load_config
from roigate.domain.errors import InputError, LedgerError
from roigate.domain.records import Label
from roigate.ledger.evidence import ingest
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.operations.check import check_health
from roigate.operations.ingest import deliveries
from roigate.operations.ingest import poll as poll_module
from roigate.operations.requests import pause
from roigate.sources.files import folder as folder_module
from roigate.sources.files import s3 as s3_module
from roigate.sources.files import s3_listing
from roigate.sources.files.pattern import Pattern
from roigate.sources.files.source import FileDelivery
from roigate.wiring.app import App
from tests.operations.ingest.watching import MODELS, labelled, poll, predict
from tests.site import DAY, model_table

pytest_plugins = ["tests.moto_server"]

BUCKET = "roigate-test"
MINUTE = timedelta(minutes=1)


class InFolder:
    def __init__(self, folder):
        self.path, self._root, self._time = "records/", folder / "records", time.time() - 3600
        self._root.mkdir()

    def put(self, name, text):
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        self._time += 2
        os.utime(path, (self._time, self._time))

    def remove(self, name):
        (self._root / name).unlink()

    def contents(self):
        return {str(path): path.read_bytes() for path in self._root.rglob("*") if path.is_file()}


class InBucket:
    def __init__(self, aws):
        self.path, self._s3 = f"s3://{BUCKET}/records/", aws.client("s3")
        self._s3.create_bucket(Bucket=BUCKET)

    def put(self, name, text):
        self._s3.put_object(Bucket=BUCKET, Key=f"records/{name}", Body=text)

    def remove(self, name):
        self._s3.delete_object(Bucket=BUCKET, Key=f"records/{name}")

    def contents(self):
        return {each["Key"]: each["ETag"] for each in self._s3.list_objects_v2(Bucket=BUCKET)["Contents"]}


@pytest.fixture
def folder(tmp_path):
    return InFolder(tmp_path)


@pytest.fixture
def bucket(aws):
    return InBucket(aws)


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def fetched(monkeypatch):
    """The names of the files that are read, in order."""
    names, read = [], FileDelivery.read

    def noted(self, scratch):
        names.append(self.key)
        return read(self, scratch)

    monkeypatch.setattr(FileDelivery, "read", noted)
    return names


def of_labels(store, more=""):
    return f'[sources.logs]\npath = "{store.path}"\nmodel = "demand"\nkind = "labels"\n{more}\n{MODELS}'


def test_each_file_counts_once_and_a_rewritten_one_again(site, state, store, fetched):
    s = site(of_labels(store), state=state)
    predict(s, 4, 5, 6)
    store.put("2026/a b+é.csv", "id,label\n4,13\n")
    store.put("b.jsonl.gz", gzip.compress(b'{"id": 5, "label": 15}\n'))
    for litter in ("_SUCCESS", ".a.csv.crc", "c.csv.part", "_temporary/0/d.csv", "~$e.csv"):
        store.put(litter, "id,label\n6,99\n")
    store.put("empty.csv", "")
    before = store.contents()
    poll(s)
    assert (labelled(s), s.alerts(), store.contents()) == ((2, 8), {}, before)

    s.app.ingestor.put("demand", "labels", [Label("4", 12.0)], s.now)
    s.configure(of_labels(store).replace("sources.logs", "sources.renamed"))
    poll(s)
    assert len(fetched) == 2
    store.put("2026/a b+é.csv", "id,label\n4,13\n")
    poll(s)
    assert labelled(s) == (2, 7), "the same content again must not undo the correction"
    store.put("2026/a b+é.csv", "id,label\n6,14\n")
    poll(s)
    assert labelled(s) == (3, 11)


def test_names_say_the_model_and_kind_and_each_models_columns_apply(site, store):
    columns = '[models.churn.records.columns]\nlabels = { id = "Customer", label = "left" }'
    s = site(f'[sources.all]\npath = "{store.path}{{model}}/{{kind}}/"\n{MODELS}\n{columns}')
    store.put("churn/labels/1.csv", "customer;left\n007;12,5\n")
    store.put(
        "churn/predictions/day=2/1.csv", "id,time,version,prediction\n007,2026-03-02,v,10\n7,2026-03-02,v,3\n"
    )
    store.put("demand/losses/1.csv", "time,version,rows,loss\n2026-03-02,v,40,6\n")
    store.put("another-team/labels/1.csv", "not ours")
    store.put("demand/notes.txt", "not records")
    poll(s)
    assert (labelled(s, "churn"), labelled(s), s.alerts()) == ((1, 2.5), (40, 6), {})


def test_a_bad_file_is_named_once_blocks_no_other_and_is_taken_when_mended(site, state, store, fetched):
    s = site(of_labels(store), state=state)
    predict(s, 4, 5, 6)
    store.put("a.csv", "id,label\n4,13\n5,inf\n")
    store.put("b.csv", "id,label\n6,12\n")
    store.put("c.png", b"\x89PNG\x00\xff")
    for _ in range(3):
        poll(s, 5 * DAY)
    message = s.alerts()["demand", "files-refused:logs"]
    assert f"{store.path}a.csv, line 3" in message and "c.png" in message and "2 files" in message
    assert (labelled(s), fetched) == ((1, 2), ["a.csv", "b.csv", "c.png"])
    store.put("a.csv", "id,label\n4,13\n5,14\n")
    store.remove("c.png")
    poll(s)
    assert (labelled(s), s.alerts()) == ((3, 9), {})


@pytest.fixture
def loads(monkeypatch):
    """How many files each attempt to load held."""
    sizes, load = [], deliveries.load_deliveries

    def noted(config, ingestor, source, contents, *arguments):
        sizes.append(len(contents))
        load(config, ingestor, source, contents, *arguments)

    monkeypatch.setattr(deliveries, "load_deliveries", noted)
    return sizes


def test_small_files_are_committed_together_and_a_bad_one_is_refused_alone(site, state, folder, loads):
    s = site(of_labels(folder), state=state)
    predict(s, *range(50))
    for id in range(24):
        folder.put(f"{id}.csv", f"id,label\n{id},13\n")
    poll(s)
    assert (loads, labelled(s)) == ([24], (24, 72))
    for id in range(24, 48):
        folder.put(f"{id}.csv", f"id,label\n{id},13\n" + "49,cat\n" * (id == 30))
    folder.put("correction.csv", "id,label\n47,15\n")
    poll(s)
    assert labelled(s) == (47, 143) and len(loads) < 16
    assert "1 file that" in (message := s.alerts()["demand", "files-refused:logs"])
    assert "records/30.csv, line 3" in message


@pytest.mark.parametrize(
    ("sure", "unsure", "setting"),
    [
        ("id,label,time\n4,13,31/01/2026\n", "id,label,time\n5,13,01/02/2026\n", "--date-order"),
        ("id;label\n4;13,0\n", "id;label\n5;1.250\n", "--decimal"),
        ("id;label\n4;13.0\n", "id;label\n5;1.250\n", "--decimal"),
    ],
)
def test_one_file_does_not_settle_how_another_is_read(site, folder, sure, unsure, setting):
    s = site(of_labels(folder))
    predict(s, 4, 5)
    folder.put("a.csv", sure)
    folder.put("b.csv", unsure)
    poll(s)
    assert labelled(s) == (1, 3)
    assert re.search(rf"b\.csv, line 2: .*{setting}", s.alerts()["demand", "files-refused:logs"])


def test_partition_folders_give_columns_and_a_named_column_must_be_in_every_file(site, folder):
    columns = '[models.demand.records.columns]\npredictions = { time = "day", weight = "w" }'
    s = site(of_labels(folder).replace('"labels"', '"predictions"') + columns)
    folder.put("day=2026-03-01/version=7/a.csv", "id,prediction,w\n4,10,2\n")
    folder.put("day=2026-03-02/version=7/a.csv", "id,prediction\n5,10\n")
    poll(s)
    s.app.ingestor.put("demand", "labels", [Label("4", 13.0), Label("5", 13.0)], s.now)
    assert labelled(s) == (1, 6)
    assert "2026-03-02/version=7/a.csv has no column 'w'" in s.alerts()["demand", "files-refused:logs"]


def test_a_refused_file_is_tried_again_when_the_settings_change(site, folder):
    s = site(of_labels(folder))
    predict(s, 4, 5)
    folder.put("a.csv", "id,label\n4,13\n5,cat\n")
    poll(s)
    s.configure(of_labels(folder, "skip_bad_rows = true"))
    assert s.alerts()
    poll(s)
    assert (labelled(s), s.alerts()) == ((1, 3), {})


def test_the_newest_file_has_the_last_word_whatever_its_name(site, folder):
    s = site(of_labels(folder))
    predict(s, 4)
    for name, label in (("m.csv", 12), ("z.csv", 13), (os.fsdecode(b"caf\xe9.csv"), 17)):
        folder.put(name, f"id,label\n4,{label}\n")
    poll(s)
    assert labelled(s) == (1, 7)


def test_a_file_is_left_until_it_has_rested_and_longer_if_it_ends_mid_line(site, folder, tmp_path):
    s, path = site(of_labels(folder, 'settle = "1m"')), tmp_path / "records/a.csv"
    predict(s, 4)

    def after(text, seconds):
        path.write_text(text)
        os.utime(path, (time.time() - seconds,) * 2)
        poll(s)
        return labelled(s)

    assert after("id,label\n4,12\n", 5) == (0, 0)
    assert after("id,label\n4,12", 90) == (0, 0)
    assert after("id,label\n4,125\n", 90) == (1, 115)
    assert after("id,label\n4,126", 31 * 60) == (1, 116)


def test_a_file_that_grows_while_it_is_read_is_not_taken_half(site, folder, monkeypatch):
    s, copy = site(of_labels(folder)), folder_module.shutil.copyfile
    predict(s, 4, 5)
    folder.put("a.csv", "id,label\n4,13\n")
    with monkeypatch.context() as patch:
        grow = lambda *paths: (copy(*paths), folder.put("a.csv", "id,label\n4,13\n5,14\n"))  # noqa: E731
        patch.setattr(folder_module.shutil, "copyfile", grow)
        poll(s)
    assert (labelled(s), s.alerts()) == ((0, 0), {})
    poll(s)
    assert labelled(s) == (2, 7)


def test_an_object_replaced_after_the_listing_is_taken_by_the_next_poll(site, bucket, aws):
    s = site(of_labels(bucket))
    predict(s, 4)
    bucket.put("a.csv", "id,label\n4,13\n")
    aws.before = lambda call: call.action == "s3:GetObject" and bucket.put("a.csv", "id,label\n4,15\n")
    poll(s)
    assert (labelled(s), s.alerts()) == ((0, 0), {})
    poll(s)
    assert labelled(s) == (1, 5)


@pytest.mark.parametrize("staged", [False, True])
def test_of_two_replicas_that_read_one_file_only_one_applies_it(site, state, folder, monkeypatch, staged):
    monkeypatch.setattr(ingest, "MAX_RECORDS", 1 if staged else 100)
    s, fetch = site(of_labels(folder), state=state), folder_module.Folder.fetch
    predict(s, 4, 5)
    folder.put("a.csv", "id,label\n4,13\n5,14\n")

    def overtaken(*arguments):
        monkeypatch.setattr(folder_module.Folder, "fetch", fetch)
        with App(load_config(s.path)) as rival:
            poll_module.poll_sources("files", rival, s.now)
            rival.ingestor.put("demand", "labels", [Label("4", 12.0)], s.now)
        fetch(*arguments)

    monkeypatch.setattr(folder_module.Folder, "fetch", overtaken)
    poll(s)
    s.app.ingestor.catch_up(s.now)
    assert (labelled(s), s.alerts()) == ((2, 6), {})


def test_a_file_whose_write_fails_is_neither_lost_nor_called_bad(site, state, folder, monkeypatch):
    def full(*_):
        raise LedgerError("the disk is full")

    s = site(of_labels(folder), state=state)
    predict(s, 4)
    folder.put("a.csv", "id,label\n4,13\n")
    with monkeypatch.context() as patch, pytest.raises(LedgerError):
        patch.setattr(EvidenceWriter, "apply", full)
        poll(s)
    poll(s)
    assert (labelled(s), s.alerts()) == ((1, 3), {})


def test_a_file_that_cannot_be_fetched_is_tried_ever_more_rarely_then_no_more(site, bucket, aws, fetched):
    s = site(of_labels(bucket))
    predict(s, 4)
    aws.client("s3").put_object(Bucket=BUCKET, Key="records/a.csv", Body="id,label\n", StorageClass="GLACIER")
    bucket.put("b.csv", "id,label\n4,13\n")
    for _ in range(5):
        poll(s, MINUTE)
    assert (fetched.count("a.csv"), labelled(s)) == (3, (1, 3))
    for _ in range(12):
        poll(s, 3 * DAY)
    assert fetched.count("a.csv") == deliveries.MAX_TRIES
    assert "records/a.csv failed with InvalidObjectState" in s.alerts()["demand", "files-refused:logs"]


def test_a_source_that_fails_has_an_incident_of_its_own_until_it_is_removed(site, folder, aws):
    broken = {"typo": "recrods", "lost": "s3://roigate-test/records/"}
    tables = "".join(
        f'[sources.{n}]\npath = "{p}"\nmodel = "churn"\nkind = "labels"\n' for n, p in broken.items()
    )
    s = site(tables + of_labels(folder))
    predict(s, 4)
    folder.put("a.csv", "id,label\n4,13\n")
    poll(s)
    assert labelled(s) == (1, 3)
    assert "recrods: No such file" in s.alerts()["", "files-failing:typo"]
    assert "NoSuchBucket" in s.alerts()["", "files-failing:lost"]
    s.configure(MODELS)
    poll(s)
    assert s.alerts() == {}


def test_a_backlog_is_finished_in_rounds_and_given_up_on_a_reload(site, folder, fetched, monkeypatch):
    monkeypatch.setattr(poll_module, "ROUND_SECONDS", 0)
    monkeypatch.setattr(deliveries, "GROUP_FILES", 1)
    s = site(of_labels(folder))
    predict(s, 4, 5, 6)
    for id in (4, 5, 6):
        folder.put(f"{id}.csv", f"id,label\n{id},13\n")
    old = s.app
    old.close(keep_ledger=True)
    poll_module.poll_sources("files", old, s.now)
    assert fetched == []
    s.restart()
    poll(s)
    assert labelled(s) == (3, 9)


@pytest.mark.parametrize("operator_pauses", [False, True])
def test_a_tick_in_the_middle_of_a_backlog_launches_nothing(site, folder, monkeypatch, operator_pauses):
    source = f'tick = "1ms"\n[sources.logs]\npath = "{folder.path}"\nmodel = "demand"\nkind = "versions"\n'
    s, load = (
        site(source + model_table(policy="never", more='max_age = "30d"')),
        deliveries.DeliveryProcessor.take_some,
    )
    for weeks in range(10, -1, -1):
        folder.put(f"{weeks}.csv", f"version,serving_from\nv{weeks},{s.now - 7 * weeks * DAY}\n")

    def load_and_tick(self, waiting):
        (delivery,) = load(self, waiting)
        s.tick()
        if operator_pauses and delivery.key == "5.csv":
            pause(s.app, ["demand"], s.now, DAY, "a change freeze")
        return [delivery]

    monkeypatch.setattr(deliveries, "GROUP_FILES", 1)
    monkeypatch.setattr(deliveries.DeliveryProcessor, "take_some", load_and_tick)
    poll(s)
    s.tick()
    assert s.jobs() == [] and any(each.decision.blocked for each in s.decisions())
    assert (s.last().guard == "pause") == operator_pauses


def test_a_large_prefix_costs_one_request_a_poll_and_is_listed_in_full_now_and_then(
    site, bucket, aws, monkeypatch
):
    for module in (s3_module, s3_listing):
        monkeypatch.setattr(module, "KEYS_PER_PAGE", 2)
    s = site(of_labels(bucket))
    predict(s, *range(40))
    for id in range(20, 33):
        bucket.put(f"{id}.csv", f"id,label\n{id},13\n")
    poll(s)
    bucket.put("33.csv", "id,label\n33,13\n")
    bucket.put("11.csv", "id,label\n11,15\n")
    s.restart()
    aws.calls.clear()
    poll(s, MINUTE)
    assert ([call.action for call in aws.calls], labelled(s)) == (["s3:ListBucket", "s3:GetObject"], (14, 42))
    poll(s, MINUTE)
    assert labelled(s) == (15, 47)


def test_tick_waits_for_a_file_that_was_just_written_and_passes_over_its_own(roigate, tmp_path):
    source = '[sources.here]\npath = "."\nmodel = "demand"\nkind = "losses"\nsettle = "3s"\n'
    (tmp_path / "roigate.toml").write_text(source + MODELS)
    (tmp_path / "a.csv").write_text("time,version,rows,loss\n2026-03-02,v,40,6\n")
    assert not [
        each for each in json.loads(roigate("tick", "--json").stdout)["alerts"] if "files" in each["kind"]
    ]
    (version,) = json.loads(roigate("status", "demand", "--json").stdout)["models"][0]["versions"]
    assert (version["labelled"], version["loss"]) == (40, 6)


@pytest.mark.parametrize(
    ("path", "root", "taken", "left"),
    [
        ("logs/labels", "logs", ["labels", "labels/a/b.csv"], ["labels-old/b.csv"]),
        ("./logs/", "logs", ["a.csv", "a/b.csv"], ["a/.b.csv"]),
        ("/logs/*.csv", "/logs", ["a.csv"], ["a/b.csv", "a.csv.gz", "acsv"]),
        ("logs/day=*/**/part-*", "logs", ["day=2/part-0", "day=2/a/part-0"], ["part-0", "day=2/_a/part-0"]),
        ("_out[1]/{model}_{kind}.csv", "_out[1]", ["my_model_labels.csv"], ["a_notes.csv"]),
        ("logs/_out", "logs", ["_out/a.csv"], ["_out/_SUCCESS"]),
        ("s3://bucket", "", ["a/b.csv"], ["a_$folder$"]),
        ("s3://bucket/logs/labels-*", "logs/", ["labels-2.csv"], ["losses-2.csv"]),
    ],
)
def test_patterns(path, root, taken, left):
    pattern = Pattern.of(path)
    assert (pattern.root, [name for name in taken + left if pattern.read(name)]) == (root, taken)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "either path or queue"),
        ('path = "a/"\nmodel = "demand"', "set kind, or put {kind}"),
        ('path = "{model}/{kind}"\nmodel = "demand"', "either set model"),
        ('path = "{name}/"', "{name} means nothing"),
        ('path = "gs://bucket/a"', "write a folder"),
        ('path = "{kind}/"\nmodel = "demnd"', "no table [models.demnd]"),
        ('queue = "my-queue"', "the queue's URL"),
        ('pth = "a/"', "did you mean path?"),
    ],
)
def test_a_wrong_source_is_explained(tmp_path, table, cause):
    (tmp_path / "roigate.toml").write_text(f"[sources.logs]\n{table}\n{MODELS}")
    with pytest.raises(InputError, match=r"sources\.logs") as caught:
        load_config(tmp_path / "roigate.toml")
    assert cause in str(caught.value)


def checked(s):
    return [
        (each.level, each.message) for each in check_health(s.app, s.now) if each.subject == "sources.logs"
    ]


def test_check_tries_a_source_and_takes_nothing(site, store, fetched):
    s = site(of_labels(store))
    assert checked(s) == [("warning", f"{store.path} matches no file of a configured model yet")]
    store.put("monday.csv", "id,label\n4,13\n")
    assert checked(s) == [("ok", f"it can be listed, and holds {store.path}monday.csv")]
    s.configure(of_labels(store).replace(BUCKET, "misspelt").replace('"records/', '"misspelt/'))
    assert [(level, "misspelt" in message) for level, message in checked(s)] == [("error", True)]
    assert fetched == []
