"""The `tables` table of a model: where its predictions and labels lie, and what sums them there."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from roigate.domain.settings.fields import Duration, PathText, SettingsTable

EngineName = Literal["duckdb", "postgresql", "spark"]
_ADDRESSES: dict[EngineName, str] = {
    "duckdb": r"duckdb",
    "postgresql": r"postgres(ql)?://.*",
    "spark": r"spark|spark://[\w.:,-]+|local(\[(\*|\d+)\])?",
}
_Table = Annotated[PathText, Field(min_length=1)]


def _engine_name(address: SecretStr) -> EngineName:
    for name, pattern in _ADDRESSES.items():
        if re.fullmatch(pattern, address.get_secret_value()):
            return name
    raise ValueError(
        'write "postgresql://user@host/database", or for Spark "spark", "spark://host:7077" or "local[*]"; '
        "or leave it out, to read files"
    )


def _known(address: SecretStr) -> SecretStr:
    _engine_name(address)
    return address


class TableSettings(SettingsTable):
    predictions: _Table = Field(
        description="A file, folder, glob or `s3://` address. With `engine`, a table or a SELECT."
    )
    labels: _Table = Field(description="The same, for labels.")
    engine: Annotated[SecretStr, AfterValidator(_known)] | None = Field(
        None,
        description="`postgresql://...`, or for Spark `spark`, `spark://...` or `local[*]`. "
        "If unset, the embedded DuckDB.",
    )
    lookback: Duration = Field(
        timedelta(days=7), description="The least time for which a window is read again after it came due."
    )
    partition_by: str | None = Field(
        None, description="With `engine`, a column of the predictions that holds the date of their `time`."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.engine_name == "duckdb" and self.partition_by:
            raise ValueError("partition_by needs an engine, and files are pruned without it: remove it")
        return self

    @property
    def engine_name(self) -> EngineName:
        return "duckdb" if self.engine is None else _engine_name(self.engine)
