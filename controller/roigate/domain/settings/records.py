"""How a model's records are written and how long they are kept."""

from datetime import timedelta
from typing import Any, Literal

from pydantic import Field

from roigate.domain.records import RECORD_TYPES, Kind
from roigate.domain.settings.fields import PositiveDuration, SettingsTable
from roigate.domain.settings.file_format import FileFormat


def _names(kind: Kind, example: str) -> Any:
    fields = "`, `".join(RECORD_TYPES[kind].__struct_fields__)
    return Field({}, description=f"Your columns for any of `{fields}`, such as `{{ {example} }}`.")


class ColumnNames(SettingsTable):
    """For each kind of record: roigate's name for a field, and the user's name for its column."""

    predictions: dict[
        Literal["id", "time", "version", "prediction", "shadow", "weight", "features", "label_id"], str
    ] = _names("predictions", 'id = "order_no", time = "Date + Time"')
    labels: dict[Literal["id", "label", "time"], str] = _names("labels", 'label = "units_sold"')
    losses: dict[Literal["time", "version", "rows", "loss", "shadow"], str] = _names("losses", 'rows = "n"')
    versions: dict[Literal["version", "serving_from", "cost_usd", "artifact", "recipe"], str] = _names(
        "versions", 'serving_from = "deployed_at"'
    )


class RecordSettings(SettingsTable):
    columns: ColumnNames = Field(
        default_factory=ColumnNames, description="Your names for the columns of files."
    )
    features: tuple[str, ...] = Field((), description="Columns of a predictions file to test for drift.")
    format: FileFormat = Field(
        default_factory=FileFormat, description="Settles files that could be read in two ways."
    )
    default_label: float | str | bool | None = Field(
        None, description="The label of a row that still has none after `label_delay`, such as 0."
    )
    sample_rate: float = Field(1.0, gt=0, le=1, description="The share of served predictions that is logged.")
    retention: PositiveDuration = Field(
        timedelta(days=180), description="How long raw predictions and labels are kept."
    )
