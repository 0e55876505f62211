"""The settings that settle a file that could be read in two ways. Whatever is left unset is recognised."""

from typing import Literal

from pydantic import ConfigDict, Field, field_validator

from roigate.domain.settings.fields import SettingsTable, Zone


class FileFormat(SettingsTable):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    delimiter: str | None = Field(None, description="What separates fields: one character, or `tab`.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    encoding: str | None = Field(None, description="The text encoding, if not UTF-8, such as `latin-1`.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="Whether day or month comes first.")
    date_format: str | None = Field(
        None, description="A strptime pattern for times, such as `%Y%m%d%H`; or `epoch`, or `excel`."
    )
    timezone: Zone = Field("UTC", description="The zone of times written without an offset.")
    missing: tuple[str, ...] = Field((), description="More ways to write a missing value, such as `-200`.")
    header_row: int | None = Field(
        None, ge=1, le=1_000_000, description="The line that holds the column names."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "\t" if value in ("tab", "\\t") else value
        if value is not None and (len(value) != 1 or value in '"\r\n\0'):
            raise ValueError("write one character, or tab")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "".encode(value or "utf-8")
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding; try latin-1, cp1252 or utf-16") from None
        return value
