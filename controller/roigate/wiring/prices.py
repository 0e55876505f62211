"""The `prices` setting to a price source, for the daemon and `roigate price` alike."""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from roigate.domain.errors import InputError
from roigate.launchers.prices import pricing_errors
from roigate_pricing import (
    Discounts,
    FixedPrices,
    PriceSource,
    builtin_prices,
)

if TYPE_CHECKING:
    from roigate.domain.settings.file_format import FileFormat

MAX_AGE = timedelta(days=3)


def user_cache_folder() -> Path:
    """Apart for each AWS profile, since accounts give the same zone different names."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return base / "roigate" / f"prices-{quote(os.environ.get('AWS_PROFILE', 'default'), safe='')}"


def price_source(
    prices: str | Path,
    region: str,
    *,
    cache_folder: Path,
    max_age: timedelta = MAX_AGE,
    discounts: Discounts | None = None,
    file_format: "FileFormat | None" = None,
) -> PriceSource:
    """`prices` is "aws", "builtin" or a file. Nothing is fetched or written until `refresh`."""
    if not re.fullmatch(r"[a-z]{2,4}(-[a-z]{1,20}){1,3}-\d{1,2}", region):
        raise InputError(f"{region[:40]!r} is not an AWS region: write it as us-east-1")
    discounts = discounts or Discounts()
    with pricing_errors():
        if prices == "aws":
            from roigate_pricing.aws import AwsFeed
            from roigate_pricing.cache import CachedPrices

            return CachedPrices(AwsFeed(region), cache_folder, max_age=max_age, discounts=discounts)
        if prices == "builtin":
            return FixedPrices(discounts.apply(builtin_prices(region)))
        if not Path(prices).is_file():
            raise InputError(
                f"prices is {str(prices)!r}, which is not a file: write aws, builtin or a file's path"
            )
        from roigate.sources.price_file import read_prices

        return FixedPrices(discounts.apply(read_prices(Path(prices), region, file_format)))
