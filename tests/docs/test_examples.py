"""Every example in the manual is run from the page's own text. `reader.NOT_RUN` lists the exceptions.

A page that needs something prepared has a test named after it. All others run in an empty folder.
"""

import gzip
import json
import re
import shutil
import threading
from contextlib import closing

import numpy as np
import pytest
import yaml
from werkzeug import Request, Response
from werkzeug.serving import make_server

from roigate.simulation.generators import Phase, generate
from tests.daemon.server import Server
from tests.docs.pages import PAGES, blocks, examples, fenced
from tests.docs.reader import NOT_RUN, Reader, runnable
from tests.ledger.databases import new_database, run_sql
from tests.moto_server import SETUP_KEY
from tests.operations.alerts.hook import Hook
from tests.pricing.test_feeds import product

pytest_plugins = ["tests.moto_server"]

DAEMON = "http://127.0.0.1:8750"
LOGS = "python examples/first_audit/make_logs.py"
needs_aws_cli = pytest.mark.skipif(not shutil.which("aws"), reason="the AWS CLI is not installed")
PREPARED = set()


def on(name):
    """Gives a test the `reader` of this page."""
    PREPARED.add(name)
    return pytest.mark.parametrize("name", [name])


@pytest.fixture
def reader(name, tmp_path):
    return Reader(PAGES[name], tmp_path)


def write_stream(path, rows):
    stream = generate([Phase("incremental", rows, size=2.0)], features=3, seed=5)
    np.savetxt(path, np.column_stack([stream.x, stream.y]), "%.5f", ",", header="a,b,c,target", comments="")


@on("README.md")
def test_the_first_audit(reader):
    reader.shell(LOGS)
    assert "Retraining pays if a unit of loss costs over" in " ".join(reader.follow()[-1].split())


@on("docs/getting-started.md")
def test_the_walk_from_logs_to_launching(reader):
    _, _, audit, dry_run, dry_gate, gate, launch = reader.follow()
    assert "demand: slow-down" in audit
    assert re.search(r"saves about \$2\d\d a month", " ".join(audit.split()))
    assert "demand: hold" in dry_run
    assert "the gate would skip" in dry_gate and "my pipeline trains" in dry_gate
    assert gate.startswith("skip: ") and "my pipeline trains" not in gate
    assert "succeeded" in launch
    assert "Booked $120.00" in dry_gate and "$240.00 spent" in launch
    verify = reader.shell("cd trial; roigate audit --verify")
    assert re.search(r"Replayed \d+ decisions?: 0 differ", verify)
    assert len(list(reader.folder.glob("trial/roigate-work/**/forecast.json"))) == 1
    assert (reader.folder / "trial/audit.html").exists()


@on("docs/records.md")
def test_records_by_file_and_http(reader):
    import duckdb

    reader.write("predictions.csv", "id,time,version,prediction\norder-17,2026-03-02,v7,39.5\n")
    duckdb.sql("SELECT 'order-16' AS id, 3 AS label").write_parquet(str(reader.folder / "labels.parquet"))
    with Server(reader.folder, "[models.demand]") as server:
        reader.stand_ins[DAEMON] = f"http://127.0.0.1:{server.port}"
        reader.follow()
    assert server.totals("demand") == {"v7": (1, 1, 2.5)}


@needs_aws_cli
@on("docs/sources.md")
def test_the_queue_and_the_client(reader, aws):
    queue = aws.client("sqs").create_queue(QueueName="records")["QueueUrl"]
    with Server(reader.folder, "[models.demand]") as server:
        reader.stand_ins[DAEMON] = f"http://127.0.0.1:{server.port}"
        reader.env |= {"QUEUE": queue, "AWS_ACCESS_KEY_ID": SETUP_KEY}
        reader.follow()
    assert server.totals("demand") == {"v7": (1, 1, 2.5)}
    # The message that the page sends is one that the daemon takes.
    reader.write(
        "roigate.toml", f'state = "sqlite:///other.db"\nmodels.demand = {{}}\nsources.live.queue = "{queue}"'
    )
    assert "No prediction matches 1 label." in reader.shell("roigate tick; roigate audit")


@needs_aws_cli
@pytest.mark.filterwarnings("ignore:Tried to parse AWS..S3..BucketPolicy")
@on("docs/aws.md")
def test_the_stack(reader, aws):
    reader.env["AWS_ACCESS_KEY_ID"] = SETUP_KEY
    reader.stand_ins["vpc-0123"] = aws.client("ec2").describe_vpcs()["Vpcs"][0]["VpcId"]
    reader.follow()
    assert len(aws.client("sns").list_topics()["Topics"]) == 1


