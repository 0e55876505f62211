"""The keys of a source that reads an SQS queue."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from roigate.sources.base import Source, SourceContext, SourceSettings, SourceType


def _queue_url(url: str) -> str:
    if not re.fullmatch(r"https?://[\w.:-]+/[\w./-]+", url, re.ASCII):
        raise ValueError("write the queue's URL: https://sqs.REGION.amazonaws.com/ACCOUNT/NAME")
    return url


class SqsSettings(SourceSettings):
    queue: Annotated[str, AfterValidator(_queue_url)] = Field(description="The URL of an SQS queue to read.")


def _build(settings: SqsSettings, context: SourceContext) -> Source:
    from roigate.sources.sqs.source import SqsSource

    return SqsSource(settings, context)


SQS = SourceType(name="sqs", settings=SqsSettings, build=_build, family="queue")
