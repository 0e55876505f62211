"""Fetching prices ahead of the quotes that need them."""

from datetime import datetime

from roigate.launchers.prices import pricing_errors
from roigate.wiring.app import App


def refresh_prices(app: App, now: datetime) -> None:
    with pricing_errors():
        app.prices.refresh(now)
