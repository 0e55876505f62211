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
        float | None,
        dollars("--retrain-cost", "Each update, on top of what is metered. Default: a pick for each price."),
    ] = None,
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
    buffers: list[int | None] = [*sorted(set(options.buffer_rows or ()))] or [None]
    trainers = [
        options.trainer(loaded, name, label_delay, rows)
        for name in names
        for rows in (buffers if name == "nonincremental" else [None])
    ]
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
        update_usd=retrain_cost or 0.0,
        copy_serves=copy_serves,
    )
    with stages() as stage:
        found = sweep_rows(trainers, triggers, tariff, loss_value, jobs=jobs, stage=stage)
    rebuilt = [trainer.buffer_rows for trainer in trainers if trainer.buffer_rows]
    about = loaded.described | {
        "first_rows": trainers[0].first_rows,
        "tested_rows": len(loaded.stream) - trainers[0].first_rows - label_delay,
        "buffer_rows": rebuilt[0] if len(rebuilt) == 1 else None,
    }
    model = loaded.suggested_model(target, loss_value, label_delay)
    # Priced labels cannot be set against a loss that has no price, so then the pick is by ROI.
    priced = retrain_cost is not None or (label_usd > 0 and loss_value is None)
    report = {"data": about, "price": price, "only_metered": tariff.only_metered}
    report = msgspec.to_builtins(report | sweep_report(found, tariff, model, priced=priced))
    if html:
        from roigate.reports.simulation.sweep_page import write_sweep_page

        write_sweep_page(html, report)
    if json:
        print_json(report)
    else:
        _print_sweep(report)


def _print_sweep(report: dict[str, Any]) -> None:
    from roigate.reports.simulation import sweep_text as words

    say("\n".join([*words.advice(report), ""]))
    if report["recommendation"]["by_price"]:
        print_table(*words.price_table(report), text_columns=2)
    else:
        say(report["recommendation"]["config"])
    say()
    shown = words.highlights(report)
    print_table(*words.table(report, shown))
    say(words.key(report))
    if len(shown) < len(report["rows"]):
        say(f"--json and --html have all {len(report['rows']):,} rows.")
    say("\n".join(["", *words.strategy_lines(report["rows"]), *words.setting(report)]))
