"""The tables of versions, of recipes, and of what operators did."""

from collections.abc import Sequence

from roigate.audit.history import History
from roigate.audit.prices import known_prices
from roigate.audit.results import Returns
from roigate.domain.actions import OperatorAction
from roigate.domain.formatting import ratio, when
from roigate.domain.state import VersionEntry
from roigate.reports.audit import tables
from roigate.reports.blocks import Cell, Table
from roigate_policies.money import dollars

_UNKNOWN = Cell("not known", tone="quiet")


def versions(
    listed: Sequence[VersionEntry], serving: str | None, returns: Returns, history: History
) -> Table:
    prices = known_prices(history)
    episodes = {each.version: each for each in returns.episodes}
    has_recipes = any(version.recipe for version in listed)

    def row(version: VersionEntry) -> list[str | Cell]:
        episode, price = episodes.get(version.name), prices.get(version.name)
        return [
            version.name,
            _fate(version, serving),
            *[version.recipe or _UNKNOWN] * has_recipes,
            when(version.trained_at),
            Cell(dollars(price.usd), estimated=price.basis == "estimated") if price else _UNKNOWN,
            Cell(ratio(episode.roi), estimated=episode.estimated)
            if episode and episode.roi is not None
            else _UNKNOWN,
        ]

    header = ["Version", "Status", *["Recipe"] * has_recipes, "Trained", "Cost to make", "Gain per $1"]
    rows = [row(version) for version in listed]
    return Table(header, rows, text_columns=3 + has_recipes, empty="No record names a version yet.")


def recipes(returns: Returns) -> Table:
    grid = tables.recipes(returns)
    rows = [[Cell(text.removeprefix("~"), estimated=text[0] == "~") for text in row] for row in grid.rows]
    return Table([name.capitalize() for name in grid.header], rows, text_columns=grid.text_columns)


def actions(taken: Sequence[OperatorAction]) -> Table:
    rows: list[list[str | Cell]] = [
        [
            when(each.time),
            Cell(each.kind, note=each.detail),
            each.model or "every model",
            Cell(each.actor, note=each.via),
        ]
        for each in taken
    ]
    return Table(("Time", "Action", "Model", "By"), rows, text_columns=4)


def _fate(version: VersionEntry, serving: str | None) -> Cell:
    if version.rejection:
        text = "rejected, and serving" if version.name == serving else "rejected"
        return Cell(text, tone="bad", badge=True, note=version.rejection)
    if version.name == serving:
        text = "withdrawn, and serving" if version.withdrawn else "serving"
        return Cell(text, tone="warn" if version.withdrawn else "good", badge=True)
    if version.withdrawn:
        return Cell("withdrawn", tone="warn", badge=True)
    return Cell("served before" if version.first_served_at else "has not served", tone="quiet", badge=True)
