"""The losses, against examples worked on paper."""

import math

import numpy as np
import pytest

from roigate.domain.errors import InputError
from roigate.domain.settings.loss import LOSS_NAMES, LossOptions
from roigate.evidence.losses import BUILT_IN, make_loss
from roigate.plugins.losses import load_loss

FRAUD = {"fraud": {"ok": 40}, "ok": {"fraud": 2.5}}


@pytest.mark.parametrize(
    ("name", "options", "predictions", "labels", "expected"),
    [
        ("absolute", {}, [12, 3.5], [10, 7], [2, 3.5]),
        ("squared", {}, [12, 3.5], [10, 7], [4, 12.25]),
        ("pinball", {"quantile": 0.9}, [12, 3], [10, 7], [0.2, 3.6]),
        ("zero-one", {}, ["1", "cat", "2.0", "TRUE"], [1, 3, 2, 1], [0, 1, 0, 0]),
        ("zero-one", {"threshold": 0.3}, [0.3, 0.29, 0.8], [1, 1, 0], [0, 1, 1]),
        ("log", {}, [0.8, 0.8, 0.0], [1, 0, 1], [-math.log(0.8), -math.log(0.2), 15 * math.log(10)]),
        ("log", {"positive": "yes"}, [0.25, 0.25], ["yes", "no"], [math.log(4), -math.log(0.75)]),
        ("cost-matrix", {"costs": FRAUD}, ["ok", "fraud", "ok"], ["fraud", "ok", "ok"], [40, 2.5, 0]),
        (
            "cost-matrix",
            {"costs": FRAUD, "threshold": 0.2, "positive": "fraud"},
            [0.1, 0.2, 0.9],
            ["fraud", "ok", "fraud"],
            [40, 2.5, 0],
        ),
    ],
)
def test_worked_examples(name, options, predictions, labels, expected):
    assert make_loss(name, **options)(np.array(predictions), np.array(labels)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mae", {}, "choose one of absolute"),
        ("pinball", {}, "needs loss_options.quantile"),
        ("pinball", {"quantile": 90}, "less than 1"),
        ("absolute", {"threshold": 0.5}, "does not take loss_options.threshold"),
        ("cost-matrix", {"costs": {"fraud": {"ok": 40}}}, "lacks the cost of saying 'fraud' for 'ok'"),
        ("cost-matrix", {"costs": FRAUD, "threshold": 0.5}, "loss_options.positive"),
    ],
)
def test_bad_options_name_the_mend(name, options, message):
    with pytest.raises(InputError, match=message):
        make_loss(name, **options)


def test_a_probability_is_not_taken_for_a_wrong_class():
    assert "threshold" in make_loss("zero-one").check_prediction(0.73)


def test_a_plugin_gets_its_options_and_its_answers_are_checked(tmp_path):
    path = tmp_path / "capped.py"
    path.write_text("def loss(predictions, labels, cap):\n    return abs(predictions - labels).clip(max=cap)")
    loss = load_loss("./capped.py", LossOptions(plugin={"cap": 3}), tmp_path)
    assert loss(np.array([12.0, 30.0]), np.array([10.0, 10.0])).tolist() == [2, 3]
    path.write_text("def loss(predictions, labels, cap):\n    return predictions * float('nan')")
    edited = load_loss("./capped.py", LossOptions(plugin={"cap": 3}), tmp_path)
    assert edited.definition != loss.definition
    with pytest.raises(InputError, match="one finite number for each row"):
        edited(np.array([12.0]), np.array([10.0]))


def test_a_config_may_name_every_built_in_and_no_other():
    assert tuple(BUILT_IN) == LOSS_NAMES
