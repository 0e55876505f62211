"""`roigate ingest`: load files of records, all of them or none."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roigate.cli.file_options import FileOptions
from roigate.cli.option_groups import with_option_groups
from roigate.cli.output import ConfigOption, JsonOption, print_json, say
from roigate.domain.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from roigate.domain.records import Kind
    from roigate.domain.settings.records import ColumnNames
    from roigate.ledger.evidence.ingest import Batch


def _files(fields: str) -> Any:
    return typer.Option(metavar="PATH", help=f"Columns: {fields}. Repeatable.", show_default=False)


@with_option_groups
def ingest(
    model: Annotated[str, typer.Argument(help="A model of the config.")],
    predictions: Annotated[
        list[str] | None, _files("id, time, prediction [version, label_id, shadow, weight]")
    ] = None,
    labels: Annotated[list[str] | None, _files("id, label [time]")] = None,
    losses: Annotated[list[str] | None, _files("time, version, rows, loss [shadow]")] = None,
    versions: Annotated[
        list[str] | None, _files("version, serving_from [cost_usd, artifact, recipe]")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=NAME", help="Your name for a column: id=order_no, labels.time=seen."),
    ] = None,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Load the good rows.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    *,
    file_options: FileOptions,
) -> None:
    """Load CSV, JSON or Parquet records from files, folders, globs or S3. Loading them twice is safe."""
    from contextlib import ExitStack

    from roigate.cli.progress import stages
    from roigate.config.load import model_settings
    from roigate.evidence.join import Receipt
    from roigate.ledger.evidence.reader import is_thin
    from roigate.sources.files.locate import local_files
    from roigate.sources.files.record_file import RecordFile
    from roigate.wiring.app import App, utc_now

    paths: dict[Kind, list[str] | None]
    paths = {"versions": versions, "predictions": predictions, "labels": labels, "losses": losses}
    if not any(paths.values()):
        raise InputError("name at least one file, with --predictions, --labels, --losses or --versions")
    with App.from_file(config) as app, stages() as stage, ExitStack() as downloads:
        own = model_settings(app.config, model).records
        names = _renamed(own.columns, column or [], [kind for kind in paths if paths[kind]])
        settings = own.model_copy(update={"format": file_options.format(own.format), "columns": names})
        loss = app.ingestor.rules[model].loss
        region = app.config.aws.region
        files = [
            RecordFile(
                downloads.enter_context(local_files(path, Path(), region)),
                kind,
                settings,
                loss,
                skip_bad_rows,
            )
            for kind in paths
            for path in paths[kind] or ()
        ]

        def batches() -> "Iterator[Batch]":
            step = stage("Checking", len(files))
            for file in files:
                yield from file.batches()
                step()

        receipts = app.ingestor.load(model, batches(), utc_now(), lambda steps: stage("Storing", steps))
        app.ingestor.recompute(model, utc_now())
        with app.ledger.read() as tx:
            totals = tx.evidence.totals([model]).get(model, [])
            unmatched = tx.evidence.unmatched_labels(model)
            unversioned = tx.evidence.unversioned(model)
            windows = tx.evidence.windows(model, last=2**62)
    report = {
        "model": model,
        "records": {kind: receipts.get(kind, Receipt()).counts() for kind in paths if paths[kind]},
        "files": [
            {"path": str(each.path), "skipped": each.skipped, "faults": each.first_faults}
            | {"unused_columns": each.unused_columns}
            for each in files
        ],
        "predictions": sum(version.predictions for version in totals),
        "labelled": sum(version.labelled for version in totals),
        "unmatched_labels": unmatched,
        "unversioned": unversioned,
        "windows": len(windows),
        "thin_windows": sum(map(is_thin, windows)),
    }
    if as_json:
        print_json(report)
        return
    _show_receipts(report)
    if app.config.models[model].tables:
        say(f"The sums of its tables are brought up to date by the next tick, or by `roigate sync {model}`.")
    else:
        _show_totals(report)


def _renamed(names: "ColumnNames", options: list[str], kinds: "list[Kind]") -> "ColumnNames":
    """A bare field goes to every kind that must have it or, if none must, to every kind that may."""
    from roigate.domain.records import RECORD_TYPES, required_fields

    merged = names.model_dump()
    known = {
        (kind, name): name in required_fields(kind) or name == "version"
        for kind in kinds
        for name in RECORD_TYPES[kind].__struct_fields__
    }
    for option in options:
        key, _, name = option.partition("=")
        matches = [pair for pair in known if key.strip() in (pair[1], ".".join(pair))]
        if not name or not matches:
            listed = ", ".join(dict.fromkeys(field for _, field in known))
            raise InputError(f"--column {option}: write FIELD=NAME, where FIELD is one of {listed}")
        for kind, field in [pair for pair in matches if known[pair]] or matches:
            merged[kind][field] = name
    return type(names)(**merged)


def _show_receipts(report: dict[str, Any]) -> None:
    words = {"stored": "stored", "unchanged": "already known or outdated", "expired": "for expired days"}
    words |= {"unknown": "not known yet", "replaced": "in place of an earlier record"}
    for kind, receipt in report["records"].items():
        parts = [f"{receipt[key]:,} {text}" for key, text in words.items() if receipt.get(key)]
        say(f"{kind}: {receipt['received']:,} read" + "".join(f", {part}" for part in parts))
    for file in report["files"]:
        if file["skipped"]:
            say(f"{file['path']}: bad rows skipped: {file['skipped']:,}")
            say("\n".join(f"  {fault}" for fault in file["faults"]))
        if unused := file["unused_columns"]:
            say(f"{file['path']}: columns not used: {', '.join(unused[:12])}{', ...' * (len(unused) > 12)}")


def _show_totals(report: dict[str, Any]) -> None:
    if report["predictions"]:
        share = report["labelled"] / report["predictions"]
        thin = f", {report['thin_windows']:,} of them thin" if report["thin_windows"] else ""
        say(
            f"{report['model']} has {report['predictions']:,.0f} predictions, {share:.1%} of them labelled. "
            f"Windows with evidence: {report['windows']:,}{thin}."
        )
    if report["unversioned"]:
        say(
            f"Predictions with no version yet: {report['unversioned']:,.0f}. They count once --versions says "
            "which one served at their time. If a column holds it, name that with --column version=NAME."
        )
    if report["unmatched_labels"]:
        say(f"Labels with no prediction yet: {report['unmatched_labels']:,}. Ids are text: 007 is not 7.")
