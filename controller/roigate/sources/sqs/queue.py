"""The calls to an SQS queue."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from roigate.domain.errors import TemporaryError
from roigate.domain.formatting import counted
from roigate.sources.aws import calling, connect
from roigate.sources.sqs.message import FAULT, ORIGINAL_ID, Message

HIDDEN_SECONDS = 300
"""How long a received message is ours: longer than ten of them can wait for the ledger."""
WAIT_SECONDS = 1
"""A receive that does not wait asks only some of SQS's servers, and may find none of its messages."""
_MAX_ATTRIBUTES = 10


class Queue:
    def __init__(self, url: str, region: str) -> None:
        """`region` serves for a URL that does not name its own."""
        named = re.search(r"[/.](?:sqs\.)?([a-z]{2}(?:-[a-z]+)+-\d+)\.", url)
        self.url, self._sqs = url, connect("sqs", named[1] if named else region)

    @cached_property
    def redrive(self) -> dict[str, Any]:
        """The queue's redrive policy, or nothing."""
        found = self._call("get_queue_attributes", AttributeNames=["RedrivePolicy"]).get("Attributes", {})
        return dict(json.loads(found.get("RedrivePolicy") or "{}"))

    def receive(self) -> list[Message]:
        """Oldest first."""
        reply = self._call(
            "receive_message",
            MaxNumberOfMessages=10,
            WaitTimeSeconds=WAIT_SECONDS,
            VisibilityTimeout=HIDDEN_SECONDS,
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["All"],
        )
        messages = [_message(each) for each in reply.get("Messages", ())]
        return messages if self._fifo else sorted(messages, key=lambda message: message.sent_ms)

    def delete(self, messages: Sequence[Message]) -> None:
        self._for_each("delete_message_batch", messages)

    def hand_back(self, messages: Sequence[Message]) -> None:
        """For good messages that cannot be stored just now.

        SQS dead-letters by the number of receives, whatever their cause. So when one has none left,
        fresh copies take the place of them all, in the same order.
        """
        if all(each.receives < int(self.redrive.get("maxReceiveCount", 2**31)) for each in messages):
            self._for_each("change_message_visibility_batch", messages, VisibilityTimeout=0)
            return
        for each in messages:
            self._send(self.url, each, {ORIGINAL_ID: each.identity})
        self.delete(messages)

    def dead_letter(self, message: Message, fault: str) -> None:
        """Send a copy to the queue that the redrive policy names, with the reason beside it."""
        printable = fault.encode("unicode_escape").decode()[:1_000]
        self._send(self._dead_letters, message, {FAULT: printable})

    @property
    def _fifo(self) -> bool:
        return self.url.endswith(".fifo")

    @cached_property
    def _dead_letters(self) -> str:
        arn = self.redrive["deadLetterTargetArn"]
        account, name = arn.split(":")[-2:]
        with calling("sqs:GetQueueUrl", arn):
            return str(self._sqs.get_queue_url(QueueName=name, QueueOwnerAWSAccountId=account)["QueueUrl"])

    def _send(self, url: str, message: Message, notes: dict[str, str]) -> None:
        attributes: dict[str, Any] = {
            name: {"DataType": "String", "StringValue": text} for name, text in notes.items()
        }
        for name in sorted(message.attributes, key=lambda name: name not in ("model", "kind")):
            if name not in attributes and len(attributes) < _MAX_ATTRIBUTES:
                attributes[name] = {key: value for key, value in message.attributes[name].items() if value}
        order = {"MessageGroupId": message.group, "MessageDeduplicationId": message.id} if self._fifo else {}
        self._call("send_message", url, MessageBody=message.body, MessageAttributes=attributes, **order)

    def _for_each(self, operation: str, messages: Sequence[Message], **fields: Any) -> None:
        """A batch call succeeds even if every entry fails. Those that do are tried once more."""
        entries = [
            {"Id": str(at), "ReceiptHandle": each.receipt, **fields} for at, each in enumerate(messages)
        ]
        failed: list[dict[str, Any]] = []
        for _ in range(2):
            if entries:
                failed = self._call(operation, Entries=entries).get("Failed", [])
                entries = [entry for entry in entries if any(each["Id"] == entry["Id"] for each in failed)]
        if failed:
            raise TemporaryError(
                f"{_action(operation)} failed for {counted(len(failed), 'message')} of {self.url} with "
                f"{failed[0]['Code']}. They will come again, and count once"
            )

    def _call(self, operation: str, url: str = "", **arguments: Any) -> Any:
        with calling(_action(operation), url or self.url):
            return getattr(self._sqs, operation)(QueueUrl=url or self.url, **arguments)


def _action(operation: str) -> str:
    return f"sqs:{operation.removesuffix('_batch').title().replace('_', '')}"


def _message(received: dict[str, Any]) -> Message:
    system = received["Attributes"]
    return Message(
        id=received["MessageId"],
        receipt=received["ReceiptHandle"],
        body=received["Body"],
        attributes=received.get("MessageAttributes", {}),
        receives=int(system["ApproximateReceiveCount"]),
        sent_ms=int(system["SentTimestamp"]),
        group=system.get("MessageGroupId"),
    )
