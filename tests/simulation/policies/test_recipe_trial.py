import json

import pytest

from roigate.cli.simulate_inputs import SimulationInput, schedules
from roigate.config.load import load_config
from roigate.domain.errors import InputError
from roigate.simulation.learners.catalog import make_learner
from roigate.simulation.learners.ridge import Ridge
from roigate.simulation.parallel import no_progress
from roigate.simulation.policies.comparison import compare
from roigate.simulation.policies.comparison_report import Baseline
from roigate.simulation.policies.plan import plan_recipe, plan_versions
from roigate.simulation.policies.prices import Price
from roigate.simulation.policies.recipe_trial import usual_recipes
from roigate.simulation.policies.replay import Scenario
from roigate_policies import Proposal
from tests.simulation.streams import drifting, write

DATA = "simulate --data rows.csv --target y --window 20 --loss-value 2.5 --retrain-cost 4"


@pytest.fixture
def simulate(roigate, tmp_path):
    write(tmp_path / "rows.csv", drifting(1_000, size=5.0))
    return lambda options, **more: roigate(*f"{DATA} {options}".split(), **more)


def test_history_lengths_and_strategies_are_ranked_and_the_config_is_valid(simulate, tmp_path):
    trial = json.loads(simulate("--row-time 1h --json").stdout)["recipe_trial"]
    names = [each["name"] for each in trial["recipes"]]
    assert {*names} == {"last-40", "last-160", "last-640", "incremental", "summary", "batch", "summary-batch"}
    # Under fast drift, less history is better.
    assert names.index("last-40") < names.index("last-160") < names.index("last-640")
    best = trial["recipes"][0]
    alone = simulate(f"--buffer-rows 40 --first-rows 160 --policy periodic:every={best['every']} --json")
    assert best["name"] == "last-40"
    assert best["total_usd"] == pytest.approx(json.loads(alone.stdout)["runs"][0]["total_usd"])
    (tmp_path / "roigate.toml").write_text(trial["config"])
    settings = load_config(tmp_path / "roigate.toml").models["y"]
    assert [job.command[-1] for job in settings.all_recipes.values()] == trial["suggested"] == names[:3]
    assert (settings.window.total_seconds(), settings.train.extra_usd) == (20 * 3_600, 4)


def test_a_learner_that_cannot_update_is_tried_on_history_lengths_alone():
    learner = make_learner("random-forest", classes=False)
    usual = plan_versions(drifting(), learner, "nonincremental", window_rows=20, buffer_rows=200)
    assert list(usual_recipes(usual)) == ["last-200", "last-50", "last-600"]


def test_a_warm_start_goes_on_from_its_own_last_version():
    usual = plan_versions(drifting(), Ridge(), "nonincremental", window_rows=20, first_rows=60)
    recipes = {name: plan_recipe(usual, name) for name in ("last-60", "batch")}

    def propose(snapshot, state):
        recipe = {2: "batch", 3: "last-60", 5: "batch"}.get(snapshot.window)
        return Proposal(retrain=recipe is not None, reason="Planned.", recipe=recipe)

    prices = [Price.fixed(4, usual.windows, [1, 0.25])]
    (found,) = compare(recipes, [("planned", propose)], prices, Scenario(loss_value=2.5), no_progress)
    run = found.runs[0][1]
    assert run.retrain_usd == 1 + 4 + 1
    assert run.windows[3].loss == usual.loss(3, 3)
    assert run.windows[5].loss == pytest.approx(recipes["batch"].following([2, 5]).loss(5, 5))
    assert "oracle" not in [mark.policy for mark in found.yardsticks]


def test_a_saved_trace_keeps_its_recipes(simulate, roigate):
    recipes = "--recipe last-160 --recipe last-40=0.5 --recipe summary=2 --json"
    first = json.loads(simulate(f"{recipes} --save-trace trace.csv").stdout)
    options = f"simulate --trace trace.csv --loss-value 2.5 --retrain-cost 4 {recipes}"
    again = json.loads(roigate(*options.split()).stdout)
    assert "last-40" in first["yardsticks"][-1]["recipes"]
    assert (first["runs"], first["yardsticks"]) == (again["runs"], again["yardsticks"])
    assert "extra_usd = 2\n" in first["recipe_trial"]["config"]


DAILY = SimulationInput(losses={}, windows=90, prices=[], described={"window_seconds": 86_400})


@pytest.mark.parametrize(("schedule", "windows"), [("2w", 14), ("monthly", 30), ("0 3 * * 1,4", 4), ("9", 9)])
def test_a_schedule_is_counted_in_windows_and_weekly_is_shown_beside_it(schedule, windows):
    assert schedules(schedule, DAILY, training=2) == (Baseline(windows, assumed=False), [windows, 7])
    assert schedules(None, DAILY, training=2) == (Baseline(7, assumed=True), [7])


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("often", "write a duration"),
        ("0", "more than 0"),
        ("2h", "shorter than one window"),
        ("1d", "overlap"),
    ],
)
def test_bad_schedules(schedule, message):
    with pytest.raises(InputError, match=message):
        schedules(schedule, DAILY, training=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--recipe recent", "a recipe is last-N"),
        ("--buffer-rows 40 --buffer-rows 80", "takes one value here"),
    ],
)
def test_bad_options(simulate, options, message):
    assert message in simulate(options, status=2).stderr
