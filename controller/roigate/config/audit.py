"""The `[audit]` table of the config."""

from typing import Self

from pydantic import Field, model_validator

from roigate.domain.calendar import Schedule
from roigate.domain.settings.fields import Amount, PathText, SettingsTable, Zone


class AuditSettings(SettingsTable):
    schedule: str | None = Field(None, description="Cron text for audits by the daemon, or by `tick`.")
    timezone: Zone = Field("UTC", description="The zone in which `schedule` is read.")
    output: PathText = Field(
        "audits", min_length=1, description="The folder, or `s3://bucket/prefix`, for scheduled audits."
    )
    min_saving_usd: Amount = Field(5, description="A monthly saving below this is not worth a change.")

    @model_validator(mode="after")
    def _readable(self) -> Self:
        if self.schedule is not None:
            Schedule(self.schedule, self.timezone)
        return self
