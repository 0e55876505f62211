"""What a job on EC2 is quoted, what it is booked at, and what is learnt from it."""

from dataclasses import replace

import pytest

from roigate.control.candidates import observe_and_quote
from roigate_pricing import FixedPrices
from tests.launchers.cloud import DISK_AND_ADDRESS_PER_HOUR as BESIDE
from tests.launchers.cloud import MINUTE, SPOT, Fate
from tests.launchers.fleet import PRICES, config_text

ON_DEMAND_ONLY = 'markets = ["on-demand"]'


def quote(made, model="demand"):
    return observe_and_quote(made.start(), model, made.cloud.now)[1].quote


def test_the_quote_and_the_bill_of_an_on_demand_job(fleet):
    made = fleet(config_text(f'{ON_DEMAND_ONLY}\nduration = "25m"\nnetwork_gb = 3'))
    job = made.retrain(minutes=0.25)
    assert job.quote.usd == pytest.approx((0.096 + BESIDE) * 30 / 60 + 3 * 0.09)
    # 40 minutes of timeout, 20 of overhead and 12 to stop it, on the next type if the best is sold out.
    assert job.quote.worst_usd == pytest.approx((0.1 + BESIDE) * 72 / 60 + 3 * 0.09)
    outcome = job.outcome
    assert outcome.cost.compute_usd == pytest.approx((0.096 + BESIDE) * 20 / 60)
    assert (outcome.cost.network_usd, outcome.cost.ram_hours) == pytest.approx((0.27, 1.5 * 18 / 60))
    assert (outcome.market, outcome.resources) == ("on-demand", ("i-1", "vol-1", "eni-1"))
    assert outcome.artifact == f"s3://roigate-test/results/{job.id}/1/output"
    assert quote(made).seconds == pytest.approx((5 + 18) * 60)


def test_a_dry_run_needs_no_bucket_and_makes_no_call(fleet):
    text = config_text("", dry_run=True).replace('bucket = "roigate-test"', "")
    made = fleet(text.replace('instance_profile = "worker"', ""))
    assert (made.retrain().status, made.cloud.calls) == ("rehearsed", {})


def test_an_interrupted_job_resumes_and_its_first_hour_is_refunded(fleet):
    made = fleet(config_text('checkpoint_interval = "5m"'))
    made.cloud.fates = [Fate("interrupted", 13, saved_minutes=10), Fate(minutes=8)]
    job = made.retrain(minutes=1)
    first, second = made.cloud.machines
    assert "attempt=2" in second.request["UserData"]
    assert job.cost_usd == pytest.approx(BESIDE * 15 / 60 + (SPOT[second.zone] + BESIDE) * 10 / 60)
    assert job.outcome.seconds == (10 + 8) * 60
    assert (job.status, job.outcome.resources[::3]) == ("succeeded", (first.id, second.id))


@pytest.mark.parametrize(
    ("train", "markets", "status"),
    [
        ("retries = 2", ["spot", "spot", "on-demand"], "succeeded"),
        ('retries = 2\nmarkets = ["spot"]', ["spot"] * 3, "failed"),
        ("retries = 0", ["spot"], "failed"),
    ],
)
def test_retries_are_capped_and_the_last_is_on_demand(fleet, train, markets, status):
    made = fleet(config_text(train))
    made.cloud.next_fate = lambda market: Fate("interrupted" if market == "spot" else "succeed", 5)
    job = made.retrain()
    assert ([machine.market for machine in made.cloud.machines], job.status) == (markets, status)


def test_paid_interruptions_leave_enough_to_finish_on_demand(fleet):
    made = fleet(config_text('timeout = "3h"\nretries = 50\ndeadline = "9d"\nduration = "1h"'))
    made.cloud.next_fate = lambda market: Fate("interrupted" if market == "spot" else "succeed", 170)
    job = made.retrain(minutes=20)
    assert [machine.market for machine in made.cloud.machines] == ["spot", "spot", "on-demand"]
    assert job.status == "succeeded"
    assert sum(machine.usd() for machine in made.cloud.machines) <= job.cost_usd + 1e-9 < job.quote.worst_usd


