"""`roigate simulate`: replay policies on a table of data, or on a trace of losses."""

from pathlib import Path
from typing import Annotated, Any

import typer

from roigate.cli import data_options as shared
from roigate.cli.data_options import DataOptions, count, dollars, option
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import JsonOption, print_json, print_table, say
from roigate.domain.errors import InputError

MAX_ROWS_TO_TRY_RECIPES = 200_000
"""Beyond this, the trial takes longer than all the rest, so it waits to be asked for."""


@with_option_groups
def simulate(
    *,
    data: Annotated[Path | None, shared.DATA] = None,
    target: Annotated[str | None, shared.TARGET] = None,
    window: Annotated[int | None, count("--window", "ROWS", "Rows between decisions.")] = None,
    trace: Annotated[Path | None, option("--trace", "FILE", "Losses by version and window.")] = None,
    loss_value: shared.LossValueOption = None,
    policy: Annotated[
        list[str] | None, option("--policy", "POLICY", "default, periodic:every=5, ./mine.py. Repeatable.")
    ] = None,
    retrain_cost: Annotated[
        list[float] | None,
        dollars("--retrain-cost", "One retrain. Repeatable. With --data, default: metered."),
    ] = None,
    schedule: Annotated[
        str | None,
        option("--schedule", "WHEN", "How often you retrain today: 7d, cron text, or a number of windows."),
    ] = None,
    recipe: Annotated[
        list[str] | None,
        option(
            "--recipe",
            "NAME=FACTOR",
            "A way to retrain, at FACTOR times the cost. Repeatable; the first is the default. "
            "With --data, NAME is a strategy, or last-N to rebuild from N rows.",
        ),
    ] = None,
    scoring_cost: Annotated[
        float | None, dollars("--scoring-cost", "Scoring another version on one window.")
    ] = None,
    label_delay: Annotated[int, count("--label-delay", "WINDOWS", "How late labels are.", 0)] = 0,
    training_time: Annotated[int, count("--training-time", "WINDOWS", "How long a retrain takes.", 0)] = 0,
    yardsticks: Annotated[
        bool, typer.Option(help="Compare with never, fixed intervals and the oracle.")
    ] = True,
    try_recipes: Annotated[
        bool | None,
        typer.Option(
            help="With --data, compare history lengths and strategies, and print a config. "
            f"Default: up to {MAX_ROWS_TO_TRY_RECIPES:,} rows.",
            show_default=False,
        ),
    ] = None,
    strategy: Annotated[
        str, option("--strategy", "NAME", f"{shared.STRATEGIES} (the default).")
    ] = "nonincremental",
    jobs: shared.JobsOption = None,
    save_trace: Annotated[Path | None, shared.output_file("--save-trace", "Write a trace for reuse.")] = None,
    html: shared.HtmlOption = None,
    json: JsonOption = False,
    options: DataOptions,
) -> None:
    """Replay retraining policies on history, and compare them in dollars."""
    from dataclasses import replace
    from functools import partial

    import msgspec

    from roigate.cli import simulate_inputs as inputs
    from roigate.cli.progress import stages
    from roigate.plugins.sandbox import Sandbox
    from roigate.simulation.policies import recipe_trial
    from roigate.simulation.policies.comparison import compare
    from roigate.simulation.policies.comparison_report import comparison_report
    from roigate.simulation.policies.replay import Scenario

    source = data or trace
    if source is None or (data and trace):
        raise InputError("give either --data FILE with --target and --window, or --trace FILE")
    if loss_value is None:
        raise InputError(
            "--loss-value is needed: the USD that one unit of loss costs you. "
            "`roigate sweep` works without it, and shows the value at which retraining breaks even"
        )
    shared.refuse_overwriting(source, save_trace, html)
    specs = policy or ["default"]
    if "periodic" in specs and schedule is None:
        raise InputError(
            "--policy periodic has no schedule to follow; pass --schedule, or write periodic:every=N"
        )
    factors, costs = inputs.parse_recipes(recipe or ()), retrain_cost or []
    with Sandbox(Path.cwd(), show_output=True) as sandbox, stages() as stage:
        for spec in specs:
            sandbox.check(spec)
        if data is None:
            for_data = target or window or save_trace or try_recipes or strategy != "nonincremental"
            if for_data or options != DataOptions(file=options.file):
                raise InputError("a trace is already trained and cut in windows; drop the options for --data")
            history = inputs.from_trace(source, options.file, factors, costs)
        elif target is None or window is None:
            raise InputError("--data needs --target COLUMN, and --window ROWS: the rows between decisions")
        else:
            history = inputs.from_data(
                data,
                target,
                options,
                factors,
                costs,
                loss_value=loss_value,
                strategy=strategy,
                window_rows=window,
                label_delay=label_delay,
                jobs=jobs,
            )
        baseline, intervals = inputs.schedules(schedule, history, training_time)
        scenario = Scenario(
            loss_value=loss_value,
            scoring_usd=history.scoring_usd if scoring_cost is None else scoring_cost,
            label_delay=label_delay,
            training_windows=training_time,
            schedule_windows=baseline.windows if baseline and not baseline.assumed else None,
        )
        if fitted := history.fitted:
            if tests := _drift_tests(specs):
                scenario = replace(scenario, drift=partial(fitted.usual.drift, tests))
            if save_trace:
                inputs.save_trace(save_trace, fitted, stage)
        policies = [(spec, sandbox.policy(spec)) for spec in specs]
        comparisons = compare(
            history.losses,
            policies,
            history.prices,
            scenario,
            stage,
            yardsticks=yardsticks,
            also_every=intervals,
        )
        report = history.described | comparison_report(comparisons, scenario, factors, baseline)
        if fitted and try_recipes is None:
            try_recipes = yardsticks and len(fitted.usual.trainer.stream) <= MAX_ROWS_TO_TRY_RECIPES
        if fitted and try_recipes:
            recipes = fitted.recipes or recipe_trial.usual_recipes(fitted.usual)
            trial = recipe_trial.try_recipes(
                recipes, factors, fitted.pricing, scenario, policies[0], fitted.model, stage
            )
            report["recipe_trial"] = msgspec.to_builtins(trial)
    if html:
        from roigate.reports.simulation.comparison_page import write_comparison_page

        histories = {
            (name, each.price.fixed_usd): (run.windows, run.versions)
            for each in comparisons
            for name, run in each.runs
        }
        write_comparison_page(html, report, histories)
    if json:
        print_json(report)
    else:
        _print_comparison(report)


