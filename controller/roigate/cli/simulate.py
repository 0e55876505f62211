"""`roigate simulate`: replay policies on a table of data, or on a trace of losses."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roigate.cli import data_options as shared
from roigate.cli.data_options import DataOptions, count, dollars, option
from roigate.cli.file_options import FileOptions
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import JsonOption, print_json, print_table, say
from roigate.domain.errors import InputError

if TYPE_CHECKING:
    from roigate.simulation.policies.comparison import LossHistory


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
    from roigate.cli.progress import stages
    from roigate.plugins.sandbox import Sandbox
    from roigate.simulation.policies.comparison import compare
    from roigate.simulation.policies.comparison_report import comparison_report
    from roigate.simulation.policies.prices import Price, metered_prices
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
    history: LossHistory
    about: dict[str, Any] = {}
    drift, metered = None, []
    with Sandbox(Path.cwd(), show_output=True) as sandbox, stages() as stage:
        for spec in specs:
            sandbox.check(spec)
        if data is None:
            for_data = target or window or save_trace or strategy != "nonincremental"
            if for_data or options != DataOptions(file=options.file):
                raise InputError("a trace is already trained and cut in windows; drop the options for --data")
            if not retrain_cost:
                raise InputError("--trace needs --retrain-cost USD, since a trace has no training to meter")
            history = _read_trace(source, options.file)
        else:
            from roigate.simulation.policies.plan import plan_versions

            if target is None or window is None:
                raise InputError(
                    "--data needs --target COLUMN, and --window ROWS: the rows between decisions"
                )
            loaded = options.load(data, target)
            history = versions = plan_versions(
                loaded.stream,
                loaded.learner,
                strategy,
                window_rows=window,
                first_rows=options.first_rows,
                buffer_rows=options.buffer_rows,
                label_delay=label_delay,
                jobs=jobs,
            )
            about["data"] = loaded.described | versions.trainer.described() | {"window_rows": window}
            if tests := _drift_tests(specs):
                drift = partial(versions.drift, tests)
            if not retrain_cost:
                about["price"] = options.price()
                price, scoring_usd = metered_prices(
                    versions, loaded.row_seconds, about["price"]["usd_per_ram_hour"]
                )
                metered, scoring_cost = [price], scoring_usd if scoring_cost is None else scoring_cost
            if save_trace:
                versions.save_trace(save_trace, stage("Writing the trace", versions.windows))
        scenario = Scenario(
            loss_value=loss_value,
            retrain_usd=0.0,
            scoring_usd=scoring_cost or 0.0,
            label_delay=label_delay,
            training_windows=training_time,
            drift=drift,
        )
        prices = metered or [Price.fixed(usd, history.windows) for usd in retrain_cost or ()]
        policies = [(spec, sandbox.policy(spec)) for spec in specs]
        comparisons = compare(history, policies, prices, scenario, stage, yardsticks=yardsticks)
    report = about | comparison_report(comparisons, scenario)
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


def _read_trace(path: Path, file_options: FileOptions) -> "LossHistory":
    from roigate.simulation.data.trace import FIELDS, read_trace
    from roigate.tables import read_columns

    return read_trace(read_columns(path, file_options.format(), expected=FIELDS))


def _drift_tests(specs: list[str]) -> list[str]:
    """The feature tests that any of these policies reads. No others are computed."""
    import sys
    from contextlib import redirect_stdout

    from roigate.plugins.policies import load_policy

    with redirect_stdout(sys.stderr):
        policies = [load_policy(spec, Path.cwd()) for spec in specs]
    return sorted({test for policy in policies for test in getattr(policy, "drift_tests", ())})
