"""The keys of a job that runs on the controller's machine."""

import shutil
from pathlib import Path

from pydantic import Field

from roigate.domain.errors import InputError
from roigate.domain.settings.fields import Amount
from roigate.domain.settings.job import CommandSettings


class LocalSettings(CommandSettings):
    usd_per_ram_hour: Amount | None = Field(
        None, description="The price of local compute. That of a general-purpose EC2 type if unset."
    )
    copy_serves: bool = Field(
        False, description="A copy of the model serves during a local update (the opportunity cost)."
    )

    def check(self, folder: Path) -> None:
        program = self.command[0]
        if not shutil.which(folder / program if "/" in program else program):
            raise InputError(
                f"command: {program!r} is not a program that can be run here: check its path, and write "
                "each argument as an item of its own"
            )
