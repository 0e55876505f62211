"""The options that settle an ambiguous file, shared by every command that reads one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roigate.domain.errors import InputError

if TYPE_CHECKING:
    from roigate.domain.settings.file_format import FileFormat


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@dataclass(frozen=True)
class FileOptions:
    delimiter: Annotated[str | None, _option("CHAR", "What separates fields, if not , ; | or tab.")] = None
    decimal: Annotated[str | None, _option(".|,", "The decimal mark, if the file does not show it.")] = None
    encoding: Annotated[str | None, _option("NAME", "The encoding, if not UTF-8, such as latin-1.")] = None
    date_order: Annotated[str | None, _option("dmy|mdy", "Whether day or month comes first.")] = None
    date_format: Annotated[str | None, _option("PATTERN", "A strptime pattern, epoch or excel.")] = None
    timezone: Annotated[str | None, _option("ZONE", "The zone of times with no offset, if not UTC.")] = None
    missing: Annotated[list[str] | None, _option("TEXT", "Marks a missing value. Repeatable.")] = None
    header_row: Annotated[int | None, _option("LINE", "The line that holds the column names.")] = None

    def format(self, base: "FileFormat | None" = None) -> "FileFormat":
        """These options, over the settings of the config."""
        from pydantic import ValidationError

        from roigate.domain.settings.file_format import FileFormat

        given = {name: value for name, value in vars(self).items() if value not in (None, [])}
        try:
            return FileFormat.model_validate((base.model_dump() if base else {}) | given)
        except ValidationError as error:
            fault = error.errors()[0]
            option = str(fault["loc"][0]).replace("_", "-")
            raise InputError(f"--{option}: {fault['msg'].removeprefix('Value error, ')}") from None
