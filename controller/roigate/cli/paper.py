"""`roigate paper`: the experiment of the paper that roigate builds on, and what comes of its claims."""

from pathlib import Path
from typing import Annotated

from roigate.cli import data_options as shared
from roigate.cli.data_options import DataOptions, option
from roigate.cli.file_options import FileOptions
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import JsonOption, print_json, say
from roigate.domain.errors import InputError


@with_option_groups
def paper(
    *,
    data: Annotated[Path, option("--data", "FILE", "The catalyst data. Its first 5,808 rows are used.")],
    target: Annotated[
        str, option("--target", "COLUMN", "The column to predict.", show_default=True)
    ] = "target",
    forgetting: Annotated[
        float | None, option("--forgetting", "FACTOR", "Per row, in the summary. Default: 1 - 1/120.")
    ] = None,
    row_time: Annotated[
        str | None, option("--row-time", "DURATION", "The time between rows. Default: back to back.")
    ] = None,
    html: Annotated[
        Path, shared.output_file("--html", "Where to write the figures. Default: paper.html.")
    ] = Path("paper.html"),
    json: JsonOption = False,
    file_options: FileOptions,
) -> None:
    """Repeat the experiment of "Towards cost-sensitive adaptation" (2015), and test its claims."""
    from dataclasses import asdict

    from roigate.reports.simulation.paper_page import verdicts, write_paper_page
    from roigate.reports.simulation.text import span
    from roigate.simulation.strategies.paper import ROWS, paper_trainers, run_experiment
    from roigate.simulation.strategies.paper_claims import PAPER_DIPS, judge

    if forgetting is not None and not 0 < forgetting <= 1:
        raise InputError("--forgetting must be above 0 and at most 1, such as 0.99")
    shared.refuse_overwriting(data, html)
    loaded = DataOptions(
        learner="pls", loss="absolute", rows=ROWS, row_time=row_time, file=file_options
    ).load(data, target)
    trainers = paper_trainers(loaded.stream, forgetting)
    results, setting = run_experiment(trainers, None if row_time is None else loaded.row_seconds)
    claims = judge(results)
    strategies = {
        name: {key: values.tolist() for key, values in asdict(each).items()} for name, each in results.items()
    }
    report = setting | {
        "claims": [asdict(claim) for claim in claims],
        "strategies": strategies,
        "paper_dips": PAPER_DIPS,
        "html": str(html),
    }
    described = (
        f"{setting['rows']:,} rows of {setting['features']} inputs, standardised up front, "
        f"{span(setting['row_seconds'])} apart. PLS first trained on {setting['first_rows']} rows, "
        f"forgetting {setting['forgetting']:.4g}."
    )
    write_paper_page(html, report, described)
    if json:
        print_json(report)
        return
    say(f"{verdicts(report)}\n{described}")
    for number, claim in enumerate(claims, 1):
        say(f"\n{number}. {claim.claim} {claim.verdict.upper()}")
        say(f"   Test: {claim.test}.\n   Found: {claim.finding}.")
    say(f"\nThe three figures are in {html}.")
