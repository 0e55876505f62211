"""`roigate simulate`: replay policies on a table of data, or on a trace of losses."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roigate.cli import data_options as shared
from roigate.cli.data_options import DataOptions, count, dollars, option
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import JsonOption, print_json, print_table, say
from roigate.domain.errors import InputError

if TYPE_CHECKING:
    from roigate.simulation.policies.comparison import RecipeHistories
    from roigate.simulation.policies.yardsticks import LossHistory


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
    from roigate.cli import simulate_inputs as inputs
    from roigate.cli.progress import stages
    from roigate.plugins.sandbox import Sandbox
    from roigate.simulation.policies.comparison import compare
    from roigate.simulation.policies.comparison_report import comparison_report
    from roigate.simulation.policies.prices import Price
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
    if "periodic" in specs:
        raise InputError("--policy periodic: a simulation has no schedule to follow; write periodic:every=N")
    factors = inputs.parse_recipes(recipe or ())
    history: LossHistory | RecipeHistories
    about: dict[str, Any] = {}
    drift, scoring_usd, multiples = None, 0.0, list(factors.values()) or [1.0]
    with Sandbox(Path.cwd(), show_output=True) as sandbox, stages() as stage:
        for spec in specs:
            sandbox.check(spec)
        if data is None:
            for_data = target or window or save_trace or strategy != "nonincremental"
            if for_data or options != DataOptions(file=options.file):
                raise InputError("a trace is already trained and cut in windows; drop the options for --data")
            if not retrain_cost:
                raise InputError("--trace needs --retrain-cost USD, since a trace has no training to meter")
            history = inputs.read_history(source, options.file, list(factors))
            windows = (history[next(iter(factors))] if isinstance(history, Mapping) else history).windows
            prices = [Price.fixed(usd, windows, multiples) for usd in retrain_cost]
        else:
            from roigate.simulation.policies.plan import plan_recipe, plan_versions

            if target is None or window is None:
                raise InputError(
                    "--data needs --target COLUMN, and --window ROWS: the rows between decisions"
                )
            loaded = options.load(data, target)
            versions = plan_versions(
                loaded.stream,
                loaded.learner,
                strategy,
                window_rows=window,
                first_rows=options.first_rows,
                buffer_rows=options.one_buffer(),
                label_delay=label_delay,
                jobs=jobs,
            )
            recipes = {name: plan_recipe(versions, name) for name in factors}
            versions = next(iter(recipes.values()), versions)
            history = recipes or versions
            about["data"] = loaded.described | versions.trainer.described() | {"window_rows": window}
            if tests := _drift_tests(specs):
                drift = partial(versions.drift, tests)
            if not retrain_cost:
                about["price"] = options.price()
            ram_usd = about["price"]["usd_per_ram_hour"] if "price" in about else 0.0
            pricing = inputs.Pricing(retrain_cost or (), loaded.row_seconds, ram_usd)
            prices, scoring_usd = pricing.of(list(recipes.values()) or [versions], multiples)
            if save_trace:
                inputs.save_trace(save_trace, versions, recipes, stage)
        scenario = Scenario(
            loss_value=loss_value,
            scoring_usd=scoring_usd if scoring_cost is None else scoring_cost,
            label_delay=label_delay,
            training_windows=training_time,
            drift=drift,
        )
        policies = [(spec, sandbox.policy(spec)) for spec in specs]
        comparisons = compare(history, policies, prices, scenario, stage, yardsticks=yardsticks)
    report = about | comparison_report(comparisons, scenario, factors)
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
    from roigate.reports.simulation.comparison_text import by_price, closing, opening

    say("\n".join(opening(report)))
    for price in by_price(report):
        say(f"\n{price.title}:")
        print_table(*price.table)
        for line in price.returns:
            say(line)
    if lines := closing(report):
        say("\n".join(["", *lines]))


def _drift_tests(specs: list[str]) -> list[str]:
    """The feature tests that any of these policies reads. No others are computed."""
    import sys
    from contextlib import redirect_stdout

    from roigate.plugins.policies import load_policy

    with redirect_stdout(sys.stderr):
        policies = [load_policy(spec, Path.cwd()) for spec in specs]
    return sorted({test for policy in policies for test in getattr(policy, "drift_tests", ())})