def test_each_spot_hour_is_billed_at_its_own_price(fleet):
    made = fleet(config_text('timeout = "2h"'))
    made.cloud.fates = [Fate(minutes=88)]
    made.request()
    made.tick()
    made.prices = FixedPrices(replace(PRICES, spot={"m5.large": SPOT | {"us-east-1b": 0.05}}))
    assert made.finish(10).cost_usd == pytest.approx(0.036 + 0.05 / 2 + BESIDE * 1.5)


def test_one_model_s_interruptions_raise_another_s_quote(fleet):
    made, quoted_usd = fleet(config_text('timeout = "2h"\nretries = 0', 'timeout = "6h"')), {}
    for what in ("succeed", "interrupted"):
        made.cloud.fates = [Fate(what, 80)] * 6
        for _ in range(6):
            made.retrain(minutes=30)
        quoted_usd[what] = quote(made, "m1").usd
    assert quoted_usd["interrupted"] > 1.05 * quoted_usd["succeed"]


@pytest.mark.parametrize(("staleness_usd_per_hour", "waits"), [(0.0, True), (40.0, False)])
def test_spot_is_waited_for_only_while_that_is_cheaper_than_the_staleness(
    fleet, staleness_usd_per_hour, waits
):
    made = fleet(config_text(""))
    made.cloud.sold_out = {(zone, "spot") for zone in SPOT}
    made.cloud.faults["run_instances"] = ["throttle"]
    made.request()
    (job,) = made.tick().running
    with made.ledger.write() as tx:
        tx.jobs.update(replace(job, staleness_usd_per_hour=staleness_usd_per_hour))
    job = made.finish(2)
    (machine,) = made.cloud.machines
    assert (machine.market, machine.launched_at - job.created_at > 30 * MINUTE) == ("on-demand", waits)
    assert (job.ended_at - job.created_at).total_seconds() <= job.quote.terms["deadline_seconds"]


def test_a_worker_that_never_reports_is_ended_early_with_what_to_check(fleet):
    made = fleet(config_text("extra_usd = 25"))
    made.cloud.fates = [Fate("mute")]
    job = made.retrain(minutes=5)
    assert job.cost_usd == pytest.approx((0.036 + BESIDE) * 15 / 60)
    assert "aws.instance_profile" in made.alerts()["train-failing"]


def test_a_launch_that_aws_gives_up_on_points_at_the_disk_and_not_the_network(fleet):
    made = fleet(config_text(""))
    made.request()
    made.tick()
    made.cloud.machines[0].script = [(made.cloud.now + MINUTE, "Client.InternalError")]
    assert "KMS keys" in made.finish().outcome.error


def test_a_job_that_ended_while_the_controller_was_down_is_booked_for_its_own_time(fleet):
    made = fleet(config_text(""))
    made.cloud.faults["run_instances"] = ["lost-reply"]
    made.request()
    made.tick()
    job = made.finish(3 * 24 * 60)
    assert (job.status, len(made.cloud.sent)) == ("succeeded", 1)
    assert job.cost_usd == pytest.approx(made.cloud.machines[0].usd())


def test_a_listing_that_misses_the_instance_ends_nothing(fleet):
    made = fleet(config_text(""))
    made.request()
    made.tick()
    made.cloud.faults["describe_instances"] = ["missed"] * 4
    assert (made.finish(1).status, len(made.cloud.machines)) == ("succeeded", 1)


def test_an_instance_that_a_person_terminates_is_not_replaced(fleet):
    made = fleet(config_text(""))
    made.request()
    made.tick()
    made.tick(5)
    made.cloud.call("ec2", "terminate_instances", {"InstanceIds": ["i-1"]})
    assert "Client.UserInitiatedShutdown" in made.finish().outcome.error
    assert len(made.cloud.machines) == 1


def test_a_job_that_cannot_be_followed_is_stopped_and_booked_at_its_worst(fleet):
    made = fleet(config_text(""))
    made.cloud.fates = [Fate("mute")]
    made.request()
    made.tick()
    made.cloud.faults["describe_instances"] = ["denied"] * 1_000
    made.tick(1)
    assert "UnauthorizedOperation" in made.alerts()["train-launcher"]
    job = made.finish(10)
    (machine,) = made.cloud.machines
    assert machine.ended_at - machine.launched_at <= 72 * MINUTE
    assert (job.status, job.cost_usd) == ("failed", pytest.approx((0.096 + BESIDE) * 72 / 60))
