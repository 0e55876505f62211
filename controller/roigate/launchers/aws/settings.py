"""The `[aws]` table of the config."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from roigate.domain.settings.fields import PathText, PositiveDuration, SettingsTable
from roigate.domain.settings.file_format import FileFormat

Fraction = Annotated[float, Field(ge=0, lt=1)]


def _bucket_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", name):
        raise ValueError("write the bucket's name alone, in lower case, without s3:// or a folder")
    return name


class DiscountSettings(SettingsTable):
    on_demand: Fraction = Field(0, description="The fraction off on-demand prices: 0.1 is 10%.")
    spot: Fraction = Field(0, description="The fraction off spot prices.")
    by_type: dict[str, Fraction] = Field({}, description="In place of `on_demand`, for a type or family.")


class AwsSettings(SettingsTable):
    region: str = Field("us-east-1", description="Where workers run, and whose prices apply.")
    prices: PathText | None = Field(
        None, description="`aws`, `builtin` or a file. If unset, `aws` where a job uses EC2, else `builtin`."
    )
    prices_max_age: PositiveDuration = Field(
        timedelta(days=3), description="How long the last good prices serve while the feed fails."
    )
    prices_format: FileFormat = Field(default_factory=FileFormat, description="Settles an ambiguous file.")
    discounts: DiscountSettings = Field(default_factory=DiscountSettings, description="Negotiated prices.")
    bucket: Annotated[str, AfterValidator(_bucket_name)] | None = Field(
        None, description="The S3 bucket for jobs, logs and artifacts."
    )
    subnets: tuple[str, ...] = Field(
        (), description="Where workers may start. More zones find lower prices. The default VPC if unset."
    )
    security_groups: tuple[str, ...] = Field((), description="Those of workers. The VPC's default if unset.")
    instance_profile: str | None = Field(None, description="The IAM instance profile of workers.")

    def unset(self, keys: Iterable[str], launcher: str) -> str:
        """Which of these keys must still be set, as a sentence, or nothing."""
        unset = [f"aws.{key}" for key in keys if not getattr(self, key)]
        return f"{' and '.join(unset)} must be set before roigate launches on {launcher}" if unset else ""
