"""The three figures of the paper's experiment, with what came of its claims."""

from pathlib import Path

from roigate.reports.blocks import Block, Cell, Plots, Section, Table, Text, Tone
from roigate.reports.page import write_page
from roigate.reports.plots import BLUE, ORANGE, Axis, Guide, Plot, Series, plot
from roigate.reports.simulation.text import Entry

_UNIT = "Loss per RAM-second"
_TONES: dict[str, Tone] = {"confirmed": "good", "partly": "warn", "not confirmed": "bad"}
_TERMS = (
    "A model is updated every so many rows: the interval. An incremental update adjusts it, and a "
    "nonincremental one rebuilds it. ROI is the error that updating saves for each RAM-second that it uses, "
    "which is 1 GiB held for a second. Evaluation is the work of measuring ROI."
)


def write_paper_page(path: Path, report: Entry, setting: str) -> None:
    def against_interval(title: str, key: str, axis: Axis) -> Plot:
        series = [Series(name, report["intervals"], each[key]) for name, each in report["strategies"].items()]
        return plot(title, series, Axis("Interval, in rows"), axis)

    error = against_interval("Mean absolute error", "mean_loss", Axis("Standard deviations"))
    roi = against_interval("ROI over the first model (equation 7)", "roi", Axis(_UNIT))
    claims = [
        [
            Cell(claim["claim"], note=f"Test: {claim['test']}. Found: {claim['finding']}."),
            Cell(claim["verdict"], tone=_TONES[claim["verdict"]], badge=True),
        ]
        for claim in report["claims"]
    ]
    blocks = [
        Section("1. Error and ROI against the interval", [Plots([error, roi])]),
        Section(
            f"2. ROI of each adaptation, at interval {report['shown_interval']}", [Plots([_episodes(report)])]
        ),
        Section("3. Adaptation cost beside evaluation cost", [Plots([_costs(report)])]),
    ]
    answer: list[Block] = [
        Text(verdicts(report), "busy"),
        Text(_TERMS),
        Table(["Claim", "Verdict"], claims, text_columns=2),
    ]
    write_page(
        path, "Towards cost-sensitive adaptation, repeated", [*answer, *blocks, Text(setting, "quiet")]
    )


def verdicts(report: Entry) -> str:
    found = [claim["verdict"] for claim in report["claims"]]
    return (
        f"Of the paper's {len(found)} claims, this run confirms {found.count('confirmed')}, "
        f"partly confirms {found.count('partly')}, and does not confirm {found.count('not confirmed')}."
    )


def _episodes(report: Entry) -> Plot:
    series = [
        Series(name, range(1, len(each["episode_roi"]) + 1), each["episode_roi"], style="line+points")
        for name, each in report["strategies"].items()
    ]
    dips = [Guide(at, "the paper's dip") for at in report["paper_dips"]]
    return plot(
        "ROI of one update (equation 5)", series, Axis("Adaptation", guides=dips), Axis(_UNIT), wide=True
    )


def _costs(report: Entry) -> Plot:
    series = [
        Series(
            f"{name}, {cost}",
            report["intervals"],
            each[f"{cost}_ram_seconds"],
            colour=colour,
            faint=cost == "evaluation",
        )
        for (name, each), colour in zip(report["strategies"].items(), (BLUE, ORANGE), strict=True)
        for cost in ("adaptation", "evaluation")
    ]
    axes = Axis("Interval, in rows"), Axis("RAM-seconds", log=True)
    return plot("Equations 2 and 10, over the whole stream", series, *axes, wide=True)
