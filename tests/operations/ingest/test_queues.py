import json
import uuid

import pytest

from roigate.domain.errors import LedgerError
from roigate.domain.records import Label
from roigate.ledger.database import SqlLedger
from roigate.ledger.evidence.writer import EvidenceWriter
from roigate.operations.check import check_health
from roigate.sources.sqs import queue as queue_module
from roigate.wiring.app import App
from tests.operations.ingest.watching import MODELS, labelled, poll, predict
from tests.site import DAY

pytest_plugins = ["tests.moto_server"]


class Queues:
    """A queue, and the dead-letter queue of its redrive policy."""

    def __init__(self, aws, receives=3, suffix=""):
        self.sqs, self._fifo = aws.client("sqs"), {"FifoQueue": "true"} if suffix else {}
        self.dead = self.sqs.create_queue(QueueName=f"dead{suffix}", Attributes=self._fifo)["QueueUrl"]
        policy = {"deadLetterTargetArn": self._about(self.dead)["QueueArn"], "maxReceiveCount": receives}
        attributes = self._fifo | ({"RedrivePolicy": json.dumps(policy)} if receives else {})
        self.url = self.sqs.create_queue(QueueName=f"records{suffix}", Attributes=attributes)["QueueUrl"]
        self.open = f'[sources.live]\nqueue = "{self.url}"\n'
        self.of_labels = f'{self.open}model = "demand"\nkind = "labels"\n{MODELS}'

    def send(self, body, **attributes):
        order = {"MessageGroupId": "g", "MessageDeduplicationId": uuid.uuid4().hex} if self._fifo else {}
        self.sqs.send_message(
            QueueUrl=self.url,
            MessageBody=body if isinstance(body, str) else json.dumps(body),
            MessageAttributes={k: {"DataType": "String", "StringValue": v} for k, v in attributes.items()},
            **order,
        )

    def left(self):
        about = self._about(self.url)
        return int(about["ApproximateNumberOfMessages"]) + int(about["ApproximateNumberOfMessagesNotVisible"])

    def dead_letters(self):
        reply = self.sqs.receive_message(
            QueueUrl=self.dead, MaxNumberOfMessages=10, MessageAttributeNames=["All"]
        )
        return {
            each["Body"]: {
                name: value["StringValue"] for name, value in each.get("MessageAttributes", {}).items()
            }
            for each in reply.get("Messages", ())
        }

    def _about(self, url):
        return self.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]


@pytest.fixture(autouse=True)
def no_long_polls(monkeypatch):
    monkeypatch.setattr(queue_module, "WAIT_SECONDS", 0)


def test_messages_are_stored_before_they_are_deleted(site, state, aws):
    queues, at_delete = Queues(aws), []
    s = site(f'{queues.open}{MODELS}[models.churn.records.columns]\nlabels.id = "customer"', state=state)
    predict(s, *range(12))
    predict(s, 4, model="churn")
    for id in range(12):
        queues.send([{"id": id, "label": 13}], model="demand", kind="labels")
    queues.send({"customer": "4", "label": 15}, model="churn", kind="labels")

    def count_stored():
        s.app.ingestor.recompute("demand", s.now)
        at_delete.append(labelled(s)[0])

    aws.before = lambda call: call.action == "sqs:DeleteMessage" and count_stored()
    poll(s)
    assert (at_delete, labelled(s), labelled(s, "churn")) == ([10, 12], (12, 36), (1, 5))
    assert (queues.left(), s.alerts()) == (0, {})


