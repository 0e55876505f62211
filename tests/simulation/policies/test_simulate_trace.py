import json

import pytest

from roigate.cli.file_options import FileOptions
from roigate.cli.simulate_inputs import from_trace, parse_recipes
from roigate.domain.errors import InputError
from roigate.simulation.data.trace import read_trace
from roigate.tables.read import read_columns

HEADER = "trained_at,window,rows,loss"
# A version loses 3 in its first window, and 2 more in each after it.
CELLS = [
    f"{version},{window},50,{3 + 2 * (window - version)}"
    for version in range(6)
    for window in range(version, 6)
]


@pytest.fixture
def simulate(roigate, tmp_path):
    (tmp_path / "trace.csv").write_text("\n".join([HEADER, *reversed(CELLS)]))
    return lambda options, **more: roigate("simulate", "--trace", "trace.csv", *options.split(), **more)


def test_runs_are_priced_as_worked_by_hand(simulate):
    policies, costs = "--policy periodic:every=2 --policy never", "--retrain-cost 5 --retrain-cost 70"
    report = json.loads(simulate(f"--loss-value 2.5 {policies} {costs} --json").stdout)
    assert [(run["policy"], run["total_usd"]) for run in report["runs"]] == [
        ("periodic:every=2", 2.5 * 24 + 2 * 5),
        ("periodic:every=2", 2.5 * 24 + 2 * 70),
        ("never", 2.5 * 48),
        ("never", 2.5 * 48),
    ]
    run = report["runs"][0]
    assert (run["retrains"], run["served"], run["scored"]) == ([2, 4], [0, 0, 2, 2, 4, 4], [[]] * 6)
    assert [(each["gain_usd"], each["cost_usd"], each["roi"]) for each in run["episodes"]] == [(20, 5, 4)] * 2
    assert (run["mean_roi"], run["baseline_roi"]) == (4, 2.5 * 24 / 10)
    oracles = [
        (mark["retrains"], mark["total_usd"]) for mark in report["yardsticks"] if mark["policy"] == "oracle"
    ]
    assert oracles[0][1] == 70
    assert oracles[1] == ([], 120)


def test_the_table_and_the_page_compare_in_dollars(simulate, tmp_path):
    printed = simulate("--loss-value 2.5 --retrain-cost 7 --html page.html").stdout
    lines, page = [line.split() for line in printed.splitlines()], (tmp_path / "page.html").read_text()
    assert "$74.00" in page and "Loss under default" in page
    assert "only replayed for ROI" in page and "only scored" not in page
    assert ["periodic:every=2", "best", "$74.00", "$46.00", "2", "$60.00", "$14.00", "$0.00"] in lines
    assert {"default", "never", "oracle"} <= {line[0] for line in lines if line}


def test_the_first_line_names_the_best_policy_that_can_be_run(simulate):
    options = "--loss-value 2.5 --retrain-cost 7 --policy never"
    # Every 4 windows loses 32, and every 2 loses 24 for one more retrain. The oracle is never the answer.
    first = simulate(f"{options} --schedule 4").stdout.splitlines()[0]
    assert first == (
        "At $7.00 a retrain, the best policy that can be run is periodic:every=2 (retrain every 2 windows). "
        "Its errors and retrains cost $74.00 over 6 windows, which is $13.00 (15%) less than your schedule "
        "(every 4 windows)."
    )
    assert "nothing that was tried beats your schedule" in simulate(f"{options} --schedule 2").stdout
    assert "$46.00 (38%) less than never retraining" in simulate(options).stdout


def test_a_policy_can_follow_the_schedule(simulate):
    options = "--loss-value 2.5 --retrain-cost 7 --policy periodic --schedule 2 --json"
    assert json.loads(simulate(options).stdout)["runs"][0]["retrains"] == [2, 4]


def test_a_plugin_may_print_and_pays_for_what_it_scores(simulate, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from roigate_policies import Policy, Proposal\n"
        "class Mine(Policy):\n"
        "    name = 'mine'\n"
        "    def propose(self, snapshot, state):\n"
        "        print('thinking')\n"
        "        return Proposal(retrain=snapshot.window == 2, reason='Once.', score=('0',))\n"
    )
    options = "--loss-value 2 --retrain-cost 7 --scoring-cost 0.25 --label-delay 1 --policy ./mine.py --json"
    (run,) = json.loads(simulate(options).stdout)["runs"]
    assert run["scored"] == [[], [], [0], [0], [], []]
    assert run["total_usd"] == 2 * (8 + 24) + 7 + 2 * 0.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--retrain-cost 5", "--loss-value is needed"),
        ("--loss-value 2", "needs --retrain-cost"),
        ("--loss-value nan --retrain-cost 5", "--loss-value"),
        ("--loss-value 2 --retrain-cost -5", "--retrain-cost"),
        ("--loss-value 2 --retrain-cost 5 --window 4", "drop the options for --data"),
        ("--loss-value 2 --retrain-cost 5 --policy periodic", "periodic:every=N"),
        ("--loss-value 2 --retrain-cost 5 --schedule 7d", "the history has no times"),
        ("--loss-value 2 --retrain-cost 5 --html trace.csv", "the file being read"),
    ],
)
def test_bad_options(simulate, options, message):
    assert message in simulate(options, status=2).stderr


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (CELLS[:8] + CELLS[9:], "no row for trained_at 1, window 3"),
        (CELLS[:-1], "no row for trained_at 5, window 5"),
        (CELLS[6:], "no row for trained_at 0, window 0"),
        ([*CELLS, "0,900000000,50,3"], "no row for trained_at 0, window 6"),
        ([*CELLS, CELLS[3]], "line 23: this trained_at and window were given before"),
        ([*CELLS, "4,2,50,3"], "line 23: window is before trained_at"),
        ([*CELLS[:-1], "5,5,50,"], "line 22: loss is missing"),
        ([*CELLS[:-1], "5,5.5,50,3"], "line 22: window must count"),
        ([*CELLS[:-1], "5,5,51,3"], "line 22: rows differs"),
    ],
)
def test_a_faulty_trace_is_refused_by_line_or_cell(tmp_path, cells, message):
    (tmp_path / "trace.csv").write_text("\n".join([HEADER, *cells]))
    with pytest.raises(InputError, match=message):
        read_trace(read_columns(tmp_path / "trace.csv"))


