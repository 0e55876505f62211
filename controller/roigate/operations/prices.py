"""Fetching prices ahead of the quotes that need them."""

from datetime import datetime

from roigate.launchers.prices import pricing_errors
from roigate_pricing import PriceSource


def refresh_prices(prices: PriceSource, now: datetime) -> None:
    with pricing_errors():
        prices.refresh(now)