@on("docs/monitoring.md")
def test_the_test_alert(reader, aws):
    aws.client("sns").create_topic(Name="roigate")
    reader.write("roigate.toml", blocks(reader.page, "toml")[0])
    with closing(Hook()) as hook:
        reader.stand_ins["https://hooks.slack.com/services/..."] = hook.url
        assert reader.follow()[0].count("accepted a test message") == 2
    assert hook.titles == ["Test"]


@on("docs/postgresql.md")
def test_postgresql_and_backups(reader, postgres_server):
    main, spare, moved = f"{postgres_server}/roigate", *(new_database(postgres_server) for _ in range(2))
    reader.write("roigate.toml", "[models.demand]")
    reader.env |= {"PGHOST": "127.0.0.1", "PGPORT": postgres_server.rpartition(":")[2], "PGUSER": "roigate"}
    # The section on moving starts from another ledger than the one that the first section makes.
    ours = "postgresql://roigate@db.internal/roigate"
    reader.stand_ins = {
        f"{ours} --move\nexport ROIGATE_STATE={ours}": f"{moved} --move\nexport ROIGATE_STATE={moved}",
        ours: main,
        "postgresql://roigate@spare/roigate": spare,
    }
    first, _, last = reader.follow()
    assert '"leader"' in first and '"leader"' in last
    assert (reader.folder / "monday.db").exists()
    assert run_sql(spare, "SELECT name FROM models") == [("demand",)]


@Request.application
def price_list(request):
    """GetProducts, which moto lacks."""
    products = [
        product(1.006, instanceType="g5.2xlarge"),
        product(0.08, "GB-Mo", usagetype="EBS:VolumeUsage.gp3"),
        product(0.005, "IOPS-Mo", usagetype="EBS:VolumeP-IOPS.gp3"),
        product(40.96, "GiBps-mo", usagetype="EBS:VolumeP-Throughput.gp3"),
        product(0.005, usagetype="USE1-PublicIPv4:InUseAddress"),
    ]
    return Response(json.dumps({"PriceList": list(map(json.dumps, products))}))


@on("docs/prices.md")
def test_prices(reader, aws):
    server = make_server("127.0.0.1", 0, price_list)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    reader.env["AWS_ENDPOINT_URL_PRICING"] = f"http://127.0.0.1:{server.port}"
    try:
        assert "g5.2xlarge" in reader.follow()[1]
    finally:
        server.shutdown()
    reader.write("mine.csv", blocks(reader.page, "csv")[0])
    assert "$2.01" in reader.shell("roigate price --instance-type g5.xlarge --duration 2h --prices mine.csv")


@on("docs/simulation.md")
def test_simulations(reader):
    write_stream(reader.folder / "history.csv", 1_000)
    reader.follow(compare=False)
    assert {page.name for page in reader.folder.glob("*.html")} == {"simulation.html", "sweep.html"}


@on("docs/simulation.md")
def test_the_table_is_what_the_catalyst_data_gives(reader, shared):
    reader.write("history.csv", gzip.decompress((shared / "streams/catalyst.csv.gz").read_bytes()).decode())
    reader.follow(first=1)


@on("docs/paper-experiment.md")
def test_the_paper_s_experiment(reader):
    write_stream(reader.folder / "catalyst.csv.gz", 5_808)
    reader.follow()
    assert (reader.folder / "paper.html").exists()


@pytest.mark.parametrize(
    "name",
    [name for name, page in PAGES.items() if name not in PREPARED and any(map(runnable, examples(page)))],
)
def test_a_page_that_needs_nothing(reader):
    reader.follow()


@pytest.mark.parametrize("name", PAGES)
def test_no_block_escapes(name):
    """TOML is loaded in test_manual.py, and the CSV above. Text is output or a diagram."""
    assert {language for language, _ in fenced(PAGES[name])} <= {
        "sh",
        "console",
        "python",
        "toml",
        "yaml",
        "csv",
        "text",
    }
    assert all(map(yaml.safe_load, blocks(PAGES[name], "yaml")))


def test_every_exception_is_still_needed():
    lines = [line for page in PAGES.values() for each in examples(page) for line in each.code.splitlines()]
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in lines)] == []