def _print_comparison(report: dict[str, Any]) -> None:
    from roigate.reports.simulation import recipe_text
    from roigate.reports.simulation.comparison_text import by_price, caveats, headlines, setting

    say("\n".join([*headlines(report), *caveats(report)]))
    if "recipe_trial" in report:
        say(recipe_text.finding(report))
    for price in by_price(report):
        say(f"\n{price.title}:")
        _print_noted(*price.table, price.notes)
        for line in price.returns:
            say(line)
    say("\n".join(["", *setting(report)]))
    if "recipe_trial" in report:
        table, methods = recipe_text.table(report)
        say(f"\n{recipe_text.title(report)}:")
        _print_noted(*table, methods)
        say("\n".join([*recipe_text.advice(report), "", report["recipe_trial"]["config"]]))
    elif "data" in report:
        say("Pass --try-recipes to compare history lengths and strategies, and get a config.")


def _print_noted(header: list[str], rows: list[list[str]], notes: list[str]) -> None:
    noted = [[row[0], note, *row[1:]] for row, note in zip(rows, notes, strict=True)]
    print_table([header[0], "note", *header[1:]], noted, text_columns=2)


def _drift_tests(specs: list[str]) -> list[str]:
    """The feature tests that any of these policies reads. No others are computed."""
    import sys
    from contextlib import redirect_stdout

    from roigate.plugins.policies import load_policy

    with redirect_stdout(sys.stderr):
        policies = [load_policy(spec, Path.cwd()) for spec in specs]
    return sorted({test for policy in policies for test in getattr(policy, "drift_tests", ())})
