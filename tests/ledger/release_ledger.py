"""Writes the ledger that later versions must open: `python -m tests.ledger.release_ledger`."""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import tests.state_home  # noqa: F401
from roigate.domain.records import Label, Prediction
from roigate.domain.settings.file_format import FileFormat
from roigate.ledger.migrations import known_formats
from roigate.operations import requests
from roigate.operations.gate import ask_gate
from roigate.operations.import_bills import import_bills
from tests.ledger.accidents import forget_use
from tests.operations.test_import_bills import export, row
from tests.site import DAY, START, Site, model_table

RELEASED = Path(__file__).with_name("released")
CONFIG = (
    model_table(train="extra_usd = 10")
    + '[models.demand.promote]\ncommand = ["true"]\n'
    + '[models.fraud]\nloss_value = 4\nschedule = "0 3 * * 1"\n'
    + 'train = {launcher = "external", extra_usd = 60}\n'
)
END = START + 9 * DAY


def first_day():
    """Three rows of `demand`, two of them labelled, with an absolute loss of 2.5 + 4."""
    predictions = [
        Prediction(id, START, "v1", value) for id, value in (("007", 7.5), ("7", 12.0), ("x", 3.0))
    ]
    return {"predictions": predictions, "labels": [Label("007", 10.0), Label("7", 8.0)]}


def fill(site):
    """It ends with two new versions, a billed job, a running one, a gate's answer, a pause and an alert."""
    site.deploy("v1", days_ago=1)
    site.deploy("f1", days_ago=30, model="fraud", cost_usd=55)
    for kind, records in first_day().items():
        site.app.ingestor.put("demand", kind, records, site.now)
    for day in range(1, 10):
        site.workers.at_once = "succeeded" if day < 8 else None
        site.tick(DAY)
        serving = site.status().serving
        site.report({"v1": 90.0, serving: 70.0 + day}, serving, site.now)
    assert ask_gate(site.app, "fraud", site.now).train
    requests.pause(site.app, ["fraud"], site.now, None, "a sale")
    bill = [row(5.5, "i-1", {"roigate:job": site.jobs()[0].id}, day=4)]
    import_bills(site.app.ledger, [export(site, bill)], FileFormat(), site.now)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder), CONFIG)
        fill(site)
        site.close()
        forget_use(site.path)
        with closing(sqlite3.connect(f"{folder}/roigate.db")) as database:
            database.execute("VACUUM")
        with (RELEASED / f"{known_formats()[-1]}.sqlite.gz").open("xb") as file:
            file.write(gzip.compress(Path(folder, "roigate.db").read_bytes(), mtime=0))
