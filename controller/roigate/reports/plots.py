"""Plots as plain Plotly figures: dicts build many times faster than `plotly.graph_objects`."""

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Any, Literal

BLUE, ORANGE, GREEN, PURPLE, RED, TEAL, OLIVE, GREY = (
    "#3b7dd8", "#e08a1e", "#2e9e6b", "#9467d0", "#d9534f", "#2aa5b8", "#9a9a2e", "#8a929e",
)  # fmt: skip
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, RED, TEAL, OLIVE)
"""Legible on both a light and a dark page."""

Position = float | str | datetime
Style = Literal["line", "points", "line+points", "bars"]
Figure = dict[str, Any]

_MODES = {"line": "lines", "points": "markers", "line+points": "lines+markers"}
_LABELLED_MARKS = 12


@dataclass(frozen=True, slots=True)
class Series:
    """A value that is None or not finite is a gap, never zero. One with no name stays out of the legend."""

    name: str
    x: Sequence[Position]
    y: Sequence[float | None]
    _: KW_ONLY
    style: Style = "line"
    estimated: bool = False
    """Drawn dashed, hollow or hatched, to tell it from what was measured."""
    faint: bool = False
    colour: str | None = None
    slot: str = ""
    """Bars that name the same slot take turns in one place, rather than stand side by side."""
    low: Sequence[float | None] = ()
    high: Sequence[float | None] = ()
    """With `low`, a band of uncertainty."""
    labels: Sequence[str] = ()
    """What each point says when it is pointed at."""


@dataclass(frozen=True, slots=True)
class Guide:
    """A line across the plot, at a value of one axis."""

    at: Position
    label: str = ""
    colour: str = GREY


@dataclass(frozen=True, slots=True)
class Axis:
    title: str = ""
    _: KW_ONLY
    log: bool = False
    dollars: bool = False
    from_zero: bool = False
    guides: Sequence[Guide] = ()


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    figure: Figure | None
    """None where there is nothing to draw, and `note` says why."""
    note: str = ""
    wide: bool = False


def plot(
    title: str,
    series: Sequence[Series],
    x: Axis,
    y: Axis,
    *,
    note: str = "",
    empty: str = "There is nothing to draw yet.",
    stacked: bool = False,
    wide: bool = False,
) -> Plot:
    """All text is plain: any markup in it is shown, not obeyed."""
    drawn = [each for each in series if any(_finite(value) is not None for value in each.y)]
    if not drawn:
        return Plot(title, None, empty, wide)
    traces = []
    for position, each in enumerate(drawn):
        traces += _traces(each, each.colour or PALETTE[position % len(PALETTE)], y.dollars)
    highest = max(value for each in drawn for value in map(_finite, each.y) if value is not None)
    layout = {
        "xaxis": {
            **_axis(x, (value for each in drawn for value in each.x)),
            "type": _x_type(drawn[0].x[0], x),
            "showgrid": False,
            "showline": True,
        },
        "yaxis": {
            **_axis(y, (value for each in drawn for value in each.y)),
            "type": "log" if y.log else "linear",
            **_least_range(y, drawn),
        },
        "shapes": [
            _guide(guide, name, len(axis.guides) <= _LABELLED_MARKS, highest)
            for name, axis in (("x", x), ("y", y))
            for guide in axis.guides
        ],
        "barmode": "relative" if stacked else "group",
        "showlegend": len(drawn) > 1,
        "bargap": 0.6 if len(drawn[0].x) < 5 else 0.25,
    }
    return Plot(title, {"data": traces, "layout": layout}, note, wide)


