"""A `[sources.NAME]` table of the config."""

import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from roigate.domain.settings.fields import Duration, PathText, SettingsTable
from roigate.sources.files.pattern import Pattern


def _path(path: str) -> str:
    Pattern.of(path)
    return path


def _queue_url(url: str) -> str:
    if not re.fullmatch(r"https?://[\w.:-]+/[\w./-]+", url, re.ASCII):
        raise ValueError("write the queue's URL: https://sqs.REGION.amazonaws.com/ACCOUNT/NAME")
    return url


class SourceSettings(SettingsTable):
    path: Annotated[PathText, AfterValidator(_path)] | None = Field(
        None,
        description="A folder or `s3://` prefix to watch. It may hold `{model}`, `{kind}`, `*` and `**`.",
    )
    queue: Annotated[str, AfterValidator(_queue_url)] | None = Field(
        None, description="The URL of an SQS queue to read."
    )
    model: str | None = Field(None, description="Whose records they are, unless the path or message says.")
    kind: Literal["predictions", "labels", "losses", "versions"] | None = Field(
        None, description="What records they are, unless the path or message says."
    )
    settle: Duration = Field(
        timedelta(seconds=10), description="How long a file in a folder must rest before it is taken."
    )
    skip_bad_rows: bool = Field(False, description="Take the good rows of a file that has bad ones.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.path is None) == (self.queue is None):
            raise ValueError("set either path or queue")
        if self.path is None:
            if stray := self.model_fields_set & {"settle", "skip_bad_rows"}:
                raise ValueError(f"{min(stray)} applies only to a path")
            return self
        named = Pattern.of(self.path).placeholders
        for key in ("model", "kind"):
            if (key in named) == (getattr(self, key) is not None):
                raise ValueError(f"either set {key}, or put {{{key}}} in the path")
        return self


def check_sources(sources: Mapping[str, SourceSettings], models: Collection[str]) -> None:
    """Raises ValueError."""
    for name, source in sources.items():
        if source.model is not None and source.model not in models:
            raise ValueError(f"sources.{name}.model: there is no table [models.{source.model}]")
