"""Record files in S3, and batches of records in SQS."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from roigate import aws
from roigate.domain.errors import TemporaryError
from roigate.sources.files.pattern import Pattern
from roigate.sources.files.store import ChangedError, Entry, UnreadableError
from roigate.sources.sqs_message import FAULT, ORIGINAL_ID, Message

KEYS_PER_PAGE = 1_000
HIDDEN_SECONDS = 300
"""How long a received message is ours: longer than ten of them can wait for the ledger."""
WAIT_SECONDS = 1
"""A receive that does not wait asks only some of SQS's servers, and may find none of its messages."""
_MAX_ATTRIBUTES = 10


class RefusedError(TemporaryError):
    """AWS answered, and said no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Prefix:
    """An object appears whole or not at all, so none needs time to settle."""

    def __init__(self, pattern: Pattern, region: str) -> None:
        self._pattern, self._s3 = pattern, _client("s3", region)

    def address(self, name: str) -> str:
        return f"s3://{self._pattern.bucket}/{self._pattern.root}{name}"

    def entries(self) -> Iterator[Entry]:
        return self._list(self._pattern.start)

    def entries_after(self, series: str, name: str) -> Iterator[Entry]:
        """One request's worth of the names that start with `series` and sort after `name`."""
        limit = {"MaxItems": KEYS_PER_PAGE}
        return self._list(series, StartAfter=self._pattern.root + name, PaginationConfig=limit)

    def unsettled_seconds(self, entry: Entry) -> float:
        return 0.0

    def fetch(self, entry: Entry, target: Path) -> None:
        key = self._pattern.root + entry.name
        try:
            with _calling("s3:GetObject", self.address(entry.name)):
                body = self._s3.get_object(Bucket=self._pattern.bucket, Key=key, IfMatch=entry.mark)["Body"]
                with closing(body), target.open("wb") as copy:
                    shutil.copyfileobj(body, copy, 1 << 20)
        except RefusedError as error:
            if error.status in (404, 412):
                raise ChangedError from None
            if error.status < 500:
                raise UnreadableError(str(error)) from None
            raise

    def _list(self, start: str, **options: Any) -> Iterator[Entry]:
        bucket, root = self._pattern.bucket, self._pattern.root
        with _calling("s3:ListBucket", self.address(start)):
            pages = self._s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=bucket, Prefix=root + start, MaxKeys=KEYS_PER_PAGE, **options):
                for each in page.get("Contents", ()):
                    if each["Size"]:
                        yield Entry(each["Key"][len(root) :], each["ETag"], each["LastModified"].timestamp())


class Queue:
    def __init__(self, url: str, region: str) -> None:
        """`region` serves for a URL that does not name its own."""
        named = re.search(r"[/.](?:sqs\.)?([a-z]{2}(?:-[a-z]+)+-\d+)\.", url)
        self.url, self._sqs = url, _client("sqs", named[1] if named else region)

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
        with _calling("sqs:GetQueueUrl", arn):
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
                f"{_action(operation)} failed for {len(failed)} message(s) of {self.url} with "
                f"{failed[0]['Code']}. They will come again, and count once"
            )

    def _call(self, operation: str, url: str = "", **arguments: Any) -> Any:
        with _calling(_action(operation), url or self.url):
            return getattr(self._sqs, operation)(QueueUrl=url or self.url, **arguments)


def _action(operation: str) -> str:
    return f"sqs:{operation.removesuffix('_batch').title().replace('_', '')}"


def _message(received: dict[str, Any]) -> Message:
    app = received["Attributes"]
    return Message(
        id=received["MessageId"],
        receipt=received["ReceiptHandle"],
        body=received["Body"],
        attributes=received.get("MessageAttributes", {}),
        receives=int(app["ApproximateReceiveCount"]),
        sent_ms=int(app["SentTimestamp"]),
        group=app.get("MessageGroupId"),
    )


@contextmanager
def _calling(action: str, subject: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        said, status = error.response.get("Error", {}), error.response["ResponseMetadata"]["HTTPStatusCode"]
        mend = ": grant that permission" if "AccessDenied" in said.get("Code", "") else ""
        cause = f"{said.get('Code')} ({said.get('Message', '')[:300].rstrip('.')})"
        raise RefusedError(f"{action} on {subject} failed with {cause}{mend}", status) from None
    except BotoCoreError as error:
        raise TemporaryError(f"{action} on {subject} failed: {error}") from None


def _client(service: str, region: str) -> Any:
    with _calling("connecting", service):
        return aws.client(service, region, read_seconds=20, attempts=2)
