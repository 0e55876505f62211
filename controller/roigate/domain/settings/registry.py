"""The `registry` table of a model."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from roigate.domain.settings.fields import Amount, SettingsTable, WebAddress


def _searchable(name: str) -> str:
    if not name.isprintable() or {"'", '"'} <= set(name):
        raise ValueError("MLflow cannot search for a name that is not printable or has both kinds of quote")
    return name


def _alias(alias: str) -> str:
    if not re.fullmatch(r"[\w-]{1,255}", alias) or re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise ValueError(
            "write letters, digits, - and _, and neither latest nor a name like v3, which MLflow keeps"
        )
    return alias


class RegistrySettings(SettingsTable):
    mlflow: WebAddress = Field(description="The address of the MLflow server.")
    name: Annotated[str, Field(min_length=1, max_length=256), AfterValidator(_searchable)] = Field(
        description="The registered model."
    )
    alias: Annotated[str, AfterValidator(_alias)] = Field(
        "champion", description="It marks the version that serves."
    )
    usd_per_hour: Amount | None = Field(
        None, description="Prices the run time of the versions that roigate did not launch."
    )

    @property
    def key(self) -> str:
        """Tells one alias from every other."""
        return f"{self.mlflow.rstrip('/')} {self.name}@{self.alias}"
