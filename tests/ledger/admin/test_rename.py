import json

import pytest
from sqlalchemy import MetaData, Text, select

from roigate.domain.errors import InputError
from roigate.operations import rename as renaming
from roigate.operations import requests
from roigate.operations.audit import replay
from roigate.operations.gate import ask_gate
from tests.site import DAY, model_table

CAPPED = "monthly_usd = 12"


def rename(s, old="before", new="after", discard=False):
    renaming.rename(s.app.config, s.app.ledger, old, new, s.now, discard_new_records=discard)


@pytest.fixture
def used(site, state):
    """With evidence, a finished job, a running one, an answer of the gate and an alert."""
    s = site(model_table("before", more=CAPPED), state=state)
    s.deploy("v1", days_ago=9, model="before")
    s.report({"v1": 30}, "v1", s.now - 5 * DAY, model="before")
    s.tick()
    s.workers.finish()
    s.tick()
    s.tick(4 * DAY)
    ask_gate(s.app, "before", s.now)
    return s


def mentions(s, name):
    with s.app.ledger.read() as tx:
        schema = MetaData()
        schema.reflect(tx.connection)
        return {
            table.name
            for table in schema.sorted_tables
            for column in table.columns
            if isinstance(column.type, Text)
            for value in tx.connection.scalars(select(column))
            if value == name or f'"model":"{name}"' in (value or "")
        }


@pytest.mark.parametrize("config_first", [False, True])
def test_history_spend_and_pause_go_with_the_name(used, config_first):
    s = used
    requests.pause(s.app, ["before"], s.now, 2 * DAY, "a sale")
    with s.app.ledger.write() as tx:
        tx.connection.exec_driver_sql("CREATE TABLE later (model TEXT PRIMARY KEY, note TEXT)")
        tx.connection.exec_driver_sql("INSERT INTO later VALUES ('before', 'kept'), ('after', 'dropped')")
    was, tables = s.status("before"), mentions(s, "before")
    if config_first:
        s.configure(model_table("after", more=CAPPED))
        s.deploy("v1", days_ago=13, model="after")
    rename(s)
    s.configure(model_table("after", more=CAPPED))
    now = s.status("after")
    assert (now.state, now.pause_reason, now.month_usd) == ("paused", "a sale", 10)
    assert (now.versions, now.jobs) == (was.versions, was.jobs)
    assert (mentions(s, "after"), mentions(s, "before")) == (tables, {"models"})
    assert s.app.ledger.read_spend_files()[0].record.by_model_usd == {"after": 10}
    assert replay(s.app, ["after"]).differing == 0
    s.workers.finish()
    s.tick(3 * DAY)
    s.tick(4 * DAY)
    assert (len(s.status("after").versions), s.last("after").guard) == (3, "model-budget")


def test_a_config_that_keeps_the_old_name_spends_nothing_for_it(used):
    rename(used)
    requests.resume(used.app, None)
    requests.request_retrain(used.app, "before", used.now)
    assert (used.tick().opened, used.status("before").pause_reason) == ([], "it was renamed to after")
    with pytest.raises(InputError, match="was renamed to after"):
        rename(used)
    rename(used, "after", "before")
    assert (used.status("before").state, used.status("before").month_usd) == ("training", 10)


def test_records_under_both_names_are_dropped_only_on_request(used):
    used.configure(model_table("after"))
    used.report({"v9": 70}, "v9", used.now - DAY, model="after")
    with pytest.raises(InputError, match="--discard-new-records"):
        rename(used)
    assert used.status("after").month_usd == 0
    rename(used, discard=True)
    assert {each.version: each.loss for each in used.status("after").versions if each.loss} == {"v1": 30}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("a", "b", "both in"),
        ("a", "a", "same"),
        ("c", "b", "has no model"),
        ("c", "d", "neither"),
        ("a", " ", "name"),
    ],
)
def test_a_wrong_name_changes_nothing(site, old, new, cause):
    with pytest.raises(InputError, match=cause):
        rename(site(model_table("a") + model_table("b")), old, new)


def test_a_pause_of_the_fleet_holds_for_later_models_until_it_ends(site, state):
    s = site(model_table("a"), state=state)
    requests.pause(s.app, None, s.now, 3 * DAY, "a freeze")
    s.configure(model_table("b") + model_table("c"))
    requests.resume(s.app, ["c"])
    for name in "bc":
        s.deploy("v1", days_ago=9, model=name)
    assert [[job.model for job in s.tick(later).opened] for later in (DAY, 3 * DAY)] == [["c"], ["b"]]
    requests.pause(s.app, None, s.now, None, "")
    requests.resume(s.app, None)
    s.configure(model_table("d"))
    assert s.status("d").state == "new"


def test_the_command(site, roigate):
    site(model_table("before"))
    assert json.loads(roigate("rename", "before", "after", "--json").stdout) == {
        "old": "before",
        "new": "after",
    }


def test_the_gate_still_holds_a_pipeline_that_asks_by_the_old_name(site, roigate):
    s = site(model_table("before"))
    requests.pause(s.app, ["before"], s.now, None, "")
    for old, new in (("before", "between"), ("between", "after")):
        roigate("rename", old, new)
        s.configure(model_table(new))
    assert "renamed to after" in roigate("gate", "before", status=99).stderr
    assert "no model 'typo'" in roigate("gate", "typo", status=2).stderr
