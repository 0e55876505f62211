import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from roigate_pricing import (
    Attachments,
    Attempt,
    Hardware,
    Needs,
    NoPriceError,
    Pool,
    Work,
    bill,
    builtin_prices,
    learn,
    place,
)
from roigate_pricing.experience import Risk
from roigate_pricing.forecast import expected_run
from roigate_pricing.rates import EventCount, RatePosterior
from tests.pricing.replay import Case, Product, Recording, hindsight_usd, run_job

NOW = datetime(2026, 3, 2, tzinfo=UTC)
HOUR = timedelta(hours=1)
LIST = builtin_prices("us-east-1")
PRICES = replace(LIST, spot={"g5.xlarge": {"us-east-1a": 0.40, "us-east-1b": 0.45}}, spot_as_of=NOW)
A, B = (Pool("g5.xlarge", zone, "spot") for zone in ("us-east-1a", "us-east-1b"))
SURE = Pool("g5.xlarge", None, "on-demand")
G5 = Needs(instance_types=("g5.xlarge",))
WORK = Work(run_hours=4, limit_hours=6, deadline=NOW + 16 * HOUR)


def pools(options):
    return [option.pool for option in options]


def history(pool, outcome, hours, count=12):
    return [Attempt(pool, NOW - (n + 1) * 8 * HOUR, outcome, hours) for n in range(count)]


@pytest.mark.parametrize(
    ("needs", "name"),
    [
        (Needs(memory_gib=8, vcpus=2), "m5.large"),
        (Needs(memory_gib=3), "c5.large"),
        (Needs(memory_gib=9), "r5.large"),
        (Needs(memory_gib=8, vcpus=4), "c5.xlarge"),
        (Needs(memory_gib=8, architecture="arm64"), "m7g.large"),
        (Needs(gpus=1), "g4dn.xlarge"),
        (Needs(gpus=2), "g4dn.12xlarge"),
        (Needs(gpus=1, gpu_memory_gib=20), "g6.xlarge"),
        (Needs(memory_gib=20, instance_types=("g5.*",)), "g5.2xlarge"),
        (Needs(memory_gib=8, instance_types=("t3.medium", "t3.large")), "t3.large"),
        (Needs(instance_types=("m7g.large",)), "m7g.large"),
    ],
)
def test_the_cheapest_type_that_fits(needs, name):
    assert place(LIST, needs, WORK, now=NOW).launch[0].pool == Pool(name, None, "on-demand")


def test_unknown_hardware_fits_only_when_named():
    prices = replace(
        LIST,
        on_demand={"m9.large": 0.02, "m5.large": 0.096},
        hardware={**LIST.hardware, "m9.large": Hardware(2, 8)},
    )
    for names, chosen in (((), "m5.large"), (("m*",), "m5.large"), (("m9.large",), "m9.large")):
        found = place(prices, Needs(memory_gib=8, instance_types=names), WORK, now=NOW)
        assert found.options[0].pool.instance_type == chosen


def test_nothing_fits():
    with pytest.raises(NoPriceError, match="9000 GiB"):
        place(LIST, Needs(memory_gib=9000), WORK, now=NOW)
    with pytest.raises(NoPriceError, match=r"nearest types it has are m5\.large"):
        place(LIST, Needs(instance_types=("m5.lage",)), WORK, now=NOW)


def test_only_zones_that_are_allowed_and_offer_the_type():
    prices = replace(PRICES, zones={"g5.xlarge": ("us-east-1a", "us-east-1b")})
    found = place(prices, replace(G5, zones=("us-east-1b", "us-east-1c")), WORK, now=NOW)
    assert pools(found.options) == [B, Pool("g5.xlarge", "us-east-1b", "on-demand")]


def test_bills_count_boot_and_attachments_and_carry_their_date():
    work = replace(WORK, attachments=Attachments(disk_gb=73, public_ipv4=True), staleness_usd_per_hour=0.03)
    spot, _, on_demand_costs = place(PRICES, G5, work, now=NOW).options
    assert on_demand_costs.expected_usd == approx((1.006 + 0.008 + 0.005) * (4 + 5 / 60))
    assert on_demand_costs.staleness_usd == approx(0.03 * (4 + 5 / 60))
    assert spot.worst_case_usd == on_demand_costs.worst_case_usd == approx(1.019 * 6)
    assert 0.413 * (4 + 5 / 60) < spot.expected_usd < on_demand_costs.expected_usd
    assert (spot.as_of, on_demand_costs.as_of, spot.source) == (NOW, LIST.as_of, "builtin")


def test_a_pool_that_loses_work_is_passed_over_unless_the_job_checkpoints():
    experience = learn(history(A, "interrupted", 3) + history(B, "ended", 4))
    assert pools(place(PRICES, G5, WORK, now=NOW).launch)[0] == A
    assert pools(place(PRICES, G5, WORK, now=NOW, experience=experience).launch)[0] == B
    saving = replace(WORK, checkpoint_hours=0.1)
    assert pools(place(PRICES, G5, saving, now=NOW, experience=experience).launch)[0] == A


