"""Every command of the CLI, run as a user runs it, start-up included."""

import os
from contextlib import closing
from pathlib import Path

import typer

from roigate.cli.main import make_cli
from tests.benchmarks.product.sites import MAIN, SIZES, TODAY
from tests.benchmarks.product.timing import ROIGATE, run, timed, timed_or_failed
from tests.operations.alerts.hook import Hook

CATALYST = Path(__file__).parents[4] / "shared" / "streams" / "catalyst.csv.gz"
STREAM = "--data stream.csv --target y"
PRICES = "--loss-value 0.4 --retrain-cost 25"

SIZED = (
    "check",
    "status",
    "status --json",
    f"status {MAIN}",
    "savings --since 90d",
    f"explain {MAIN}",
    f"gate {MAIN} --slot {TODAY:%F}",
    "tick",
    "tick --json",
    f"audit {MAIN}",
    "audit",
    "audit --html audit.html",
    "reconcile bill.csv",
    f"score {MAIN} --windows 5 --yes",
    f"retrain {MAIN}",
    f"pause {MAIN}",
    f"resume {MAIN}",
    f"rollback {MAIN}",
    f"approve {MAIN}",
    f"reject {MAIN}",
    "test-alert",
    "backup ../{size}.db",
    "restore ../{size}.db",
    f"rename {MAIN} renamed",
    f"ingest {MAIN} --predictions predictions.csv --labels labels.csv",
    f"sync {MAIN}",
    f"simulate {STREAM} --window {{window}} {PRICES}",
    f"simulate --trace trace.csv {PRICES}",
    f"sweep {STREAM} --learner ridge --strategy nonincremental --interval {{window}} --interval {{week}}",
    f"evaluate {STREAM} --learner ridge --interval {{window}}",
)
"""In this order, so the first tick has every model to decide on and the second is idle."""

UNSIZED = (
    "init --config new.toml",
    "price --instance-type m5.large --region us-east-1 --duration 2h --market on-demand --prices builtin",
    "price --memory-gib 16 --region us-east-1 --duration 2h --prices builtin",
    "policy list",
    "policy new mine",
    "policy check default",
    f"paper --data {CATALYST.name}",
    "demo --headless",
)
"""These read nothing that grows."""


def command_names(command=None, path=()):
    command = command or typer.main.get_command(make_cli())
    if not (below := getattr(command, "commands", None)):
        return [" ".join(path)]
    return [name for word, each in below.items() for name in command_names(each, (*path, word))]


def untimed_commands():
    """`run` is timed with the routes."""
    lines = [f"{line} " for line in (*SIZED, *UNSIZED, "run")]
    return [name for name in command_names() if not any(line.startswith(f"{name} ") for line in lines)]


def time_commands(sites, size, wanted):
    window = SIZES[size].rows // SIZES[size].days
    for line in filter(wanted, SIZED + UNSIZED * (size == "small")):
        words = line.format(size=size, window=window, week=7 * window).split()
        # `ingest` would skip records that it has already, and `restore` refuses to replace a ledger.
        empty = words[0] in ("ingest", "sync", "restore")
        folder = sites.copy(size, words[0] if empty or words[0] == "rename" else "commands", ledger=not empty)
        if "paper" in words:
            if not CATALYST.exists():
                yield line, "the catalyst data is not in ../shared"
                continue
            (folder / CATALYST.name).symlink_to(CATALYST)
        with closing(Hook()) as webhook:
            special = {
                "score": {"ROIGATE_DRY_RUN": "false"},
                "sync": {
                    f"ROIGATE_MODELS__{MAIN}__TABLES__{kind}".upper(): f"{kind}.csv"
                    for kind in ("predictions", "labels")
                },
                "test-alert": {"ROIGATE_ALERTS__WEBHOOK": webhook.url},
            }
            yield (
                line,
                timed_or_failed(
                    timed, run, [*ROIGATE, *words], folder, os.environ | special.get(words[0], {})
                ),
            )
