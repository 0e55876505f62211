"""`roigate evaluate`: the learning curve of one learner under one strategy."""

from pathlib import Path
from typing import Annotated, Any

from roigate.cli import data_options as shared
from roigate.cli.data_options import DataOptions, count, option
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import JsonOption, print_json, print_table, say

USUAL_POINTS = 20


@with_option_groups
def evaluate(
    *,
    data: Annotated[Path, shared.DATA],
    target: Annotated[str, shared.TARGET],
    interval: Annotated[
        int, count("--interval", "ROWS", "Rows between updates, or between a detector's checks.")
    ],
    strategy: Annotated[
        str | None, option("--strategy", "NAME", f"{shared.STRATEGIES}. Default: summary-batch if possible.")
    ] = None,
    detector: Annotated[
        str | None, option("--detector", "NAME", f"Update on alarms: {shared.DETECTORS}.")
    ] = None,
    method: Annotated[
        str, option("--method", "NAME", "cumulative (the default), sliding, fading or holdout.")
    ] = "cumulative",
    every: Annotated[int | None, count("--every", "ROWS", "Rows between points. Default: 20 points.")] = None,
    size: Annotated[int | None, count("--size", "ROWS", "The sliding window, or each holdout.")] = None,
    fading: Annotated[float, option("--fading", "FACTOR", "Per row.", show_default=True)] = 0.999,
    label_delay: shared.DelayRowsOption = 0,
    json: JsonOption = False,
    options: DataOptions,
) -> None:
    """Show how one learner and strategy do over time: loss, accuracy, kappa, MAE and RAM-hours."""
    from dataclasses import asdict

    from roigate.simulation.strategies import evaluation
    from roigate.simulation.strategies.costs import Tariff
    from roigate.simulation.strategies.schedules import Trigger
    from roigate.simulation.strategies.sweep_report import with_sliding_buffer
    from roigate_policies.costs import Rates

    loaded = options.load(data, target)
    strategy = strategy or ("summary-batch" if loaded.learner.incremental else "nonincremental")
    trainer = options.trainer(loaded, strategy, label_delay, options.one_buffer())
    trainer = with_sliding_buffer(trainer) if detector else trainer
    every = every or -(-(len(loaded.stream) - trainer.first_rows - label_delay) // USUAL_POINTS)
    size = size or (max(every // 5, 1) if method == "holdout" else every)
    price = options.price()
    curve = evaluation.evaluate(
        trainer,
        Trigger(interval, detector, label_delay),
        evaluation.Method(name=method, every=every, size=size, fading=fading),
        Tariff(rates=Rates(usd_per_ram_hour=price["usd_per_ram_hour"]), row_hours=loaded.row_seconds / 3_600),
    )
    report = {
        "data": loaded.described | trainer.described(),
        "price": price,
        "method": method,
        **asdict(curve.overall),
        "updates": curve.updates,
        "ram_hours": curve.ram_hours,
        "cost_usd": curve.cost_usd,
        "points": [
            {
                "row": point.row,
                **asdict(point.measures),
                "updates": point.updates,
                "ram_hours": point.ram_hours,
            }
            for point in curve.points
        ],
    }
    if json:
        print_json(report)
    else:
        _print_curve(report)


def _print_curve(report: dict[str, Any]) -> None:
    from roigate.reports.simulation.text import data_lines, metering_lines, small_usd

    say("\n".join(data_lines(report["data"]) + metering_lines(report)))
    say(
        f"Strategy {report['data']['strategy']}, {report['method']} evaluation. "
        f"All updates together cost {small_usd(report['cost_usd'])}."
    )
    say()
    titles = {"mae": "MAE"} if report["accuracy"] is None else {"accuracy": "accuracy", "kappa": "kappa"}
    titles = {"mean_loss": "mean loss", **titles, "ram_hours": "RAM-hours"}
    print_table(
        ["to row", "updates", *titles.values()],
        [
            [
                f"{point['row']:,}" if "row" in point else "overall",
                f"{point['updates']:,}",
                *("-" if point[key] is None else f"{point[key]:.4g}" for key in titles),
            ]
            for point in (*report["points"], report)
        ],
        text_columns=0,
    )
