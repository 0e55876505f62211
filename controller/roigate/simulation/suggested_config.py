"""The lines of roigate.toml that `simulate` and `sweep` suggest."""

import json
import re
from dataclasses import dataclass
from datetime import timedelta

from roigate.domain.durations import format_duration
from roigate.domain.formatting import counted
from roigate.simulation.data.target import Target


@dataclass(frozen=True, slots=True, kw_only=True)
class SuggestedModel:
    """What the data and the options say of a model, whichever way it is retrained."""

    column: str
    target: Target
    loss_value: float | None
    row_seconds: float
    delay_rows: int

    @property
    def table(self) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", self.column)[:40].strip("-").lower()
        return f"models.{name or 'model'}"

    def lines(self) -> list[str]:
        lines = [f"[{self.table}]", f'loss = "{self.target.loss.name}"']
        if options := self.target.loss.options.model_dump(exclude_none=True):
            lines.append(f"loss_options = {toml(options)}")
        lines.append(
            "# loss_value = ...  roigate acts only once this is set"
            if self.loss_value is None
            else f"loss_value = {self.loss_value!r}"
        )
        if self.delay_rows:
            lines.append(f"label_delay = {self.span(self.delay_rows)}")
        return lines

    def span(self, rows: int) -> str:
        duration = format_duration(timedelta(seconds=max(min(rows * self.row_seconds, 3e9), 1)))
        return f'"{duration}"  # {counted(rows, "row")}'


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml(key)} = {toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
