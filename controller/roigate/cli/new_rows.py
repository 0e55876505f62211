"""Rows that came over HTTP may be stored and not yet summed, so a report begins by summing them."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from roigate.cli.output import say

if TYPE_CHECKING:
    from roigate.wiring.app import App


def sum_new_rows(app: "App", models: Collection[str]) -> None:
    from roigate.wiring.app import utc_now

    for model, cause in app.ingestor.sum_new_rows(models, utc_now()).items():
        say(f"The newest rows of {model} are left out, since they cannot be summed: {cause}", error=True)
