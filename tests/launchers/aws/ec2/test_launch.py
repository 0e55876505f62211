"""Getting an instance: the request, each class of error, and orphans."""

from dataclasses import replace
from datetime import timedelta

import pytest

from roigate.domain.errors import TemporaryError
from roigate_pricing import Discounts, FixedPrices, builtin_prices
from tests.launchers.cloud import Fate
from tests.launchers.fleet import PRICES, config_text

pytest_plugins = ["tests.moto_server"]

ON_DEMAND_ONLY = 'markets = ["on-demand"]'


def launch(fleet, train="", faults=(), **options):
    made = fleet(config_text(train, **options))
    made.cloud.faults["run_instances"] = list(faults)
    made.request()
    made.tick()
    return made, made.cloud


def test_the_request_is_in_the_ledger_before_it_is_sent_and_is_safe(fleet):
    made, stored = fleet(config_text('security_groups = ["sg-7"]\ndisk_gb = 45')), []
    made.cloud.step = lambda name: name == "before run_instances" and stored.extend(made.jobs())
    made.request()
    made.tick()
    ((job,), (request,), (machine,)) = stored, made.cloud.sent, made.cloud.machines
    assert job.progress["current"]["request"] == request
    assert job.cost_usd == job.quote.worst_usd
    assert (
        job.quote.placement == "m5.large spot in us-east-1b" == f"m5.large {machine.market} in {machine.zone}"
    )
    assert request["InstanceInitiatedShutdownBehavior"] == "terminate"
    assert request["MetadataOptions"]["HttpTokens"] == "required"
    assert request["InstanceMarketOptions"]["SpotOptions"] == {
        "SpotInstanceType": "one-time",
        "InstanceInterruptionBehavior": "terminate",
    }
    (disk,) = request["BlockDeviceMappings"]
    assert disk["Ebs"] == {
        "VolumeType": "gp3",
        "Encrypted": True,
        "DeleteOnTermination": True,
        "VolumeSize": 45,
    }
    assert request["SecurityGroupIds"] == ["sg-7"]
    instance, volume = request["TagSpecifications"]
    assert (volume["ResourceType"], volume["Tags"]) == ("volume", instance["Tags"])
    with made.ledger.read() as tx:
        assert machine.tags["roigate:controller"] == tx.metadata.get("controller_id")
    assert (machine.tags["roigate:job"], machine.tags["roigate:model"]) == (job.id, "demand")
    assert "train.py" not in request["UserData"]
    assert len(request["UserData"]) < 2_000
    assert len(request["ClientToken"]) <= 64


def test_a_lost_reply_is_settled_by_tag_without_sending_again(fleet):
    made, cloud = launch(fleet, faults=["lost-reply"])
    assert (made.finish().status, len(cloud.sent), made.alerts()) == ("succeeded", 1, {})


@pytest.mark.parametrize("fault", ["lost-request", "late", "server-error"])
def test_with_no_sign_of_an_instance_the_same_request_is_sent_again(fleet, fault):
    made = fleet(config_text(""))
    made.cloud.faults["run_instances"], made.cloud.fates = [fault], [Fate(hidden_minutes=2)]
    made.request()
    made.tick()
    made.tick(0.25)
    first, second = made.cloud.sent
    assert first == second
    assert (made.finish().status, len(made.cloud.machines)) == ("succeeded", 1)


def test_a_refused_repeat_does_not_move_on_while_the_first_send_may_land(fleet):
    made, cloud = launch(fleet, faults=["late", "capacity"])
    made.tick(0.25)
    made.tick(0.25)
    assert (len(cloud.sent), cloud.machines) == (2, [])
    assert (made.finish().status, len(cloud.machines)) == ("succeeded", 1)


def test_no_capacity_goes_to_the_next_pool_with_a_new_token(fleet):
    _, cloud = launch(fleet, faults=["capacity"])
    assert [request["SubnetId"] for request in cloud.sent] == ["subnet-b", "subnet-a"]
    assert len({request["ClientToken"] for request in cloud.sent}) == 2


def test_a_round_of_asking_that_is_throttled_goes_on_where_it_stopped(fleet):
    made, cloud = launch(fleet, faults=["capacity", "throttle"])
    made.tick(1)
    assert [request["SubnetId"] for request in cloud.sent] == ["subnet-b", "subnet-a", "subnet-a"]


