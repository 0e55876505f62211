"""A worker's manifest is input that anyone's code may have written."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roigate.launchers.aws.ec2.result import WorkerResult, read_report
from tests.infra.template import BUCKET
from tests.launchers.cloud import Fate
from tests.launchers.fleet import config_text

GOOD = {"started": True, "done": True, "error": "", "seconds": 90.5, "peak_gib": 1.5}
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3
)
CHANGED = st.dictionaries(st.sampled_from(WorkerResult.__struct_fields__), VALUES, max_size=2)


@given(st.binary() | CHANGED.map(lambda changes: json.dumps(GOOD | changes).encode()))
def test_any_bytes_give_a_sound_report(content):
    report = read_report(content)
    assert all(
        0 <= (amount or 0) <= 1e8 for amount in (report.seconds, report.peak_gib, report.saved_seconds)
    )
    assert (report.error or "").isprintable()
    if report.succeeded:
        assert [json.loads(content)[key] for key in ("started", "done", "error")] == [True, True, ""]


@pytest.mark.parametrize(
    "content",
    [
        b"{}",
        b'{"started": true, "done": true, "seconds": 3}',
        b'{"started": false, "done": true, "error": "", "seconds": 3}',
        b'{"started": true, "done": true, "error": "\xff"}',
        b'{"x":' + b"[" * 16_000,
        json.dumps(GOOD | {"seconds": float("nan")}).encode(),
        json.dumps(GOOD | {"padding": "x" * 70_000}).encode(),
    ],
    ids=lambda content: repr(content[:50]),
)
def test_one_that_is_not_valid_is_a_failure(content):
    report = read_report(content)
    assert report.done
    assert "not valid" in report.error


def test_it_cannot_set_the_price_or_the_artifact(fleet):
    made = fleet(config_text(""))
    made.cloud.fates = [Fate("mute")]
    made.request()
    (job,) = made.tick().running
    claims = GOOD | {"seconds": 9e7, "cost_usd": 0, "artifact": "s3://elsewhere/model"}
    made.cloud.memory.objects[BUCKET, f"results/{job.id}/1/report.json"] = json.dumps(claims).encode()
    job = made.finish(10)
    assert job.outcome.artifact == f"s3://{BUCKET}/results/{job.id}/1/output"
    assert job.cost_usd == pytest.approx(made.cloud.machines[0].usd())
    assert job.outcome.seconds <= 600
