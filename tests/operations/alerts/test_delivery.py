import json
import logging
import re
import threading
from datetime import timedelta

import pytest

from roigate.domain.errors import InputError, LedgerError
from roigate.operations.alerts.delivery import LEASE, deliver
from tests.daemon.dashboard.fleets import loop_of, table, until
from tests.operations.alerts.hook import SECRET, Hook
from tests.site import DAY

pytest_plugins = ["tests.moto_server"]

MINUTE = timedelta(minutes=1)
OVERDUE = "Alert: Overdue for a retrain (demand)"
RECOVERED = "Recovered: Overdue for a retrain (demand)"


@pytest.fixture
def hook():
    hook = Hook()
    yield hook
    hook.close()


@pytest.fixture
def start(site, hook):
    return lambda text="", **options: site(f'[alerts]\nwebhook = "{hook.url}"\n{text}', **options)


@pytest.fixture
def inbox(aws):
    """A topic's ARN, and a function that takes what has been published to it."""
    sns, sqs = aws.client("sns"), aws.client("sqs")
    topic, queue = sns.create_topic(Name="roigate")["TopicArn"], sqs.create_queue(QueueName="in")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)

    def take():
        messages = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10).get("Messages", [])
        return [json.loads(message["Body"]) for message in messages]

    return topic, take


def once(site, later=MINUTE):
    """A tick with its tasks by a new process, as under cron or after a fail-over."""
    site.now += later
    site.restart()
    loop = loop_of(site)
    try:
        return loop.once()
    finally:
        loop.close()
        site.restart()


def report(site, message, subjects=("demand",), kind="overdue"):
    with site.app.ledger.write() as tx:
        for subject in subjects:
            tx.incidents.report(subject, {kind: message}, site.now)


def test_an_incident_is_told_once_and_so_is_its_recovery_across_restarts(start, hook, state):
    site = start(table("demand", policy="never"), state=state)
    site.deploy("v1", days_ago=9)
    once(site)
    once(site, DAY)
    assert site.alerts()["demand", "stale-evidence"].startswith("The last 10 windows")
    assert hook.titles == ["Alert: Evidence has gone stale (demand)"]
    assert "demand: The last 9 windows" in hook.accepted[0]["text"]

    site.report({"v1": 40.0}, "v1", site.now - DAY)
    once(site)
    once(site)
    assert hook.titles[1:] == ["Recovered: Evidence has gone stale (demand)"]
    assert "after 1d" in hook.accepted[1]["text"]


def test_budget_overdue_failing_jobs_and_a_failing_plugin_all_reach_the_channel(start, hook, tmp_path):
    (tmp_path / "broken.py").write_text(
        "from roigate_policies import Policy\n"
        "class Broken(Policy):\n"
        "    name = 'broken'\n"
        "    def propose(self, snapshot, state): raise KeyError('threshold')\n"
    )
    models = table("demand", more='max_age = "5d"') + table("churn", policy="./broken.py")
    site = start("[budget]\nmonthly_usd = 17\n" + models)
    site.workers.at_once, site.workers.actual_usd = "failed", 7.0
    site.deploy("v1", days_ago=9)
    for _ in range(4):
        once(site, timedelta(hours=5))
    assert {
        "Alert: The policy is failing (churn)",
        "Alert: Training keeps failing (demand)",
        "Alert: The budget is nearly used",
        "Alert: The budget is reached",
        OVERDUE,
    } <= set(hook.titles)
    assert len(hook.titles) == len(set(hook.titles))


@pytest.mark.parametrize("status", [302, 404, 429, 500])
def test_a_refused_alert_stops_no_tick_and_is_sent_when_the_channel_is_back(start, hook, status, caplog):
    caplog.set_level(logging.DEBUG)
    site, hook.status = start(table("demand")), status
    site.deploy("v1", days_ago=9)
    assert once(site).opened
    assert f"HTTP {status}" in site.alerts()["", "webhook-alerts"]

    hook.status = 200
    once(site)
    once(site)
    assert hook.titles == ["Alert: Evidence has gone stale (demand)"]
    assert ("", "webhook-alerts") not in site.alerts()
    site.close()
    kept = b"".join(path.read_bytes() for path in site.folder.glob("roigate.db*"))
    assert b"not reaching" in kept and SECRET.encode() not in kept
    assert SECRET not in f"{[vars(record) for record in caplog.records]}{site.app.config!r}"


