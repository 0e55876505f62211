"""Fetching prices ahead of the quotes that need them."""

from datetime import datetime

from roigate.wiring.app import App
from roigate.wiring.prices import pricing_errors


def refresh_prices(app: App, now: datetime) -> None:
    with pricing_errors():
        app.prices.refresh(now)
