import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.base_install import run

pytest_plugins = ["tests.base_install"]


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_demo_retrains_once_the_stream_drifts_and_learns_which_recipe_pays(python, tmp_path):
    """On the base install, since it is the first thing that a user runs."""
    done = run(python, tmp_path, "demo --headless --json", ROIGATE_STATE=f"sqlite:///{tmp_path}/real.db")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    result = json.loads(done.stdout)
    calm, drifting, calm_again = (phase["retrains"] for phase in result["phases"])
    assert result["retrains"] == calm + drifting + calm_again
    assert drifting > calm
    picks = [recipe for phase in result["phases"] for recipe in phase["recipes"]]
    returned = {each["recipe"]: each for each in result["returns"]["recipes"]}
    assert {name: each["retrains"] for name, each in returned.items()} == Counter(["long", *picks])
    assert len(result["returns"]["episodes"]) == sum(each["served"] for each in returned.values()) - 1
    assert result["phases"][1]["recipes"].count("short") > drifting / 2, "under drift, it is the better"
    assert returned["short"]["net_usd"] > max(returned["long"]["net_usd"], 0)
    assert result["returns"]["net_usd"] > 0
    assert 0 < result["spent_usd"]["score"] < result["spent_usd"]["train"]
    assert not list(tmp_path.iterdir()), "it leaves nothing behind, and opens no real ledger"


def test_a_subprocess_refuses_every_host_but_this_one():
    # Only the event is raised: no socket is opened, whatever the outcome.
    code = "import sys; sys.audit('socket.connect', None, (sys.argv[1], 80))"
    results = [
        subprocess.run([sys.executable, "-c", code, host], capture_output=True)
        for host in ("127.0.0.1", "elsewhere")
    ]
    assert [b"stays offline" in result.stderr for result in results] == [False, True]