# A version of `long` loses 1 less in each window, and one of `short` 4 more.
RECIPE_CELLS = [
    f"{version},{window},50,{3 + 2 * (window - version) + extra},{name}"
    for name, extra in (("long", -1), ("usual", 0), ("short", 4))
    for version in range(6)
    for window in range(version, 6)
]
RECIPES = "--loss-value 2.5 --retrain-cost 4 --recipe usual=1 --recipe short=0.5 --recipe long=1.25"
CHOOSER = """
from roigate_policies import Policy, Proposal

class Chooser(Policy):
    name = "chooser"

    def propose(self, snapshot, state):
        assert [(r.name, r.price_usd) for r in snapshot.recipes] == [("usual", 4), ("short", 2), ("long", 5)]
        assert snapshot.versions[0].recipe == "usual"
        recipe = {1: "short", 2: "long"}.get(snapshot.window)
        return Proposal(retrain=snapshot.window in (1, 2, 4), reason="Trying.", recipe=recipe)
"""


@pytest.fixture
def with_recipes(simulate, tmp_path):
    def run(options, cells=RECIPE_CELLS, **more):
        (tmp_path / "trace.csv").write_text("\n".join([f"{HEADER},recipe", *cells]))
        return simulate(options, **more)

    return run


def test_a_policy_and_the_oracle_choose_recipes_and_pay_for_each(with_recipes, tmp_path):
    (tmp_path / "chooser.py").write_text(CHOOSER)
    report = json.loads(with_recipes(f"{RECIPES} --policy ./chooser.py --json").stdout)
    (run,) = report["runs"]
    assert (run["retrains"], run["recipes"]) == ([1, 2, 4], ["short", "long", "usual"])
    assert (run["loss_usd"], run["retrain_usd"]) == (2.5 * (3 + 7 + 2 + 4 + 3 + 5), 2 + 5 + 4)
    best = report["yardsticks"][-1]
    assert (best["policy"], set(best["recipes"]), best["total_usd"]) == ("oracle", {"long"}, 2.5 * 13 + 25)


def test_only_the_first_recipe_needs_a_version_0(with_recipes):
    cells = [cell for cell in RECIPE_CELLS if cell.endswith("usual") or not cell.startswith("0,")]
    assert with_recipes(f"{RECIPES} --json", cells).stdout == with_recipes(f"{RECIPES} --json").stdout


@pytest.mark.parametrize(
    ("recipes", "cells", "message"),
    [
        ("", RECIPE_CELLS, "holds 3 recipes"),
        ("usual=1 lung=2", RECIPE_CELLS, "Its recipes are: long, usual, short"),
        ("usual=1 usual=2", RECIPE_CELLS, "given twice"),
        ("usual=nan", RECIPE_CELLS, "write NAME=FACTOR"),
        ("usual short", RECIPE_CELLS[:-1], "for recipe short, has no row for trained_at 5"),
        ("usual", [*RECIPE_CELLS, "5,5,50,3,"], "line 65: recipe is missing"),
    ],
)
def test_bad_recipes(tmp_path, recipes, cells, message):
    (tmp_path / "trace.csv").write_text("\n".join([f"{HEADER},recipe", *cells]))
    with pytest.raises(InputError, match=message):
        from_trace(tmp_path / "trace.csv", FileOptions(), parse_recipes(recipes.split()), [5])


def test_returns_count_retrains_that_never_served(simulate, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from roigate_policies import Policy, Proposal\n"
        "class Mine(Policy):\n"
        "    name = 'mine'\n"
        "    def propose(self, snapshot, state):\n"
        "        at = snapshot.window\n"
        "        return Proposal(retrain=at in (1, 2, 5), reason='Trying.', challenger=at == 1)\n"
    )
    options = "--loss-value 2.5 --retrain-cost 8 --training-time 1 --policy ./mine.py --json"
    (run,) = json.loads(simulate(options).stdout)["runs"]
    # Version 1 waits for ever, and version 5 is still in training. Version 2 saves 4 in each of 3 windows.
    assert (run["served"], run["retrain_usd"]) == ([0, 0, 0, 2, 2, 2], 24)
    assert (run["pooled_roi"], run["net_usd"]) == (30 / 24, 30 - 24)
