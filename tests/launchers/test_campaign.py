"""A quick part of the fault campaign. `python -m tests.benchmarks.faults` runs the whole."""

from collections import Counter
from contextlib import closing

import pytest

from roigate.launchers.aws.client import boto_client
from tests.launchers.campaign import Campaign, without_reservations, without_tokens
from tests.launchers.fleet import prepare_account
from tests.launchers.mishaps import KINDS, without_the_ledger_rule
from tests.launchers.pipelines import create_pipeline

pytest_plugins = ["tests.moto_server"]


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    with closing(Campaign(tmp_path_factory.mktemp("campaign"))) as made:
        yield made


@pytest.mark.long
@pytest.mark.timeout(900)
def test_no_schedule_breaks_a_promise(campaign):
    verdicts = {seed: campaign.run(seed) for seed in range(45)}
    assert {seed: verdict.broken for seed, verdict in verdicts.items() if verdict.broken} == {}
    met = sum((verdict.counts for verdict in verdicts.values()), Counter())
    kinds = ("crash", "rival", "lost-reply", "late", "throttle", "capacity", "quota", "listed late")
    kinds += ("executions", "quota filled by our workers", "pods", "pod: interrupted", "expired")
    assert [kind for kind in (*kinds, *KINDS, "worker: interrupted", "job succeeded") if met[kind] < 2] == []


def test_a_schedule_over_moto_breaks_none(campaign, aws):
    prepare_account(aws)
    create_pipeline(aws)
    clients = {
        service: boto_client(service, "us-east-1", False) for service in ("ec2", "ssm", "s3", "sagemaker")
    }

    def uses_both(verdict):
        return all(verdict.counts[kind] for kind in ("instances", "executions"))

    seed = next(
        s for s in range(45) if uses_both(found := campaign.run(s)) and found.counts["job succeeded"] > 2
    )
    verdict = campaign.run(seed, clients.get, aws.client("s3"))
    assert (verdict.broken, uses_both(verdict)) == ({}, True)
    assert verdict.counts["job succeeded"] >= 2


@pytest.mark.parametrize(
    ("alter", "promise"),
    [
        (without_tokens, "duplicate worker"),
        (without_reservations, "budget overrun"),
    ],
)
def test_it_fails_when_a_safeguard_is_taken_out(campaign, alter, promise):
    assert any(promise in campaign.run(seed, alter=alter).broken for seed in range(40))


def test_it_fails_when_any_ledger_may_spend(campaign):
    with without_the_ledger_rule():
        assert any("model budget overrun" in campaign.run(seed).broken for seed in range(40))
