"""Fleets that train in pods."""

import json

import pytest

from tests.launchers.fleet import config_text
from tests.launchers.kubernetes.nodes import train_table

TRAIN = 'echo 0.25 > "$ROIGATE_OUTPUT/weights"'


@pytest.fixture
def pods(fleet, tmp_path):
    """Makes a fleet whose one model trains by a shell script, in pods that meet these fates."""

    def make(*fates, script=TRAIN, more=""):
        made = fleet(
            config_text(train_table(tmp_path, f"command = {json.dumps(['sh', '-c', script])}\n{more}"))
        )
        made.cloud.fates = list(fates)
        return made

    return make


def launch(fleet):
    fleet.request()
    (job,) = fleet.tick().running
    return job
