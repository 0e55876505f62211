"""The keys of a source that watches a folder or an S3 prefix."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from roigate.domain.settings.fields import Duration, PathText
from roigate.sources.base import Source, SourceContext, SourceSettings, SourceType
from roigate.sources.files.pattern import Pattern


def _path(path: str) -> str:
    Pattern.of(path)
    return path


class FileSourceSettings(SourceSettings):
    path: Annotated[PathText, AfterValidator(_path)] = Field(
        description="A folder or `s3://` prefix to watch. It may hold `{model}`, `{kind}`, `*` and `**`.",
    )
    settle: Duration = Field(
        timedelta(seconds=10), description="How long a file in a folder must rest before it is taken."
    )
    skip_bad_rows: bool = Field(False, description="Take the good rows of a file that has bad ones.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        named = Pattern.of(self.path).placeholders
        for key in ("model", "kind"):
            if (key in named) == (getattr(self, key) is not None):
                raise ValueError(f"either set {key}, or put {{{key}}} in the path")
        return self


def _build(settings: FileSourceSettings, context: SourceContext) -> Source:
    from roigate.sources.files.source import FileSource

    return FileSource(settings, context)


FILES = SourceType(name="files", settings=FileSourceSettings, build=_build, family="files")