def test_old_interruptions_are_forgotten():
    experience, later = learn(history(A, "interrupted", 3) + history(B, "ended", 4)), NOW + 24 * 365 * HOUR
    found = place(PRICES, G5, replace(WORK, deadline=later + 16 * HOUR), now=later, experience=experience)
    assert found.launch[0].pool == A


def test_a_dearer_type_wins_once_it_has_proved_faster():
    needs = Needs(instance_types=("g4dn.xlarge", "g5.xlarge"))
    runs = [("g4dn.xlarge", 5), ("g5.xlarge", 2), ("g4dn.xlarge", 7)]
    best, other = place(LIST, needs, WORK, now=NOW, runs=runs).options
    assert (best.pool, best.expected_hours, other.expected_hours) == (
        SURE,
        approx(2 + 5 / 60),
        approx(6 + 5 / 60),
    )


def test_saved_work_is_not_paid_for_again():
    work = replace(WORK, checkpoint_hours=0.5, saved_hours=2.5)
    assert place(LIST, G5, work, now=NOW).options[0].expected_usd == approx(1.006 * (1.5 + 5 / 60))


def test_the_dearer_staleness_is_the_shorter_the_wait():
    free, some, dear = (
        place(PRICES, G5, replace(WORK, staleness_usd_per_hour=usd), now=NOW, exclude={A, B})
        for usd in (0, 1, 30)
    )
    assert free.launch == some.launch == ()
    assert pools(free.options) == [SURE]
    # The last moment at which spot, lost at its very end, still leaves time for on-demand.
    assert (WORK.deadline - free.wait_until) / HOUR == approx(2 * (4 + 5 / 60) + 1 / 60)
    assert NOW < some.wait_until < free.wait_until
    assert (pools(dear.launch), dear.wait_until) == ([SURE], None)


def test_a_long_outage_ends_the_wait():
    work = replace(WORK, staleness_usd_per_hour=1)
    refusals = [Attempt(pool, NOW - n * HOUR / 6, "refused") for n in range(30) for pool in (A, B)]
    found = place(PRICES, G5, work, now=NOW, experience=learn(refusals), exclude={A, B})
    assert pools(found.launch) == [SURE]
    assert learn(refusals[:20], learn(refusals[20:])) == learn(refusals)


def test_spot_is_not_launched_when_losing_it_would_miss_the_deadline():
    tight = replace(WORK, deadline=NOW + 6 * HOUR)
    assert pools(place(PRICES, G5, tight, now=NOW).launch) == [SURE]
    assert place(PRICES, G5, replace(tight, checkpoint_hours=0.5), now=NOW).launch[0].pool == A


def test_a_late_job_still_launches():
    late = replace(WORK, deadline=NOW - HOUR)
    (option,) = place(PRICES, G5, late, now=NOW).launch
    assert (option.pool, option.meets_deadline) == (SURE, False)
    assert pools(place(PRICES, replace(G5, markets=("spot",)), late, now=NOW).launch) == [A, B]
    assert pools(place(PRICES, G5, late, now=NOW, exclude={SURE}).launch) == [A, B]


def test_with_every_pool_refusing_there_is_nothing_to_launch():
    assert place(PRICES, G5, WORK, now=NOW, exclude={A, B, SURE}).options == ()
    assert place(LIST, G5, WORK, now=NOW, exclude={SURE}).launch == ()


@pytest.mark.parametrize("checkpoint", [None, 0.4])
def test_the_expected_run_matches_sampled_bills(checkpoint):
    rng, charged, left = random.Random(7), [], []
    for _ in range(20_000):
        life = rng.expovariate(rng.gammavariate(6, 1 / 10))
        if life > 1:
            life = 1 + rng.expovariate(rng.gammavariate(3, 1 / rng.choice([12, 12, 12, 4])))
        lost, saved = life < 5.1, max(0, life - 0.1) // checkpoint * checkpoint if checkpoint else 0
        charged.append(
            bill(seconds=min(life, 5.1) * 3600, market="spot", usd_per_hour=2, interrupted=lost).total_usd
        )
        left.append(1 - saved / 5 if lost else 0)
    risk = Risk(
        RatePosterior(((1, EventCount(6, 10)),)),
        RatePosterior(((0.75, EventCount(3, 12)), (0.25, EventCount(3, 4)))),
    )
    run = expected_run(risk, work_hours=5, boot_hours=0.1, checkpoint_hours=checkpoint)
    assert 2 * run.charged_hours == approx(fmean(charged), rel=0.02)
    assert sum(interruption.share for interruption in run.interruptions) == approx(fmean(left), rel=0.02)


