"""The entry point: finds the command, runs it, and turns errors into an exit status."""

import atexit
import gc
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from roigate.cli.output import ConfigOption, JsonOption, print_json_error, say
from roigate.domain.errors import InputError, RoigateError

COLLECT_AFTER_OBJECTS = 50_000

_COMMANDS = {
    "demo": ("demo", "Watch the real daemon on a generated stream."),
    "init": ("setup", "Write a starter config."),
    "check": ("setup", "Test the config, the evidence and AWS access."),
    "ingest": ("ingest", "Load records from files."),
    "sync": ("sync", "Sum the rows in a model's tables, where they lie."),
    "audit": ("audit", "Report what retraining cost and returned."),
    "gate": ("gate", "Tell an existing pipeline whether to train."),
    "run": ("run", "Run the daemon."),
    "tick": ("run", "Do one pass of the daemon, for cron."),
    "status": ("status", "Show each model's state, spend and alerts."),
    "savings": ("savings", "Show what was saved against the schedule."),
    "explain": ("explain", "Show why the latest decision was made."),
    "retrain": ("requests", "Ask for a retrain."),
    "approve": ("approve", "Allow the retrain or promotion that is waiting."),
    "reject": ("approve", "Refuse the retrain or promotion that is waiting."),
    "pause": ("requests", "Launch nothing until resumed."),
    "resume": ("requests", "End a pause."),
    "rollback": ("requests", "Put an earlier version back in service."),
    "rename": ("rename", "Rename a model, with its history, spend and pause."),
    "score": ("score", "Score earlier versions on past windows."),
    "reconcile": ("reconcile", "Compare estimates with the cloud's bill."),
    "test-alert": ("alert", "Send a test message to each alert channel."),
    "backup": ("backup", "Copy the ledger, or move it to another database."),
    "restore": ("backup", "Put a backup in charge."),
    "price": ("price", "Price a job, or find its cheapest placements."),
    "simulate": ("simulate", "Replay policies on history, and compare them in dollars."),
    "sweep": ("sweep", "Find the strategy and interval that pay best."),
    "evaluate": ("evaluate", "Show how one learner and strategy do over time."),
    "paper": ("paper", "Repeat the experiment of the paper behind ROI_T."),
    "policy": ("policy", None),
}
"""Each with its module and its summary. One with no summary is a group, which is the module's `app`."""


def make_cli(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    cli = typer.Typer(
        callback=_before_the_command,
        help="Decide when retraining a deployed model is worth its money, and do it at the lowest price.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in names:
        place, summary = _COMMANDS[name]
        module = import_module(f"roigate.cli.{place}")
        if summary is None:
            cli.add_typer(module.app, name=name)
        else:
            cli.command(name, short_help=summary)(getattr(module, name.replace("-", "_")))
    return cli


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"roigate {version('roigate')}")
        raise typer.Exit


def _before_the_command(
    context: typer.Context,
    config: ConfigOption = None,
    _json: JsonOption = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    # The command's own --config falls back on this variable, so the option works in either place.
    if config is not None:
        os.environ["ROIGATE_CONFIG"] = str(config)
    # Metering times one thread, and more would only spin. But users' jobs would inherit this.
    if context.invoked_subcommand not in ("run", "tick", "score"):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # These live for a moment, and looking for cycles among their imports would be a tenth of that.
    if context.invoked_subcommand in ("status", "gate"):
        gc.disable()


def main() -> None:
    # A third of a quick command's time would go on the collector walking modules, at start and at exit.
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    atexit.register(gc.freeze)
    # A secret that was saved with `echo` ends in a line break, and the error about that would quote it.
    for name in os.environ.keys() & {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}:
        os.environ[name] = os.environ[name].strip()
    try:
        for word in sys.argv[1:]:
            if any("\ud800" <= character <= "\udfff" for character in word):
                raise InputError(
                    f"the argument {os.fsencode(word)[:100]!r} is not UTF-8 text: retype or rename it"
                )
        # Loading every command would take a tenth of a quick one's time.
        make_cli(_COMMANDS.keys() & sys.argv[1:2] or _COMMANDS)(prog_name="roigate")
    except SystemExit as leaving:
        # Typer has shown a wrong option on standard error, and exits while handling it.
        if leaving.code and (usage := getattr(leaving.__context__, "format_message", None)):
            print_json_error(usage())
        raise
    except (RoigateError, OSError) as error:
        print_json_error(str(error))
        say(f"error: {error}", error=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        message = f"unexpected {type(error).__name__}: {error}"
        print_json_error(message)
        say(f"error: {message}", error=True)
        say(
            "This is a fault in roigate. To report it, run again with PYTHONDEVMODE=1 for the stack.",
            error=True,
        )
        sys.exit(1)