def test_a_failed_delete_is_noticed_and_the_redelivery_undoes_no_correction(site, state, aws, monkeypatch):
    queues, call = Queues(aws), queue_module.Queue._call
    s, stuck = site(queues.of_labels, state=state), []
    predict(s, 4)
    queues.send({"id": "4", "label": 13})

    def failing(self, operation, *url, **arguments):
        if operation != "delete_message_batch":
            return call(self, operation, *url, **arguments)
        stuck.extend(arguments["Entries"])
        return {"Failed": [{"Id": each["Id"], "Code": "InternalError"} for each in arguments["Entries"]]}

    with monkeypatch.context() as patch:
        patch.setattr(queue_module.Queue, "_call", failing)
        poll(s)
    assert len(stuck) == 2 and "InternalError" in s.alerts()["", "queue-failing:live"]
    s.app.ingestor.put("demand", "labels", [Label("4", 12.0)], s.now)
    queues.sqs.change_message_visibility(
        QueueUrl=queues.url, ReceiptHandle=stuck[0]["ReceiptHandle"], VisibilityTimeout=0
    )
    s.restart()
    poll(s, 3 * DAY)
    assert (labelled(s), queues.left(), s.alerts()) == ((1, 2), 0, {})


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_poison_goes_to_the_dead_letters_with_its_cause(site, state, aws, suffix):
    queues = Queues(aws, suffix=suffix)
    s = site(f'{queues.open}kind = "labels"\n{MODELS}', state=state)
    predict(s, 4, 5)
    half_bad = '[{"id": "5", "label": 19}, {"id": "6", "label": "thé"}]'
    queues.send("<xml/>", model="demand")
    queues.send(half_bad, model="demand", trace="t-7")
    queues.send('{"id": "5", "label": 2}', model="demnd")
    queues.send("[]")
    queues.send({"id": "4", "label": 13}, model="demand")
    poll(s)
    dead = queues.dead_letters()
    assert (labelled(s), queues.left(), len(dead)) == ((1, 3), 0, 4)
    assert dead[half_bad]["trace"] == "t-7" and "record 2" in dead[half_bad]["roigate-fault"]
    assert "refused 4 messages" in s.alerts()["", "queue-refused:live"]
    poll(s, 2 * DAY)
    assert s.alerts() == {}


def test_poison_is_never_deleted_if_there_is_nowhere_to_put_it(site, aws):
    queues = Queues(aws, receives=None)
    s = site(queues.of_labels)
    predict(s, 4)
    queues.send("<xml/>")
    queues.send({"id": "4", "label": 13})
    poll(s)
    assert (labelled(s), queues.left()) == ((1, 3), 1)
    assert "give the queue a redrive policy" in s.alerts()["", "queue-refused:live"]


def test_nothing_is_received_while_the_ledger_is_locked(site, state, aws):
    queues = Queues(aws, receives=1)
    s = site(queues.of_labels, state=state)
    predict(s, 4)
    queues.send({"id": "4", "label": 13})
    s.close()
    s.app = App(s.app.config, s.now, SqlLedger(state, lock_wait_seconds=0.05))
    with SqlLedger(state) as rival, rival.write(), pytest.raises(LedgerError):
        poll(s)
    assert aws.calls == []
    poll(s)
    assert labelled(s) == (1, 3)


@pytest.mark.parametrize(("receives", "suffix"), [(1, ""), (2, ""), (2, ".fifo")])
def test_a_ledger_that_fails_after_each_receive_dead_letters_nothing(
    site, aws, monkeypatch, receives, suffix
):
    def full(*_):
        raise LedgerError("the disk is full")

    queues = Queues(aws, receives, suffix)
    s = site(f"{queues.open}{MODELS}")
    predict(s, 4)
    for label in (19, 13):
        queues.send({"id": "4", "label": label}, model="demand", kind="labels")
    with monkeypatch.context() as patch:
        patch.setattr(EvidenceWriter, "apply", full)
        for _ in range(5):
            with pytest.raises(LedgerError):
                poll(s)
    poll(s)
    assert (labelled(s), queues.left(), queues.dead_letters()) == ((1, 3), 0, {})


def test_a_missing_queue_is_an_incident(site, aws):
    queues = Queues(aws)
    s = site(queues.of_labels)
    queues.sqs.delete_queue(QueueUrl=queues.url)
    poll(s)
    assert queues.url in s.alerts()["", "queue-failing:live"]


@pytest.mark.parametrize(
    ("receives", "name", "level"),
    [(5, "records", "ok"), (3, "records", "warning"), (0, "records", "warning"), (5, "gone", "error")],
)
def test_check_tries_a_queue_and_receives_nothing(site, aws, receives, name, level):
    queues, calls = Queues(aws, receives), []
    s = site(queues.of_labels.replace("/records", f"/{name}"))
    aws.before = lambda call: calls.append(call.action)
    assert [each.level for each in check_health(s.app, s.now) if each.subject == "sources.live"] == [level]
    assert calls == ["sqs:GetQueueAttributes"]
