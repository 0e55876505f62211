"""Installations on the fault layer."""

from contextlib import ExitStack
from functools import cache

import pytest

from roigate.launchers import registry
from roigate.launchers.aws.client import boto_client
from tests.launchers.fleet import Fleet, prepare_account
from tests.launchers.in_memory import InMemory
from tests.launchers.kubernetes.in_memory import InMemoryCluster
from tests.launchers.kubernetes.nodes import CloudWithCluster
from tests.launchers.pipelines import create_pipeline
from tests.site import START

_client = cache(lambda service: boto_client(service, "us-east-1", False))


@pytest.fixture
def cluster():
    return InMemoryCluster()


@pytest.fixture
def fleet(request, tmp_path, cluster):
    """Makes a `Fleet` from a config's text: over moto if the test also takes `aws`, else in memory."""
    made, connections = [], ExitStack()

    def make(text):
        if "aws" in request.fixturenames:
            server = request.getfixturevalue("aws")
            prepare_account(server)
            create_pipeline(server)
            cloud = CloudWithCluster(_client, START, server.client("s3"))
            server.calls.clear()
        else:
            memory = InMemory()
            cloud = CloudWithCluster(lambda _: memory, START)
            cloud.memory = memory
        cloud.cluster, cloud.runs_commands = cluster, True
        connections.enter_context(cloud.connected(tmp_path))
        made.append(Fleet(tmp_path, text, cloud))
        return made[-1]

    with connections:
        yield make
    for each in made:
        each.app.close()


@pytest.fixture
def batch_installed(tmp_path_factory, monkeypatch):
    """Another package, whose entry point adds the launcher `batch`."""
    folder = tmp_path_factory.mktemp("site-packages")
    (record := folder / "roigate_batch-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: roigate-batch\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "[roigate.launchers]\nbatch = tests.launchers.outside_launcher:BATCH\n"
    )
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(registry, "_LOADED", {})
