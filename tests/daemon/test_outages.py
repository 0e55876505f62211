"""The loop under a wrong clock and a failing ledger."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from roigate.daemon import loop as loop_module
from roigate.daemon.loop import Loop
from roigate.domain.records import Label, Prediction
from roigate.operations.gate import ask_gate
from roigate.operations.requests import request_retrain
from tests.launchers.test_local import until
from tests.site import DAY, START, model_table


def loop_of(s):
    s.app.controller = s.controller
    return Loop(s.app, lambda: s.now)


def test_a_clock_set_years_ahead_loses_nothing_and_freezes_nothing(site, state):
    s = site(model_table(policy="never", more='max_age = "20d"'), state=state)
    s.deploy("old", days_ago=25)
    s.workers.at_once = "succeeded"
    s.app.ingestor.put("demand", "predictions", [Prediction("p", s.now, "old", 3.0)], s.now)
    loop = loop_of(s)
    for days in (0, 730, 731, 1):
        s.now = START + days * DAY
        loop.once()
    first, wild = s.jobs()
    status = s.status()
    assert (status.serving, status.month_usd) == (wild.version, first.cost_usd + wild.cost_usd)
    s.app.ingestor.put("demand", "labels", [Label("p", 5.5)], s.now)
    assert s.status().versions[0].loss == 2.5, "the raw row is still there"
    s.now = START + 35 * DAY
    loop.once()
    assert (len(s.jobs()), s.status().month_usd) == (3, 9), "this leap is in doubt too"
    loop.close()


def test_a_clock_set_back_moves_no_job(site):
    s = site(model_table())
    s.deploy("old", days_ago=25)
    s.workers.at_once = "succeeded"
    loop = loop_of(s)
    for days in (0, -400, 0):
        s.now = START + days * DAY
        loop.once()
    assert [job.ended_at for job in s.jobs()] == [START]
    loop.close()


def test_ticks_that_fail_are_alerted_without_the_ledger(site, monkeypatch):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    def rename(old, new):
        with s.app.ledger.write() as tx:
            tx.connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    monkeypatch.setattr(loop_module, "HEALTH_GRACE_SECONDS", 0)
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        alerts = f'tick = "1ms"\n[alerts]\nwebhook = "http://127.0.0.1:{server.server_port}/"\n'
        s = site(alerts + model_table(policy="never"))
        loop = loop_of(s)
        rename("jobs", "lost")
        until(lambda: loop.wake() or posts)
        loop.wake()
        rename("lost", "jobs")
        until(lambda: loop.wake() or len(posts) > 1)
        loop.close()
        server.shutdown()
    assert ["cannot decide" in posts[0], "deciding again" in posts[1], len(posts)] == [True, True, 2]


def test_a_leap_of_the_clock_opens_no_fresh_budget_until_it_has_lasted(site):
    s = site("[budget]\nmonthly_usd = 9\n" + model_table())
    s.deploy("old", days_ago=25)
    s.workers.at_once = "succeeded"
    loop, launches = loop_of(s), []
    for days in (0, 90, 91, 92, 93):
        s.now = START + days * DAY
        loop.once()
        launches.append(len(s.jobs()))
    assert launches == [1, 1, 1, 1, 2]
    loop.close()


def test_a_job_that_ends_under_a_clock_set_back_still_counts_this_month(site):
    s = site(model_table())
    s.deploy("old", days_ago=25)
    loop = loop_of(s)
    for days in (0, -90, 1):
        s.now = START + days * DAY
        loop.once()
        s.workers.finish()
    assert (s.jobs()[0].ended_at, s.jobs()[0].cost_usd) == (START, 3)
    loop.close()


def test_a_wrong_clock_that_was_believed_is_undone_too(site):
    s = site(model_table(policy="never", more='max_age = "20d"'))
    s.deploy("old")
    s.workers.at_once = "succeeded"
    loop = loop_of(s)
    for days in (0, 400, 401, 402, 403, 404, 6, 7, 8, 9):
        s.now = START + days * DAY
        loop.once()
    assert [job.created_at <= s.now for job in s.jobs()] == [True]
    assert ("demand", "clock") not in s.alerts()
    loop.close()


def test_sums_of_another_loss_are_neither_shown_nor_decided_on(site, monkeypatch):
    s = site(model_table(policy="never"))
    s.app.ingestor.put("demand", "predictions", [Prediction("p", s.now, "old", 3.0)], s.now)
    s.app.ingestor.put("demand", "labels", [Label("p", 5.5)], s.now)
    s.configure(model_table(policy="never", more='loss = "squared"'))
    assert (s.status().versions[0].loss, s.status().returns) == (None, None)
    loop = loop_of(s)
    with monkeypatch.context() as patch:
        patch.setattr(loop_module, "BEFORE", {})
        assert loop.once().decisions == []
    assert (len(loop.once().decisions), s.status().versions[0].loss) == (1, 6.25)
    loop.close()


GATED = '[models.demand]\nmonthly_usd = 30\ntrain = { launcher = "external", extra_usd = 20 }\n'


def ask(s, loop, days):
    """Ticks, and asks the gate. With no loss_value it trains whenever the budget allows."""
    s.now = START + days * DAY
    loop.once()
    return ask_gate(s.app, "demand", s.now)


def test_status_shows_the_budget_that_is_in_force_while_a_leap_is_doubted(site):
    loop = loop_of(s := site(GATED))
    assert [ask(s, loop, days).guard for days in (0, 90)] == [None, "model-budget"]
    assert s.status().month_usd == 20
    loop.close()


def test_a_run_allowed_under_a_clock_set_back_counts_in_the_real_month(site):
    loop = loop_of(s := site(GATED))
    loop.once()
    assert [ask(s, loop, days).train for days in (-90, 1)] == [True, False]
    loop.close()


def test_an_answer_given_in_the_future_is_not_repeated_when_its_slot_comes(site):
    loop = loop_of(s := site(GATED))
    answers = [ask(s, loop, days) for days in (0, 35, 1, 7, 14, 21, 28, 35)]
    assert (answers[1].train, answers[-1].train, answers[-1].repeated) == (False, True, False)
    loop.close()


def test_once_a_believed_clock_comes_back_nothing_is_booked_in_the_future(site):
    s = site(model_table(policy="never"))
    s.deploy("old")
    s.workers.at_once = "succeeded"
    loop = loop_of(s)
    for days in (0, 400, 401, 402, 403, 404, 6):
        s.now = START + days * DAY
        if days == 6:
            request_retrain(s.app, "demand", s.now)
        loop.once()
    assert [job.ended_at for job in s.jobs()] == [s.now]
    loop.close()