def test_a_reply_that_trickles_in_is_given_up_on(start, hook):
    site, over = start('timeout = "300ms"\n'), threading.Event()

    def trickle(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
        while not over.wait(0.02):
            handler.wfile.write(b"x")

    hook.before_reply = trickle
    report(site, "Too old.")
    try:
        once(site)
    finally:
        over.set()
    assert re.search("did not answer within 0.3s|TimeoutError", site.alerts()["", "webhook-alerts"])


def test_two_hundred_models_share_one_message_that_slack_can_take(start, hook):
    site, names = start(), [f"model-{number:03}" for number in range(200)]
    report(site, "&" * 5_000, names)
    once(site)
    report(site, None, names[:150])
    once(site)
    assert hook.titles == [
        "Alert: Overdue for a retrain (200 models)",
        "Recovered: Overdue for a retrain (150 models)",
    ]
    assert re.findall(r"model-\d+", hook.accepted[0]["text"]) == names
    assert all(len(block["text"]["text"]) <= 3_000 for block in hook.accepted[0]["blocks"])


def test_a_fleet_too_large_to_list_is_counted(start, hook):
    site = start()
    report(site, "Too old.", [f"{number:0120}" for number in range(300)])
    once(site)
    (body,) = hook.accepted
    listed = len(re.findall(r"\d{120}", body["text"]))
    assert f"And {300 - listed} more" in body["text"]
    assert len(body["blocks"]) <= 50


def test_what_came_and_went_during_an_outage_is_told_once_and_the_present_comes_last(start, hook):
    site = start()
    report(site, "First.")
    once(site)
    hook.status = 503
    for message in (None, "Second.", None, "Third."):
        report(site, message)
        once(site)
    hook.status = 200
    once(site)
    once(site)
    assert hook.titles == [OVERDUE, RECOVERED, "Came and went: Overdue for a retrain (demand)", OVERDUE]
    assert "Third." in hook.accepted[-1]["text"]


def test_a_new_channel_hears_of_what_is_open_and_not_of_the_past(start, hook):
    site = start()
    report(site, "Past.", kind="no-price")
    report(site, None, kind="no-price")
    report(site, "Present.")
    once(site)
    assert hook.titles == [OVERDUE]


def test_an_id_given_out_again_after_retention_is_a_new_incident(start, hook):
    site = start()
    for message in ("First.", None):
        report(site, message)
        once(site)
    with site.app.ledger.write() as tx:
        tx.incidents.drop_before(site.now)
    report(site, "Second.")
    once(site)
    assert hook.titles == [OVERDUE, RECOVERED, OVERDUE]


def test_a_rival_leaves_alone_what_is_being_sent_and_a_recovery_meanwhile_is_not_lost(start, hook, state):
    site = start(state=state)

    def meanwhile(handler):
        hook.before_reply = lambda handler: None
        deliver("webhook", site.app.config.alerts, site.app.ledger, site.now + timedelta(seconds=2))
        report(site, None)

    hook.before_reply = meanwhile
    report(site, "Too old.")
    deliver("webhook", site.app.config.alerts, site.app.ledger, site.now)
    assert hook.titles == [OVERDUE]
    once(site)
    assert hook.titles == [OVERDUE, RECOVERED]


def test_the_lease_of_a_controller_that_died_while_sending_runs_out(start, hook):
    site = start()
    report(site, "Too old.")
    with site.app.ledger.write() as tx:
        tx.metadata.set("alerts.webhook.lease", (site.now + LEASE).isoformat())
    once(site, LEASE / 2)
    assert hook.titles == []
    once(site, LEASE / 2)
    assert hook.titles == [OVERDUE]


def test_a_lost_ledger_is_told_once_without_the_ledger(start, hook, monkeypatch):
    def down():
        raise LedgerError("disk\nI/O error " + "&" * 5_000)

    def wake_until(messages):
        until(lambda: loop.wake() or len(hook.accepted) == messages)

    loop = loop_of(start())
    with monkeypatch.context() as patch:
        patch.setattr(loop.app.ledger, "read", down)
        wake_until(1)
        loop.wake()
    wake_until(2)
    loop.close()
    assert hook.titles == ["Alert: roigate cannot decide", "Recovered: roigate is deciding again"]
    cause = hook.accepted[0]["blocks"][1]["text"]["text"]
    assert "disk I/O error" in cause and len(cause) <= 3_000


def test_users_text_makes_no_mention_or_link_in_slack(start, hook):
    site = start('dashboard_url = "https://roigate.example.com/"\n')
    name = "<!channel> @here <https://x.test|pay> [pay](https://x.test) " + "&" * 60
    report(site, "<@U123>\nwww.x.test \x1b[31m", [name])
    once(site)
    (body,) = hook.accepted
    *blocks, link = body["blocks"]
    assert link["elements"][0]["text"] == "<https://roigate.example.com/|Open the dashboard>"
    assert {block["text"]["type"] for block in blocks} == {"plain_text"}
    assert len(blocks[0]["text"]["text"]) <= 150
    *lines, address = body["text"].split("\n")
    assert (len(lines), address) == (2, "https://roigate.example.com/")
    for text in (*lines, *(block["text"]["text"] for block in blocks)):
        assert "&lt;!channel&gt;" in text
        assert not re.search(r"[<>\x1b]|@\w|://|\]\(|www\.", text)


def test_each_channel_keeps_its_own_place_and_tells_of_the_others_failure(start, hook, inbox):
    topic, take = inbox
    site, hook.status = start(f'sns_topic = "{topic}"\n'), 500
    report(site, "Too old.")
    once(site)
    hook.status = 200
    once(site)
    once(site)
    assert hook.titles == [OVERDUE]
    assert [mail["Subject"].removeprefix("[roigate] ") for mail in take()] == [
        OVERDUE,
        "Alert: The webhook is failing",
        "Recovered: The webhook is failing",
    ]


def test_an_sns_subject_is_one_short_line_of_ascii(site, inbox):
    topic, take = inbox
    installed, name = site(f'[alerts]\nsns_topic = "{topic}"\n'), "été\u2028Bcc: " + "x" * 118
    report(installed, "Too\r\nold.", [name])
    once(installed)
    (mail,) = take()
    assert re.fullmatch(r"[ -~]{99}", mail["Subject"])
    assert f"été Bcc: {'x' * 118}: Too old." in mail["Message"]


def test_a_missing_topic_is_an_incident_that_names_the_mend(site, aws):
    installed = site('[alerts]\nsns_topic = "arn:aws:sns:us-east-1:123456789012:roigate"\n')
    report(installed, "Too old.")
    once(installed)
    assert re.search("NotFound.*check alerts.sns_topic", installed.alerts()["", "sns-alerts"])


@pytest.mark.parametrize(
    "url",
    [f"hooks.example.com/{SECRET}", f"file:///{SECRET}", f"https://a:b@h/{SECRET}", f"https://h/ {SECRET}"],
)
def test_a_bad_webhook_is_refused_without_being_quoted(site, url):
    with pytest.raises(InputError, match=r"alerts\.webhook: write") as refusal:
        site(f'[alerts]\nwebhook = "{url}"\n')
    assert SECRET not in str(refusal.value)


def test_the_test_alert_command(roigate, hook, tmp_path):
    (tmp_path / "roigate.toml").write_text("")
    assert "no alert channel is set" in roigate("test-alert", status=2).stderr
    variables = {"ROIGATE_ALERTS__WEBHOOK": hook.url}
    assert "accepted" in roigate("test-alert", env=variables).stdout
    assert hook.titles == ["Test"]
    hook.status = 404
    failed = roigate("test-alert", "--json", env=variables, status=1)
    assert json.loads(failed.stdout)["channels"][0]["error"] == "it answered HTTP 404; check alerts.webhook"
    assert SECRET not in failed.stdout + failed.stderr
