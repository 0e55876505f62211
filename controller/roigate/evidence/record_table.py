"""Many checked predictions or labels, handed over as a query and not one by one."""

from dataclasses import dataclass, field
from typing import Any

from roigate.evidence.values import Value


@dataclass(frozen=True, slots=True)
class RecordTable:
    database: Any
    """A DuckDB connection, which stays open until the next batch is asked for."""
    query: str
    """Gives `line, id, time_us, value_number, value_text`, and for predictions `label_id, version, shadow,
    weight, features`. Features are JSON."""
    rows: int
    last_line: int
    values: dict[Value, int]
    """The rows of each value, where the loss takes classes."""
    first_seen: dict[tuple[str | None, bool], int] = field(default_factory=dict)
    """The earliest `time_us` by version, and whether as a shadow."""
    constants: dict[str, str] = field(default_factory=dict)
    """SQL for the columns that the file does not have, and that are therefore the same in all rows."""

    @property
    def has_features(self) -> bool:
        return "features" not in self.constants

    def __len__(self) -> int:
        return self.rows
