"""The options of the commands that train on a table: `simulate`, `sweep` and `evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roigate.cli.file_options import FileOptions
from roigate.domain.errors import InputError

if TYPE_CHECKING:
    from roigate.simulation.data.stream import Stream
    from roigate.simulation.learners.base import Learner
    from roigate.simulation.strategies.strategies import Trainer
    from roigate.simulation.suggested_config import SuggestedModel

MAX_USD = 1e15
MAX_COUNT = 10**9
DEFAULT_ROW_SECONDS = 1.0
PRICE_REGION = "us-east-1"
STRATEGIES = "incremental, summary, batch, summary-batch or nonincremental"
DETECTORS = "page-hinkley, adwin, ddm, welch, ks, covariate or concept"
_LEARNERS = (
    "ridge (the default), pls, gradient-boosting, random-forest, naive-bayes, hoeffding-tree, "
    "hoeffding-adaptive-tree, or an import path. Parameters follow a colon: pls:latent=3."
)
_LOSSES = "absolute or zero-one (chosen from the target), squared, log, pinball, cost-matrix."


def option(name: str, metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, **{"show_default": False, **more})


def count(name: str, metavar: str, text: str, least: int = 1) -> Any:
    def check(given: int | list[int] | None) -> int | list[int] | None:
        if any(not least <= value <= MAX_COUNT for value in _each(given)):
            raise typer.BadParameter(f"it must be a whole number from {least} to {MAX_COUNT:,}")
        return given

    return option(name, metavar, text, callback=check)


def dollars(name: str, text: str, *, free: bool = True) -> Any:
    def check(given: float | list[float] | None) -> float | list[float] | None:
        if any(not 0 <= value <= MAX_USD or not (free or value) for value in _each(given)):
            raise typer.BadParameter(f"it must be {'0 or more' if free else 'above 0'}, to {MAX_USD:g}")
        return given

    return option(name, "USD", text, callback=check)


def _each(given: Any) -> list[Any]:
    return [] if given is None else given if isinstance(given, list) else [given]


def _writable(path: Path | None) -> Path | None:
    # Checked before the work, which can take minutes.
    if path is not None and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}")
    return path


def output_file(name: str, text: str) -> Any:
    return option(name, "FILE", text, dir_okay=False, callback=_writable)


DATA = option("--data", "FILE", "A table of rows in time order.")
TARGET = option("--target", "COLUMN", "The column to predict.")
LossValueOption = Annotated[float | None, dollars("--loss-value", "What one unit of loss costs.", free=False)]
DelayRowsOption = Annotated[int, count("--label-delay", "ROWS", "How late labels are.", 0)]
JobsOption = Annotated[int | None, count("--jobs", "N", "Processes to train in. Default: one for each core.")]
HtmlOption = Annotated[Path | None, output_file("--html", "Write a page of plots.")]


@dataclass(frozen=True, slots=True)
class Data:
    stream: "Stream"
    learner: "Learner"
    row_seconds: float
    described: dict[str, Any]
    """What every report says about its data."""

    def suggested_model(self, column: str, loss_value: float | None, delay_rows: int) -> "SuggestedModel":
        from roigate.simulation.suggested_config import SuggestedModel

        return SuggestedModel(
            column=column,
            target=self.stream.target,
            loss_value=loss_value,
            row_seconds=self.row_seconds,
            delay_rows=delay_rows,
        )


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    learner: Annotated[str, option("--learner", "NAME", _LEARNERS)] = "ridge"
    loss: Annotated[str | None, option("--loss", "NAME", _LOSSES)] = None
    first_rows: Annotated[
        int | None, count("--first-rows", "ROWS", "What the first version learns from.")
    ] = None
    buffer_rows: Annotated[
        list[int] | None,
        count("--buffer-rows", "ROWS", "What a nonincremental update is rebuilt from. Repeatable in sweep."),
    ] = None
    ignore: Annotated[list[str] | None, option("--ignore", "COLUMN", "Not a feature. Repeatable.")] = None
    time: Annotated[
        str | None, option("--time", "COLUMN", "Order the rows by this, or by 'Date + Time'.")
    ] = None
    rows: Annotated[int | None, count("--rows", "ROWS", "Use only the first so many rows.")] = None
    row_time: Annotated[
        str | None,
        option("--row-time", "DURATION", "The time between rows. Default: from a time column, or 1s."),
    ] = None
    ram_hour_usd: Annotated[
        float | None,
        dollars("--ram-hour-usd", "The price of 1 GiB for an hour. Default: the built-in list price."),
    ] = None
    file: FileOptions

    def load(self, path: Path, target: str) -> Data:
        from roigate.domain.durations import parse_duration
        from roigate.simulation.data.stream import read_stream
        from roigate.simulation.learners.catalog import make_learner
        from roigate.tables.read import read_columns

        try:
            gap = None if self.row_time is None else parse_duration(self.row_time)
        except InputError as error:
            raise InputError(f"--row-time: {error}") from error
        table = read_columns(path, self.file.format(), expected=[target], time=self.time)
        stream = read_stream(
            table, target, loss=self.loss, ignore=self.ignore or (), time=self.time, max_rows=self.rows
        )
        gap = stream.row_time if gap is None else gap
        seconds = DEFAULT_ROW_SECONDS if gap is None else gap.total_seconds()
        described = {
            "rows": len(stream),
            "features": stream.x.shape[1],
            "learner": self.learner,
            "loss": stream.target.loss_spec,
            "row_seconds": seconds,
            "row_time_known": gap is not None,
            "notes": stream.notes,
        }
        return Data(
            stream, make_learner(self.learner, classes=bool(stream.target.classes)), seconds, described
        )

    def one_buffer(self) -> int | None:
        if len(set(self.buffer_rows or ())) > 1:
            raise InputError(
                "--buffer-rows takes one value here. To compare several, give them to `roigate sweep`, "
                "or to `roigate simulate` as --recipe last-200 --recipe last-800"
            )
        return next(iter(self.buffer_rows or ()), None)

    def trainer(self, data: Data, strategy: str, delay_rows: int, buffer_rows: int | None) -> "Trainer":
        from roigate.simulation.policies.plan import plan_trainer

        return plan_trainer(
            data.stream,
            data.learner,
            strategy,
            first_rows=self.first_rows,
            buffer_rows=buffer_rows,
            delay_rows=delay_rows,
        )

    def price(self) -> dict[str, Any]:
        """The price of a RAM-hour, with its source and date."""
        from roigate_pricing import builtin_prices, usage_quote

        quote = usage_quote(builtin_prices(PRICE_REGION), ram_hours=1, usd_per_ram_hour=self.ram_hour_usd)
        listed = self.ram_hour_usd is None
        source = f"{quote.source}, as of {quote.as_of:%Y-%m-%d}" if listed else "--ram-hour-usd"
        return {"usd_per_ram_hour": quote.usd_per_ram_hour, "source": source}


def refuse_overwriting(source: Path, *outputs: Path | None) -> None:
    for output in outputs:
        if output is not None and output.exists() and source.exists() and output.samefile(source):
            raise InputError(f"{output} is the file being read; write to another name")
