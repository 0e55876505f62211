"""`roigate sweep`: which strategy and which interval pay best on a table of data."""

from pathlib import Path
from typing import Annotated, Any

import typer

from roigate.cli import data_options as shared
from roigate.cli.data_options import DataOptions, count, dollars, option
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import JsonOption, print_json, print_table, say


@with_option_groups
def sweep(
    *,
    data: Annotated[Path, shared.DATA],
    target: Annotated[str, shared.TARGET],
    strategy: Annotated[
        list[str] | None, option("--strategy", "NAME", f"{shared.STRATEGIES}. Repeatable. Default: all.")
    ] = None,
    max_interval: Annotated[
        int | None, count("--max-interval", "ROWS", "Try every interval up to this.")
    ] = None,
    interval: Annotated[
        list[int] | None, count("--interval", "ROWS", "Try this interval. Repeatable. Default: round ones.")
    ] = None,
    detector: Annotated[
        list[str] | None,
        option("--detector", "NAME", f"Also update on alarms: {shared.DETECTORS}. Repeatable."),
    ] = None,
    loss_value: shared.LossValueOption = None,
    retrain_cost: Annotated[
        float, dollars("--retrain-cost", "Each update, on top of what is metered.")
    ] = 0.0,
    label_usd: Annotated[float, dollars("--label-usd", "Each label that is used.")] = 0.0,
    copy_serves: Annotated[bool, typer.Option("--copy-serves", help="A copy serves during updates.")] = False,
    label_delay: shared.DelayRowsOption = 0,
    jobs: shared.JobsOption = None,
    html: shared.HtmlOption = None,
    json: JsonOption = False,
    options: DataOptions,
) -> None:
    """Find the adaptation strategy and interval that pay best on your history."""
    import msgspec

    from roigate.cli.progress import stages
    from roigate.simulation.policies.plan import plan_intervals
    from roigate.simulation.strategies.costs import Tariff
    from roigate.simulation.strategies.schedules import Trigger
    from roigate.simulation.strategies.strategies import STRATEGIES
    from roigate.simulation.strategies.sweep_report import sweep_report, sweep_rows
    from roigate_policies.costs import Rates

    shared.refuse_overwriting(data, html)
    loaded = options.load(data, target)
    names = dict.fromkeys(strategy or (STRATEGIES if loaded.learner.incremental else ["nonincremental"]))
    trainers = [options.trainer(loaded, name, label_delay, options.one_buffer()) for name in names]
    triggers = [
        Trigger(each, watcher, label_delay)
        for watcher in dict.fromkeys([None, *(detector or ())])
        for each in plan_intervals(
            trainers[0], interval or (), max_interval, label_delay, watched=bool(watcher)
        )
    ]
    price = options.price()
    tariff = Tariff(
        rates=Rates(usd_per_ram_hour=price["usd_per_ram_hour"], usd_per_label=label_usd),
        row_hours=loaded.row_seconds / 3_600,
        update_usd=retrain_cost,
        copy_serves=copy_serves,
    )
    with stages() as stage:
        found = sweep_rows(trainers, triggers, tariff, loss_value, jobs=jobs, stage=stage)
    buffers = [trainer.buffer_rows for trainer in trainers if trainer.buffer_rows]
    about = loaded.described | {
        "first_rows": trainers[0].first_rows,
        "buffer_rows": max(buffers, default=None),
    }
    report = {"data": about, "price": price, "only_metered": tariff.only_metered}
    report = msgspec.to_builtins(
        report | sweep_report(found, tariff, loss_value, loaded.stream.target, target, label_delay)
    )
    if html:
        from roigate.reports.simulation.sweep_page import write_sweep_page

        write_sweep_page(html, report)
    if json:
        print_json(report)
    else:
        _print_sweep(report)


def _print_sweep(report: dict[str, Any]) -> None:
    from roigate.reports.simulation.sweep_text import KEY, advice, highlights, opening, table

    shown = highlights(report)
    say("\n".join([*opening(report), ""]))
    print_table(*table(report, shown))
    say(KEY)
    if len(shown) < len(report["rows"]):
        say(f"--json and --html have all {len(report['rows']):,} rows.")
    say("\n".join(["", *advice(report), "", report["recommendation"]["config"]]))
