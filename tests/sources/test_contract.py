"""What every type of source must do: roigate's own, and that of docs/sources.md, installed from outside."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from roigate.config.load import load_config
from roigate.domain.errors import InputError, LedgerError
from roigate.domain.records import Label
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.operations.check import check_health
from roigate.sources.registry import BUILT_IN, source_names, source_type
from roigate.sources.sqs import queue as queue_module
from tests.docs.pages import PAGES, examples
from tests.operations.ingest.test_files import InFolder
from tests.operations.ingest.test_queues import Queues
from tests.operations.ingest.watching import MODELS, labelled, poll, predict

pytest_plugins = ["tests.moto_server"]


def install(folder, entry="outbox = my_outbox:OUTBOX", package="my_outbox"):
    info = folder / f"{package}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[roigate.sources]\n{entry}\n")


@pytest.fixture(autouse=True)
def packages(tmp_path, monkeypatch):
    install(folder := tmp_path / "site-packages")
    (code,) = [each.code for each in examples(PAGES["docs/sources.md"]) if "SourceType(" in each.code]
    (folder / "my_outbox.py").write_text(code)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(queue_module, "WAIT_SECONDS", 0)
    yield folder
    sys.modules.pop("my_outbox", None)


def files(request, folder):
    store = InFolder(folder)
    return 'path = "records/"', lambda body: store.put(f"{len(store.contents())}.json", body)


def sqs(request, folder):
    queues = Queues(request.getfixturevalue("aws"), receives=5)
    return f'queue = "{queues.url}"', queues.send


def outbox(request, folder):
    def run(sql, *values):
        with closing(sqlite3.connect(folder / "outbox.db")) as database, database:
            database.execute(sql, values)

    run("CREATE TABLE outbox (id INTEGER PRIMARY KEY, body TEXT)")
    return 'database = "outbox.db"', lambda body: run("INSERT INTO outbox (body) VALUES (?)", body)


FEEDS = {"files": files, "sqs": sqs, "outbox": outbox}
"""For each type: its own keys, and a way to give it a delivery."""


class Watched:
    def __init__(self, request, site, folder):
        self.type = source_type(request.param)
        keys, self._send = FEEDS[request.param](request, folder)
        self.table = f'[sources.s]\ntype = "{request.param}"\nmodel = "demand"\nkind = "labels"\n{keys}\n'
        self.site = site(self.table + MODELS)
        predict(self.site, 4, 5, 6)

    def send(self, *labels):
        self._send(json.dumps([{"id": id, "label": label} for id, label in labels]))


@pytest.fixture(params=[*BUILT_IN, "outbox"])
def source(request, site, tmp_path):
    return Watched(request, site, tmp_path)


def test_every_type_in_the_registry_is_tested():
    assert source_names() == list(FEEDS)


def test_a_delivery_counts_once_and_undoes_no_later_correction(source):
    s = source.site
    source.send((4, 13), (5, 15))
    poll(s)
    assert labelled(s) == (2, 8)
    s.app.ingestor.put("demand", "labels", [Label("4", 12.0)], s.now)
    s.restart()
    source.send((6, 14))
    poll(s)
    assert (labelled(s), s.alerts()) == ((3, 11), {})


def test_a_bad_delivery_is_refused_whole_and_alone(source):
    source.send((4, 13))
    source.send((5, 19), (6, "cat"))
    source.send((6, 14))
    poll(source.site)
    (((_, kind), message),) = source.site.alerts().items()
    assert (labelled(source.site), kind) == ((2, 7), f"{source.type.family}-refused:s")
    assert "cat" in message


def test_a_delivery_whose_write_fails_comes_again(source, monkeypatch):
    def full(*_, **__):
        raise LedgerError("the disk is full")

    source.send((4, 13))
    with monkeypatch.context() as patch, pytest.raises(LedgerError):
        patch.setattr(EvidenceWriter, "__init__", full)
        poll(source.site)
    poll(source.site)
    assert (labelled(source.site), source.site.alerts()) == ((1, 3), {})


def test_check_asks_the_source_and_takes_nothing(source):
    s = source.site
    source.send((4, 13))
    assert [each.level for each in check_health(s.app, s.now) if each.subject == "sources.s"] == ["ok"]
    assert labelled(s) == (0, 0)
    poll(s)
    assert labelled(s) == (1, 3)


def test_a_key_of_another_type_is_an_error(source):
    every = {key for name in source_names() for key in source_type(name).settings.model_fields}
    for key in every - source.type.settings.model_fields.keys():
        source.site.path.write_text(f'{source.table}{key} = "1"\n{MODELS}')
        with pytest.raises(InputError, match=rf"sources\.s: {key} (applies only to|is an unknown key)"):
            load_config(source.site.path)


@pytest.mark.parametrize(
    ("entry", "table", "cause"),
    [
        ("", 'type = "kafka"', "use one of files, sqs, outbox"),
        ("", 'type = "outbox"', "sources.s.database: Field required"),
        ("", 'type = "outbox"\ndatabse = "a"', "did you mean database?"),
        ("outbox = json:loads", 'type = "outbox"', "json:loads and my_outbox:OUTBOX are both installed"),
        ("odd = json:loads", 'type = "odd"', "must be a SourceType"),
        ("odd = not_installed:ODD", 'type = "odd"', "cannot be loaded: ModuleNotFoundError"),
    ],
)
def test_a_wrong_type_is_explained(tmp_path, packages, entry, table, cause):
    install(packages, entry, "another")
    (tmp_path / "roigate.toml").write_text(f"[sources.s]\n{table}\n{MODELS}")
    with pytest.raises(InputError) as caught:
        load_config(tmp_path / "roigate.toml")
    assert cause in str(caught.value)
