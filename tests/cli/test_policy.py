import json

from roigate_policies.registry import BUILT_INS
from tests.plugins.test_policies import PLUGIN


def install(folder, package, entry_points):
    """Lay out a package as pip would, and return the environment in which it is installed."""
    info = folder / f"{package}-2.5.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 2.5\n")
    (info / "entry_points.txt").write_text(f"[roigate.policies]\n{entry_points}\n")
    (folder / f"{package}.py").write_text(PLUGIN)
    return {"PYTHONPATH": str(folder)}


def test_a_new_policy_passes_its_check_and_is_never_overwritten(roigate, tmp_path):
    assert json.loads(roigate("policy", "new", "my-rule", "--json").stdout)["path"] == "my-rule.py"
    path = tmp_path / "my-rule.py"
    path.write_text(edited := path.read_text() + "\nprint('debugging')\n")
    assert "already exists" in roigate("policy", "new", "my-rule", status=2).stderr
    assert path.read_text() == edited
    done = roigate("policy", "check", "my-rule.py:horizon=4", "--json")
    assert json.loads(done.stdout)["passed"]
    assert "debugging" in done.stderr


def test_a_name_that_is_taken_or_is_a_path_writes_nothing(roigate, tmp_path):
    assert "taken" in roigate("policy", "new", "periodic", status=2).stderr
    assert "cannot name a policy" in roigate("policy", "new", "sub/rule", status=2).stderr
    assert not list(tmp_path.iterdir())


def test_check_restarts_the_process_to_find_memory_kept_in_a_global(roigate, tmp_path):
    source = PLUGIN.replace('"Mine."', 'str(FIRST.setdefault("window", snapshot.window))') + "FIRST = {}\n"
    (tmp_path / "mine.py").write_text(source)
    done = roigate("policy", "check", "mine.py", status=1)
    assert "FAIL  state survives a restart" in done.stdout
    assert "fails 1 of 11 checks" in done.stderr


def test_check_refuses_a_missing_file(roigate):
    assert "no policy file" in roigate("policy", "check", "absent.py", status=2).stderr


def test_an_entry_point_is_listed_and_runs(roigate, tmp_path):
    env = install(tmp_path / "site", "acme", "mine = acme:Mine")
    listed = json.loads(roigate("policy", "list", "--json", env=env).stdout)["policies"]
    assert [policy["name"] for policy in listed] == [*BUILT_INS, "mine"]
    assert (listed[-1]["source"], listed[-1]["parameters"][0]["default"]) == ("acme 2.5", 3)
    assert "passes all" in roigate("policy", "check", "mine:a=4", env=env).stdout


def test_duplicate_and_broken_entry_points_are_errors(roigate, tmp_path):
    install(tmp_path / "site", "acme", "mine = acme:Mine\nnever = acme:Mine")
    env = install(tmp_path / "site", "zenith", "mine = zenith:Mine\nlost = zenith:Lost\nodd = zenith:Mine")
    done = roigate("policy", "list", status=2, env=env)
    assert "'never' is defined by roigate and by acme 2.5" in done.stderr
    assert "'mine' is defined by acme 2.5 and by zenith 2.5" in done.stderr
    assert "'lost' of zenith 2.5 could not be imported" in done.stderr
    assert 'name = "odd"' in done.stderr
    assert "periodic" in done.stdout
    assert "defined by" in roigate("policy", "check", "never", status=2, env=env).stderr
