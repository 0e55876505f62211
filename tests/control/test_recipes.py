"""Several ways to retrain one model."""

import pytest

from roigate.config.load import load_config
from roigate.domain.errors import InputError
from roigate.operations.gate import ask_gate
from roigate.operations.requests import request_retrain
from tests.launchers.test_local import until
from tests.site import DAY, model_table

PICKER = """
from roigate_policies import Policy, Proposal

class Picker(Policy):
    name = "picker"

    def propose(self, snapshot, state):
        prices = {recipe.name: round(recipe.price_usd) for recipe in snapshot.recipes}
        made = [version.recipe for version in snapshot.versions]
        return Proposal(retrain=True, recipe=max(prices, key=prices.get), reason=f"{prices} {made}")
"""
RECIPES = """
[models.demand.recipes.recent]
extra_usd = 5
[models.demand.recipes.long]
extra_usd = 90
command = ["train", "--days", "365"]
"""


@pytest.fixture
def picking(site, tmp_path):
    def make(more=""):
        (tmp_path / "picker.py").write_text(PICKER)
        s = site(model_table(policy="./picker.py", more=more, train="extra_usd = 20") + RECIPES)
        s.workers.at_once = "succeeded"
        s.deploy("v1", days_ago=9)
        return s

    return make


def test_the_policy_picks_a_recipe_which_has_its_own_command_and_price(picking):
    s = picking()
    s.tick()
    (job,) = s.workers.launched
    assert (job.settings["command"][0], job.environment["ROIGATE_RECIPE"], job.quote.usd) == (
        "train",
        "long",
        94,
    )
    s.tick(DAY)
    assert s.last().reason == "{'default': 24, 'recent': 9, 'long': 94} [None, 'long']"
    assert s.status().month_usd == 2 * 93


def test_the_pick_is_under_the_guards_and_max_age_takes_one_that_fits(picking):
    s = picking('monthly_usd = 120\nmax_age = "12d"')
    s.tick()
    s.tick(DAY)
    assert (s.last().guard, s.last().recipe) == ("model-budget", "long")
    s.tick(12 * DAY)
    assert [job.recipe for job in s.workers.launched] == ["long", "recent"]


def test_a_recipe_that_no_month_could_pay_for_is_not_offered(picking):
    s = picking("monthly_usd = 60")
    s.tick()
    assert [job.recipe for job in s.workers.launched] == ["default"]


def test_a_recipe_that_keeps_failing_is_rested(picking):
    s = picking()
    s.workers.at_once = "failed"
    for _ in range(3):
        s.tick(DAY)
    assert [job.recipe for job in s.workers.launched] == ["long", "long", "default"]


def test_an_operator_asks_for_a_recipe(picking):
    s = picking()
    with pytest.raises(InputError, match="its recipes are default, recent, long"):
        request_retrain(s.app, "demand", s.now, "short")
    request_retrain(s.app, "demand", s.now, "recent")
    s.tick()
    s.tick(DAY)
    assert [job.recipe for job in s.workers.launched] == ["recent", "long"]


def test_each_recipe_learns_its_own_duration(site):
    recipe = '[models.demand.recipes.slow]\ncommand = ["sleep", "0.3"]'
    s = site(model_table(policy="never", train='duration = "10m"') + recipe, workers=None)
    request_retrain(s.app, "demand", s.now, "slow")
    until(lambda: not s.tick().running)
    s.tick(DAY)
    with s.app.ledger.read() as tx:
        quotes = tx.decisions.inputs(s.decisions()[-1].id).situation.quotes
    assert quotes["default"].seconds == 600
    assert 0.3 <= quotes["slow"].seconds < 60


def test_the_gate_names_its_pick_and_books_that_price(site, tmp_path, roigate):
    (tmp_path / "picker.py").write_text(PICKER)
    s = site('[models.demand]\nloss_value = 2\npolicy = "./picker.py"\ntrain.extra_usd = 20\n' + RECIPES)
    s.deploy("v1", days_ago=9)
    result = ask_gate(s.app, "demand", s.now)
    assert (result.train, result.recipe, result.booked_usd) == (True, "long", 90)
    s.now += DAY / 2
    s.deploy("v2")
    assert ask_gate(s.app, "demand", s.now + DAY).reason.endswith("[None, 'long']")
    assert "Recipe: long." in roigate("gate", "demand").stdout


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "roigate.toml").write_text(text)
        return load_config(tmp_path / "roigate.toml").models["demand"]

    return write_and_load


def test_a_recipe_may_run_on_another_launcher(load):
    model = load(
        model_table(train="usd_per_ram_hour = 3") + '[models.demand.recipes.big]\nlauncher = "ec2"\ngpus = 2'
    )
    assert (model.recipes["big"].command, model.recipes["big"].gpus) == (("true",), 2)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (model_table() + "[models.demand.recipes.full]\n" + RECIPES, ["full", "recent", "long"]),
        (
            "[models.demand.recipes.a]\ncommand = ['a']\n[models.demand.recipes.b]\ncommand = ['b']",
            ["a", "b"],
        ),
    ],
)
def test_the_first_recipe_is_train_itself(load, text, names):
    assert list(load(text).all_recipes) == names


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("recent.image = 'i'", "models.demand.recipes.recent.image: the local launcher has no such key"),
        ("recent.extra_us = 4", "did you mean extra_usd?"),
        ("recent.launcher = 'external'", "must all be external, or none"),
        ("default.extra_usd = 4", "is the train table itself"),
        ("'a b'.extra_usd = 4", "models.demand.recipes.a b"),
        ("recent = 3", "should be a table"),
    ],
)
def test_a_fault_in_a_recipe_is_named(load, text, said):
    with pytest.raises(InputError) as caught:
        load(f"{model_table()}[models.demand.recipes]\n{text}")
    assert said in str(caught.value)
