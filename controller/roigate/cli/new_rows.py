"""Rows that came over HTTP may be stored and not yet summed, so a report begins by summing them."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from roigate.cli.output import say

if TYPE_CHECKING:
    from roigate.wiring.app import App


def sum_new_rows(app: "App", models: Collection[str]) -> None:
    from roigate.config.load import model_settings
    from roigate.wiring.app import utc_now

    # The ingestor is slow to import, and usually has nothing to do. A default label comes due by itself.
    with app.ledger.read() as tx:
        unsummed = tx.evidence.unsummed()
    records = (model_settings(app.config, name).records for name in models)
    if unsummed.isdisjoint(models) and all(each.default_label is None for each in records):
        return
    for model, cause in app.ingestor.sum_new_rows(models, utc_now()).items():
        say(f"The newest rows of {model} are left out, since they cannot be summed: {cause}", error=True)
