"""Loss per version over time, with retrains marked, in a bounded number of points."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import inf

from roigate.domain.calendar import window_start
from roigate.reports.plots import BLUE, GREY, ORANGE, PALETTE, Axis, Guide, Plot, Position, Series, plot
from roigate_policies import Version, Window

MAX_POINTS = 500
MAX_VERSIONS = len(PALETTE)
"""With more in service, they share one line, since colours would repeat and their own lines tangle."""
LABELS_ACROSS = 16
"""So many upright labels fit side by side on a phone."""


@dataclass(slots=True)
class _Sum:
    loss: float = 0.0
    rows: float = 0.0


def loss_plot(
    windows: Sequence[Window],
    versions: Iterable[Version],
    length: timedelta | None,
    title: str = "Loss per version",
) -> Plot:
    """With no window `length`, as in a simulation, time is counted in windows."""
    if not windows:
        return Plot(title, None, "No window has labelled rows yet.", wide=True)
    first = windows[0].index
    step = (windows[-1].index - first) // MAX_POINTS + 1
    starts = sorted((v.first_served, v.name) for v in versions if v.first_served is not None)[1:]
    starts = [(window, name) for window, name in starts if window >= first]

    def place(window: int) -> Position:
        return window if length is None else window_start(window, length)

    def line(name: str, sums: Mapping[int, _Sum], colour: str, label: str, *, faint: bool) -> Series:
        points = _with_gaps(sums)
        x = [place(first + bucket * step) for bucket in points]
        y = [sums[at].loss / sums[at].rows if at in sums and sums[at].rows else None for at in points]
        return Series(name, x, y, colour=colour, faint=faint, labels=[label] * len(x) if label else ())

    names = list(dict.fromkeys(window.served for window in windows))
    # A simulation also knows the losses of versions that its policy never paid to score.
    others = "replayed for ROI" if length is None else "scored"
    note = "Mean loss per row." if step == 1 else f"Mean loss per row, {step:,} windows to a point."
    if len(names) <= MAX_VERSIONS:
        colours = {name: PALETTE[position % len(PALETTE)] for position, name in enumerate(names)}
        lines = _sums(windows, step, lambda name: name if name in colours else "")
        # A faint line runs on under the full one, so that a version that takes turns is not drawn as dashes.
        series = [
            line(
                "",
                {**lines.get((name, True), {}), **sums},
                colours.get(name, GREY),
                name or "other versions",
                faint=True,
            )
            for (name, served), sums in lines.items()
            if not served
        ]
        series += [
            line("", sums, colours[name], f"{name}, serving", faint=False)
            for (name, served), sums in lines.items()
            if served
        ]
        guides = [Guide(place(at), label) for at, label in _labels(starts, windows[-1].index - first)]
        note += f" Each version has a colour: full while it served, faint where it was only {others}."
        note += " Grey is the mean of those that did not serve in this time." * (("", False) in lines)
        note += " Dotted lines mark retrains." * bool(guides)
    else:
        lines = _sums(windows, step, lambda name: "")
        serving, guides = lines["", True], []
        retrained = {at: serving[at] for window, _ in starts if (at := (window - first) // step) in serving}
        marks = line("", retrained, ORANGE, "", faint=False)
        series = [
            line(f"Other versions {others}", lines.get(("", False), {}), GREY, "", faint=True),
            line("Serving", serving, BLUE, "", faint=False),
            Series("Retrained", marks.x, marks.y, style="points", colour=ORANGE),
        ]
    x_axis = Axis("Window" if length is None else "", guides=guides)
    return plot(title, series, x_axis, Axis("Loss per row"), note=note, wide=True)


def loss_plots(
    windows: Sequence[Window], versions: Sequence[Version], length: timedelta | None
) -> list[Plot]:
    """One plot if it can show every window and version, or else the latest in detail and then the whole."""
    last = windows[-1].index if windows else 0
    recent, served = [], set()
    for window in reversed(windows):
        served.add(window.served)
        if len(served) > MAX_VERSIONS or window.index <= last - MAX_POINTS:
            break
        recent.append(window)
    recent.reverse()
    if len(recent) == len(windows):
        return [loss_plot(windows, versions, length)]
    return [
        loss_plot(recent, versions, length, "Loss per version, lately"),
        loss_plot(windows, versions, length, "Loss over the whole history"),
    ]


def _labels(starts: Sequence[tuple[int, str]], span: int) -> list[tuple[int, str]]:
    """Of two that would overprint, only the later keeps its label."""
    labels, taken = [], inf
    for at, name in reversed(starts):
        if fits := taken - at >= max(max(span, starts[-1][0] - starts[0][0]) / LABELS_ACROSS, 1):
            taken = at
        labels.append((at, (name if len(name) <= 8 else f"…{name[-4:]}") * fits))
    return labels[::-1]


def _sums(
    windows: Sequence[Window], step: int, line_of: Callable[[str], str]
) -> dict[tuple[str, bool], dict[int, _Sum]]:
    """By line and whether it served, then by run of `step` windows."""
    lines: dict[tuple[str, bool], dict[int, _Sum]] = defaultdict(lambda: defaultdict(_Sum))
    first = windows[0].index
    for window in windows:
        bucket = (window.index - first) // step
        for name, loss in window.losses.items():
            total = lines[line_of(name), name == window.served][bucket]
            total.loss += loss
            total.rows += window.rows
    return lines


def _with_gaps(known: Iterable[int]) -> list[int]:
    """The known points, and one unknown point in each gap between them, to break the line there."""
    return sorted({point for at in known for point in (at, at + 1)})[:-1]