@pytest.mark.parametrize(
    ("train", "kind", "image", "disk_gb"),
    [
        ('instance_types = ["g5.xlarge"]', "g5.xlarge", "gpu", 100),
        ('instance_types = ["g*"]', "g4dn.xlarge", "gpu", 100),
        ('instance_types = ["g5.*", "r5.16xlarge"]', "g5.xlarge", "gpu", 100),
        ('instance_types = ["g5.*", "m5.large"]', "m5.large", "x86_64", 100),
        ('architecture = "arm64"', "m7g.large", "arm64", 30),
        ('instance_types = ["t3.large"]', "t3.large", "x86_64", 30),
    ],
)
def test_the_image_and_the_disk_suit_the_type(fleet, aws, train, kind, image, disk_gb):
    made = fleet(config_text(train))
    made.prices = FixedPrices(builtin_prices("us-east-1"))
    made.request()
    made.tick()
    (request,) = made.cloud.sent
    assert request["InstanceType"] == kind
    assert image in aws.client("ec2").describe_images(ImageIds=[request["ImageId"]])["Images"][0]["Name"]
    assert request["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"] == disk_gb
    assert f"gpu={int(image == 'gpu')}" in request["UserData"]
    assert request.get("CreditSpecification") == ({"CpuCredits": "standard"} if kind[0] == "t" else None)


def test_throttling_is_waited_out_in_the_same_pool_and_alerts_only_if_it_lasts(fleet):
    made, cloud = launch(fleet, faults=["throttle"] * 3)
    made.tick(5)
    assert made.alerts() == {}
    made.tick(11)
    assert "RequestLimitExceeded" in made.alerts()["train-launcher"]
    made.tick(1)
    assert ({request["SubnetId"] for request in cloud.sent}, made.alerts()) == ({"subnet-b"}, {})


def test_a_quota_skips_its_market_and_alerts(fleet):
    made, cloud = launch(fleet, faults=["quota"])
    assert (len(cloud.sent), cloud.machines[0].market) == (2, "on-demand")
    assert "spot m5.large is over this account's quota" in made.alerts()["train-launcher"]
    assert made.finish().status == "succeeded"


@pytest.mark.parametrize(("faults", "code"), [(["denied"], "Unauthorized"), (["quota"] * 2, "VcpuLimit")])
def test_a_fault_in_the_set_up_fails_at_once_for_nothing(fleet, faults, code):
    made, cloud = launch(fleet, "extra_usd = 25", faults)
    (job,) = made.jobs()
    assert (job.status, job.cost_usd, len(cloud.sent)) == ("failed", 0, len(faults))
    assert code in made.alerts()["train-failing"]


