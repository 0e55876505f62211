import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import psutil
import pytest

from roigate.domain.errors import InputError, PolicyError
from roigate.plugins.sandbox import Sandbox
from roigate_policies import Recipe
from tests.policies.test_vetting import SNAPSHOT

# The model's name tells the plugin how to misbehave.
PLUGIN = """
import os, re, sys
from roigate_policies import Policy, Proposal

print("loading")

class Moody(Policy):
    name = "moody"
    a: int = 3

    def propose(self, snapshot, state):
        print(os.getpid())
        mood = snapshot.model.partition("-")[0]
        if mood == "hang":
            re.match("(a+)+$", "a" * 99 + "b")  # Holds the interpreter's lock.
        if mood == "exit":
            sys.exit(4)
        if mood == "crash":
            os._exit(7)
        if mood == "raise":
            state["absent"]
        if mood == "input":
            input()
        if mood == "nonsense":
            return "yes"
        if snapshot.recipes:
            return Proposal(retrain=True, reason="The dearest.", recipe=snapshot.recipes[-1].name)
        return Proposal(retrain=True, reason=str(os.getpid()), state={"sum": state.get("sum", 0) + self.a})
"""


@pytest.fixture
def sandbox(tmp_path):
    (tmp_path / "moody.py").write_text(PLUGIN)
    with Sandbox(tmp_path, timeout_seconds=1) as sandbox:
        yield sandbox


def ask(sandbox, model, spec="moody.py", minute=0):
    return sandbox.policy(spec)(
        replace(SNAPSHOT, model=model, now=SNAPSHOT.now + timedelta(minutes=minute)), {}
    )


def outcomes(sandbox, models, minute):
    found = []
    for model in models:
        try:
            ask(sandbox, model, minute=minute)
            found.append("ok")
        except PolicyError as error:
            found.append("skipped" if "was not asked" in str(error) else "timed out")
    return found


def test_one_quiet_child_serves_every_model_of_a_plugin_until_closed(sandbox, capfd):
    first = sandbox.policy("moody.py:a=5")(SNAPSHOT, {"sum": 4})
    assert first.state == {"sum": 9}
    assert ask(sandbox, "other").reason == first.reason
    assert capfd.readouterr() == ("", "")
    sandbox.close()
    assert not psutil.pid_exists(int(first.reason))


def test_a_built_in_needs_no_child(sandbox):
    before = psutil.Process().children()
    assert sandbox.policy("periodic:every=8")(SNAPSHOT, {}).retrain
    assert psutil.Process().children() == before


def test_each_misbehaviour_is_named_and_the_next_model_is_served(sandbox):
    for minute, (mood, message) in enumerate(
        [
            ("raise", r"raised KeyError: 'absent' \(moody.py, line 21\)"),
            ("exit", "raised SystemExit: 4"),
            ("input", "raised EOFError"),
            ("nonsense", "returned nonsense: propose must return a Proposal"),
            ("crash", r"crashed while deciding \(exit status 7\)"),
            ("hang", "timed out after 1 s while deciding"),
        ]
    ):
        with pytest.raises(PolicyError, match=message):
            ask(sandbox, mood, minute=minute)
        assert ask(sandbox, "healthy", minute=minute).retrain


def test_a_plugin_that_hangs_on_200_models_costs_three_timeouts_a_tick(sandbox):
    models = [f"hang-{number}" for number in range(200)]
    assert outcomes(sandbox, models, minute=0).count("timed out") == 2
    assert outcomes(sandbox, models, minute=1).count("timed out") == 3


def test_models_that_hang_take_turns_and_do_not_starve_a_healthy_one(sandbox):
    models = ["hang-1", "hang-2", "healthy"]
    outcomes(sandbox, models, minute=0)
    assert outcomes(sandbox, models, minute=1) == ["timed out", "skipped", "ok"]
    assert outcomes(sandbox, models, minute=2) == ["skipped", "timed out", "ok"]


def test_a_hang_at_import_is_caught(tmp_path):
    (tmp_path / "stuck.py").write_text("while True: pass")
    with Sandbox(tmp_path, load_timeout_seconds=0.7) as sandbox:
        with pytest.raises(InputError, match=r"timed out after 0\.7 s while loading"):
            sandbox.check("stuck.py")
        with pytest.raises(PolicyError, match="while loading"):
            ask(sandbox, "demand", "stuck.py")


def test_an_edited_file_is_reloaded_and_a_deleted_one_is_an_error(sandbox, tmp_path):
    assert ask(sandbox, "demand").state == {"sum": 3}
    (tmp_path / "moody.py").write_text(PLUGIN.replace("int = 3", "int = 8"))
    assert ask(sandbox, "demand").state == {"sum": 8}
    (tmp_path / "moody.py").unlink()
    with pytest.raises(PolicyError, match="no policy file"):
        ask(sandbox, "demand")


def test_a_hung_child_dies_with_a_parent_that_is_killed(tmp_path):
    hang = "import re\nprint('hanging')\nre.match('(a+)+$', 'a' * 99 + 'b')"
    (tmp_path / "stuck.py").write_text(hang)
    code = "from roigate.plugins.sandbox import Path, Sandbox\n"
    code += "Sandbox(Path(), show_output=True).check('stuck.py')"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.PIPE) as parent:
        assert parent.stderr.readline() == b"hanging\n"
        parent.kill()
        # The pipe stays open for as long as any of its children lives.
        assert parent.communicate(timeout=20)[1] == b""


def test_a_plugin_sees_the_recipes_and_picks_one(sandbox):
    snapshot = replace(SNAPSHOT, recipes=(Recipe("usual", 25), Recipe("long", 60, 2)))
    assert sandbox.policy("moody.py")(snapshot, {}).recipe == "long"