@given(
    st.floats(0, 200),
    st.floats(-5, 500),
    st.none() | st.floats(0, 10),
    st.floats(0, 300),
    st.floats(0, 50),
    st.floats(0, 1),
)
def test_with_nothing_refusing_something_is_launched(run, deadline, checkpoint, saved, staleness, boot):
    work = Work(
        run_hours=run,
        limit_hours=run + 2,
        deadline=NOW + deadline * HOUR,
        checkpoint_hours=checkpoint,
        saved_hours=saved,
        staleness_usd_per_hour=staleness,
        boot_hours=boot,
    )
    found = place(PRICES, G5, work, now=NOW)
    assert found.launch[0] == found.options[0]
    assert all(
        0 < option.expected_usd < 1000 and 0 <= option.interruption_chance <= 1 for option in found.options
    )


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.5, 2, 5]),
    st.integers(0, 6),
    st.sampled_from([None, 1800]),
    st.sampled_from([0, 2]),
)
def test_no_pattern_of_outages_misses_the_deadline(seed, hours, slack, checkpoint, staleness):
    rng, zones = random.Random(seed), ("us-east-1a", "us-east-1b")
    probes = {zone: [up for n in range(150) for up in [n % 2] * rng.choice([1, 2, 7, 25])] for zone in zones}
    recording = Recording("us-east-1", 300, {zone: [rng.uniform(0.9, 2)] * 150 for zone in zones}, probes)
    case = Case(int(hours * 3600), slack * 3600, checkpoint, staleness)
    usd, seconds = run_job(recording, case, Product(recording, case), 0)
    assert seconds <= case.window
    assert usd + case.staleness_usd(seconds) >= hindsight_usd(recording, case, 0) - 1e-9


def test_a_job_that_checkpoints_often_expects_to_stay_on_spot_through_many_interruptions():
    work = Work(run_hours=200, limit_hours=300, deadline=NOW + 600 * HOUR, checkpoint_hours=0.1)
    best = place(PRICES, G5, work, now=NOW).options[0]
    assert best.interruption_chance > 0.9
    assert 0.4 * 200 < best.expected_usd < 0.5 * 200


def test_the_quote_allows_for_spot_being_refused():
    work = replace(WORK, staleness_usd_per_hour=30, checkpoint_hours=0.1)
    easy, scarce = (
        place(PRICES, G5, work, now=NOW, experience=learn(history(A, *seen, 30) + history(B, *seen, 30)))
        for seen in (("ended", 4), ("refused", 0))
    )
    assert easy.expected_usd == approx(0.4 * (4 + 5 / 60), rel=0.05)
    assert 0.8 * 1.006 * 4 < scarce.expected_usd <= 1.006 * (4 + 5 / 60) + 1e-9
    assert place(LIST, G5, work, now=NOW).expected_usd == approx(1.006 * (4 + 5 / 60))


CARDS = {
    "g4ad.xlarge": (0.379, 8_192),
    "g4dn.xlarge": (0.526, 16_384),
    "g3s.xlarge": (0.45, 8_192),
    "g6f.xlarge": (0.237, 2_861),
    "g6.xlarge": (0.805, 22_888),
    "g6e.xlarge": (1.861, 45_776),
    "p3.2xlarge": (3.06, 16_384),
    "p4d.24xlarge": (32.77, 40_960),
    "p4de.24xlarge": (40.97, 81_920),
}
PLAIN = {"m1.xlarge": 0.01, "t3.xlarge": 0.166, "m5.metal": 0.02, "m5.xlarge": 0.9}
MIXED = replace(
    LIST,
    on_demand={name: usd for name, (usd, _) in CARDS.items()} | PLAIN,
    hardware={name: Hardware(4, 16, "x86_64", 1, mib / 1024) for name, (_, mib) in CARDS.items()}
    | dict.fromkeys(PLAIN, Hardware(4, 16, "x86_64", 0)),
)


def chosen(**needs):
    return place(MIXED, Needs(**needs), WORK, now=NOW).options[0].pool.instance_type


@pytest.mark.parametrize(
    ("gb", "family"), [(16, "g4dn"), (17, "g6"), (24, "g6"), (25, "g6e"), (48, "g6e"), (49, "p4de")]
)
def test_gpu_memory_is_asked_for_as_cards_are_sold(gb, family):
    assert chosen(gpus=1, gpu_memory_gib=gb).split(".")[0] == family
    assert chosen(gpu_memory_gib=gb).split(".")[0] == family


@pytest.mark.parametrize(
    ("pattern", "gpus", "name"),
    [
        ("g*", 1, "g4dn.xlarge"),
        ("g4*", 0, "g4dn.xlarge"),
        ("g6*", 1, "g6.xlarge"),
        ("p*", 1, "p4d.24xlarge"),
        ("*.xlarge", 1, "g4dn.xlarge"),
        ("*.xlarge", 0, "m5.xlarge"),
        ("m*", 0, "m5.xlarge"),
        ("m5.*", 0, "m5.xlarge"),
        ("t3*", 0, "t3.xlarge"),
        ("g4ad.*", 1, "g4ad.xlarge"),
        ("m5.metal", 0, "m5.metal"),
    ],
)
def test_a_wildcard_stands_for_ordinary_types_only(pattern, gpus, name):
    assert chosen(instance_types=(pattern,), gpus=gpus) == name


def test_a_type_that_needs_a_special_driver_is_left_out_where_there_is_none():
    assert chosen(instance_types=("g4ad.xlarge", "g6.xlarge"), special_drivers=False) == "g6.xlarge"
    with pytest.raises(NoPriceError, match=r"no driver for the accelerator of p3\.2xlarge: set ami"):
        chosen(instance_types=("p3.*",), special_drivers=False)