def _traces(series: Series, colour: str, dollars: bool) -> list[Figure]:
    x, y = [_position(each) for each in series.x], [_finite(value) for value in series.y]
    y = [value and round(value, 9) for value in y] if dollars else y
    trace: Figure = {
        "name": _text(series.name),
        "showlegend": bool(series.name),
        "x": x,
        "y": y,
        "opacity": 0.4 if series.faint else 1,
        # Users' text goes in `text`, since a template would read the %{...} in it.
        # Nothing is bold, since Plotly does that with a style attribute, which the content policy refuses.
        "hovertemplate": "%{text}<br>" * bool(series.labels)
        + f"%{{x}}<br>{'$' * dollars}%{{y:,.4~r}}<extra>%{{fullData.name}}</extra>",
    }
    if series.labels:
        trace["text"] = [_text(label) for label in series.labels]
    if series.style == "bars":
        pattern = {"shape": "/" if series.estimated else "", "solidity": 0.4, "size": 5}
        trace |= {"type": "bar", "textposition": "none", "marker": {"color": colour, "pattern": pattern}}
        trace |= {"offsetgroup": _text(series.slot)} if series.slot else {}
    else:
        dot = 8 if len(x) < 50 else 4
        # A line cannot show a value that has a gap on both sides.
        alone = [] if "points" in series.style else _alone(y)
        trace |= {
            "type": "scatter",
            "cliponaxis": False,
            "mode": "lines+markers" if any(alone) else _MODES[series.style],
            "line": {
                "color": colour,
                "width": 2 if len(x) < 300 or series.estimated else 1.2,
                "dash": "dash" if series.estimated else "solid",
            },
            "marker": {
                "color": colour,
                "size": [5 * each for each in alone] if any(alone) else dot,
                "opacity": 1,
                "line": {"width": 1.5 * series.estimated},
                "symbol": "circle-open" if series.estimated else "circle",
            },
        }
    if not len(series.low):
        return [trace]
    edge = {"type": "scatter", "x": x, "mode": "lines", "line": {"width": 0}, "showlegend": False}
    low, high = ([_finite(value) for value in side] for side in (series.low, series.high))
    return [
        {**edge, "hoverinfo": "skip", "y": low},
        {**edge, "hoverinfo": "skip", "y": high, "fill": "tonexty", "fillcolor": f"{colour}26"},
        trace,
    ]


def _alone(values: Sequence[float | None]) -> list[bool]:
    known = [False, *(value is not None for value in values), False]
    return [known[at] and not (known[at - 1] or known[at + 1]) for at in range(1, len(values) + 1)]


def _axis(axis: Axis, values: Iterable[Any]) -> Figure:
    return {
        "title": {"text": _text(axis.title), "standoff": 8},
        # Plotly would write small amounts with an exponent or an SI prefix.
        **({"tickformat": "$,.6~r"} if axis.dollars else {"exponentformat": "none"}),
        "rangemode": "tozero" if axis.from_zero else "normal",
        "automargin": True,
        "zeroline": False,
        **(_log_ticks(values) if axis.log else {}),
    }


def _least_range(axis: Axis, series: Sequence[Series]) -> Figure:
    """A dollar axis spans at least a cent, so that rounding errors are not drawn as a curve."""
    values = (_finite(value) for each in series for value in (*each.y, *each.low, *each.high))
    tiny = axis.dollars and not axis.log and all(abs(value or 0.0) < 0.01 for value in values)
    return {"range": [-0.0005, 0.01]} if tiny and axis.from_zero else {"range": [-0.01, 0.01]} if tiny else {}


def _log_ticks(values: Iterable[float | None]) -> Figure:
    """Plotly's own are crowded, and write 20 as a small 2."""
    sizes = [math.log10(value) for value in map(_finite, values) if value and value > 0]
    span = max(sizes, default=0) - min(sizes, default=0)
    if not 0.7 < span < 8:
        return {}
    powers = range(math.floor(min(sizes)), math.ceil(max(sizes)) + 1)
    steps = (1, 2, 3, 5, 7) if span < 1.5 else (1, 2, 5) if span < 2.5 else (1,)
    return {"tickvals": [step * 10.0**power for power in powers for step in steps]}


def _x_type(first: Position, axis: Axis) -> str:
    """Stated, or Plotly would take a version named 2024-01 for a date."""
    if isinstance(first, datetime):
        return "date"
    return "category" if isinstance(first, str) else "log" if axis.log else "linear"


def _guide(guide: Guide, along: str, labelled: bool, highest: float) -> Figure:
    across, at = "y" if along == "x" else "x", _position(guide.at)
    # Above a line at the very top, a label would be cut off.
    above = along == "y" and isinstance(at, float) and at < highest
    label = {
        "text": _text(guide.label) if labelled else "",
        "font": {"size": 11, "color": guide.colour},
        "textposition": "end",
        "xanchor": "right",
        "yanchor": "bottom" if above else "top",
    }
    return {
        "type": "line",
        "layer": "below",
        f"{along}0": at,
        f"{along}1": at,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
        "line": {"color": guide.colour, "width": 1, "dash": "dot"},
        "label": label,
    }


def _position(value: Position) -> float | str | None:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return _text(value) if isinstance(value, str) else _finite(value)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _text(text: str) -> str:
    """Plotly reads tags and entities in every label."""
    return html.escape(text, quote=False)