@pytest.mark.parametrize(
    ("image", "mend"),
    [
        ({"Architecture": "arm64"}, 'set architecture = "arm64"'),
        ({"ProductCodes": [{"ProductCodeId": "7x", "ProductCodeType": "marketplace"}]}, "set extra_usd"),
        ({"UsageOperation": "RunInstances:0010"}, "licence fee"),
        ({"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 75}}]}, "disk_gb"),
    ],
)
def test_an_ami_that_would_not_boot_or_would_cost_more_is_refused(fleet, image, mend):
    made = fleet(config_text('ami = "ami-0123"'))
    made.cloud.memory.image |= image
    assert mend in made.retrain().outcome.error
    assert made.cloud.sent == []


@pytest.mark.parametrize("fault", ["capacity", "lost-request", "throttle"])
def test_a_job_that_never_gets_an_instance_ends(fleet, fault):
    made, cloud = launch(fleet, f'{ON_DEMAND_ONLY}\ndeadline = "30m"', [fault] * 5_000)
    job = made.finish(10)
    assert (job.status, job.cost_usd) == ("failed", 0)
    assert "no instance by its deadline" in made.alerts()["train-failing"]
    assert "m5.4xlarge" not in {request["InstanceType"] for request in cloud.sent}


def test_a_price_that_has_outgrown_the_reservation_is_not_paid(fleet):
    made, cloud = launch(fleet, ON_DEMAND_ONLY, ["throttle"])
    made.prices = FixedPrices(replace(PRICES, on_demand={"m5.large": 0.2}))
    assert "reservation does not cover" in made.finish().outcome.error
    assert cloud.machines == []


def test_stale_prices_hold_a_launch_that_was_decided(fleet):
    class Stale:
        def read(self, now):
            raise TemporaryError("the prices are too old")

    made, cloud = launch(fleet, faults=["throttle"])
    fresh, made.prices = made.prices, Stale()
    made.tick(20)
    assert (cloud.machines, "too old" in made.alerts()["train-launcher"]) == ([], True)
    made.prices = fresh
    assert made.finish().status == "succeeded"


@pytest.mark.parametrize("faults", [["lost-request"], []])
def test_after_a_switch_to_a_dry_run_nothing_more_is_sent(fleet, faults):
    made = fleet(config_text(""))
    made.cloud.faults["run_instances"], made.cloud.fates = faults, [Fate("interrupted")]
    made.request()
    made.tick()
    made.configure(config_text("", dry_run=True))
    assert "dry_run was switched on" in made.finish().outcome.error
    assert len(made.cloud.sent) == 1


def test_orphans_are_ended_on_a_timer_and_nothing_else_is(fleet):
    made, cloud = launch(fleet)

    def copy(token, **changes):
        tags = [{"Key": k, "Value": changes.get(k[8:], v)} for k, v in cloud.machines[0].tags.items()]
        given = cloud.sent[0] | {"ClientToken": token, "TagSpecifications": [{"Tags": tags}]}
        return cloud.call("ec2", "run_instances", given)["Instances"][0]["InstanceId"]

    twin, stray, foreign = copy("a"), copy("b", job="forgotten"), copy("c", controller="another")
    before = cloud.calls["describe_instances"]
    assert made.tick(1).swept == []
    assert cloud.calls["describe_instances"] == before + 1
    assert len(made.tick(4).swept) == 2
    assert [machine.id for machine in cloud.standing()] == [cloud.machines[0].id, foreign]
    assert twin in made.alerts()["ec2-orphans"]
    assert stray in made.alerts()["ec2-orphans"]


def test_a_stale_list_of_jobs_ends_no_worker(fleet):
    made, cloud = launch(fleet)
    assert made.start().launcher("ec2").sweep(cloud.now) == []
    assert len(cloud.standing()) == 1


def test_a_discount_on_spot_does_not_make_its_type_affordable_on_demand(fleet):
    made = fleet(config_text("retries = 0"))
    spot = {"m5.large": {"us-east-1a": 0.04}, "m6i.large": {"us-east-1a": 0.05}}
    listed = replace(PRICES, on_demand={"m5.large": 0.096, "m6i.large": 0.13}, spot=spot)
    made.prices = FixedPrices(Discounts(spot=0.3).apply(listed))
    made.cloud.faults["run_instances"] = ["capacity"] * 5_000
    made.retrain(minutes=20)
    asked = {(each["InstanceType"], "InstanceMarketOptions" in each) for each in made.cloud.sent}
    assert asked == {("m5.large", True), ("m5.large", False), ("m6i.large", True)}


@pytest.mark.parametrize(("train", "market"), [("", "spot"), (ON_DEMAND_ONLY, "on-demand")])
def test_jobs_wait_their_turn_for_a_quota_that_our_own_workers_fill(fleet, train, market):
    made = fleet(config_text(*[train] * 9, max_workers=9))
    made.cloud.quotas, made.cloud.fates = {market: 1}, [Fate(minutes=35)] * 9
    for model in made.app.config.models:
        made.request(model)
    made.tick()
    assert (len(made.cloud.machines), made.alerts()) == (1, {})
    made.tick(2)
    made.finish(13)
    assert {job.status for job in made.jobs()} == {"succeeded"}
    assert [machine.market for machine in made.cloud.machines] == [market] * 9


def test_a_deadline_that_the_user_set_is_kept_on_demand_while_spot_s_quota_is_full(fleet):
    made = fleet(config_text("", 'deadline = "70m"'))
    made.cloud.quotas, made.cloud.fates = {"spot": 1}, [Fate("hang")]
    made.request()
    made.request("m1")
    made.tick()
    assert len(made.cloud.machines) == 1
    made.finish(5)
    assert made.cloud.machines[1].market == "on-demand"
    assert made.jobs()[1].ended_at - made.jobs()[1].created_at <= timedelta(minutes=70)


def test_a_worker_under_another_quota_is_not_waited_for(fleet):
    made = fleet(config_text(ON_DEMAND_ONLY, ""))
    made.cloud.quotas = {"spot": 0}
    made.request()
    made.request("m1")
    made.tick()
    assert [machine.market for machine in made.cloud.machines] == ["on-demand"] * 2
