import pytest

from roigate.domain.errors import InputError
from roigate.plugins.policies import fingerprint, load_policy

PLUGIN = """
from __future__ import annotations
from datetime import date
from roigate_policies import Policy, Proposal

class Mine(Policy):
    name = "mine"
    a: int = 3
    until: date | None = None

    def propose(self, snapshot, state):
        return Proposal(retrain=False, reason="Mine.")
"""


def test_a_file_is_found_from_the_base_and_given_its_parameters(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    assert load_policy("./mine.py", tmp_path).a == 3
    policy = load_policy("mine.py:a=7,until=2025-03-04", tmp_path)
    assert (policy.a, policy.until.day) == (7, 4)


def test_a_file_may_extend_a_built_in(tmp_path):
    source = "from roigate_policies.rules.fixed import Periodic\nclass Weekly(Periodic):\n  name = 'weekly'\n"
    (tmp_path / "weekly.py").write_text(source)
    assert load_policy("weekly.py:every=7", tmp_path).name == "weekly"


@pytest.mark.parametrize(
    ("source", "spec", "message"),
    [
        (PLUGIN, "mine", "no policy 'mine'. Use one of default, never, periodic, roi-trend"),
        (PLUGIN, "other.py", "no policy file .*other.py"),
        (PLUGIN, "x" * 400 + ".py", "cannot be read"),
        (PLUGIN, "mine.py:b=2", "no parameter b. The parameters of mine are: a, until"),
        (PLUGIN, "mine.py:a", "not NAME=VALUE"),
        (PLUGIN.replace("int = 3", "int"), "mine.py", "a is required"),
        (PLUGIN.replace("date | None", "Undefined"), "mine.py", "could not be set up"),
        (PLUGIN.replace('"mine"', '"never"'), "mine.py", "'never' is taken"),
        (PLUGIN.replace("def propose", "def decide"), "mine.py", "it has none"),
        (PLUGIN + "class Other(Mine):\n    name = 'other'\n", "mine.py", "it has Mine, Other"),
        ("x = (\n", "mine.py", r"SyntaxError: .*mine.py, line 1"),
        ("\nimport absent_module\n", "mine.py", r"No module named 'absent_module' \(mine.py, line 2\)"),
        ("raise SystemExit(3)", "mine.py", "SystemExit: 3"),
    ],
)
def test_what_cannot_be_loaded_is_explained(tmp_path, source, spec, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        load_policy(spec, tmp_path)


def test_the_fingerprint_follows_the_code_without_running_it(tmp_path):
    (tmp_path / "mine.py").write_text("raise SystemExit(3)")
    before = fingerprint("mine.py", tmp_path)
    assert fingerprint("./mine.py:a=5", tmp_path) == before
    (tmp_path / "mine.py").write_text("raise SystemExit(4)")
    assert fingerprint("mine.py", tmp_path) != before
    assert fingerprint("periodic:every=4", tmp_path).startswith("roigate ")
