"""Alerts to SNS, and metrics to CloudWatch."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from roigate import aws
from roigate.domain.errors import TemporaryError
from roigate.operations.alerts.notices import Notice

SUBJECT_CHARACTERS = 99
METRICS_PER_CALL = 1_000
_CLOUDWATCH_SECONDS = 10.0


def publish_notice(topic: str, notice: Notice, timeout_seconds: float) -> None:
    # A subject becomes a mail header, so SNS takes only one short line of ASCII.
    subject = notice.title.encode("ascii", "replace").decode()
    if len(subject) > SUBJECT_CHARACTERS:
        subject = f"{subject[: SUBJECT_CHARACTERS - 3]}..."
    message = "\n\n".join([notice.title, *notice.lines, *filter(None, [notice.link])])
    with _client("sns", topic.split(":")[3], timeout_seconds, "alerts.sns_topic, and sns:Publish") as sns:
        sns.publish(TopicArn=topic, Subject=subject, Message=message)


def put_metrics(namespace: str, region: str, values: Iterable[tuple[str, Mapping[str, str], float]]) -> None:
    """Each value comes with its name and dimensions. CloudWatch dates it, so a fast clock does no harm."""
    data = [
        {
            "MetricName": name,
            "Dimensions": [{"Name": key, "Value": _ascii(text)} for key, text in dimensions.items()],
            "Value": value,
        }
        for name, dimensions, value in values
        if math.isfinite(value)
    ]
    with _client("cloudwatch", region, _CLOUDWATCH_SECONDS, "cloudwatch:PutMetricData") as cloudwatch:
        for start in range(0, len(data), METRICS_PER_CALL):
            cloudwatch.put_metric_data(Namespace=namespace, MetricData=data[start : start + METRICS_PER_CALL])


def _ascii(text: str) -> str:
    """Escapes, unlike question marks, keep two names apart."""
    return text.encode("ascii", "backslashreplace").decode()[:1024]


@contextmanager
def _client(service: str, region: str, timeout_seconds: float, needs: str) -> Iterator[Any]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        # The next tick is the retry.
        with closing(aws.client(service, region, read_seconds=timeout_seconds, attempts=1)) as client:
            yield client
    except ClientError as error:
        raise TemporaryError(f"AWS refused the call ({error}); check {needs}") from None
    except BotoCoreError as error:
        raise TemporaryError(f"AWS cannot be reached ({error})") from None
