"""What a score command reads, and how what it writes becomes evidence."""

import csv
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from math import fsum
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roigate.config.schema import Config
from roigate.domain.calendar import window_start
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job, TrialResult
from roigate.domain.records import Prediction
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import ScoringRow
from roigate.ledger.database import SqlLedger
from roigate.ledger.transaction import SqlTransaction

if TYPE_CHECKING:
    from roigate.evidence.join import EvidenceRules
    from roigate.ledger.evidence.ingest import Batch, Ingestor

OUTPUT = "predictions.csv"
TRIAL_GROUPS = 10
"""A trial's rows are measured in this many groups, whose spread shows how sure its result is."""


class ScoreFolders:
    def __init__(self, config: Config, ledger: SqlLedger, ingestor: Callable[[], "Ingestor"]) -> None:
        self._config, self._ledger, self._ingestor = config, ledger, ingestor

    def write_input(self, job: Job) -> str:
        """`rows.csv` lists each pair of id and version that is wanted; `versions.json`, the artifacts."""
        settings = self._config.models[job.model]
        folder = self._folder(job)
        folder.mkdir(parents=True)
        with (
            self._ledger.read() as tx,
            (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file,
        ):
            names = {name for each in job.scored.values() for name in each}
            versions = {version.name: version for version in tx.versions.recent(job.model, 0, also=names)}
            writer = csv.writer(file)
            writer.writerow(("id", "time", "version"))
            for index, wanted in job.scored.items():
                writer.writerows(
                    (row.id, row.time.isoformat(), name)
                    for row in _rows(tx, job.model, settings, index)
                    for name in wanted
                    if job.is_trial or (name not in row.answered and versions[name].trained_at <= row.time)
                )
        listed = [{"version": name, "artifact": version.artifact} for name, version in versions.items()]
        (folder / "versions.json").write_text(json.dumps(listed), encoding="utf-8")
        return str(folder)

    def take_output(self, job: Job, folder: str, now: datetime) -> None:
        """Store the predictions as shadows, all or none. Taking them twice changes nothing."""
        if job.model not in self._config.models:
            raise InputError(f"the config no longer has the model {job.model}")
        self._ingestor().load(job.model, self._batches(job, _output(folder)), now)

    def compare(self, job: Job, folder: str) -> TrialResult:
        """A trial's predictions are not stored, since the version may have learnt those rows."""
        if (settings := self._config.models.get(job.model)) is None:
            raise InputError(f"the config no longer has the model {job.model}")
        answers = {each.id: each.prediction for each in self._predictions(job, _output(folder))}
        with self._ledger.read() as tx:
            rows = [
                row
                for index in job.scored
                for row in _rows(tx, job.model, settings, index)
                if row.id in answers
            ]
        if not rows:
            raise InputError(f"the score command gave no prediction of version {job.version}")
        rules, count = self._ingestor().rules[job.model], min(TRIAL_GROUPS, len(rows))
        groups = [rows[first::count] for first in range(count)]
        return TrialResult(
            rows=len(rows),
            losses=tuple(_mean_loss(rules, group, [answers[row.id] for row in group]) for group in groups),
            served_losses=tuple(
                _mean_loss(rules, group, [row.prediction for row in group]) for group in groups
            ),
        )

    def discard(self, job: Job, artifact: str | None = None) -> None:
        """The ledger has what matters, so these files would only fill the disk."""
        shutil.rmtree(self._folder(job), ignore_errors=True)
        if artifact is not None and Path(artifact).is_absolute():
            Path(artifact, OUTPUT).unlink(missing_ok=True)

    def _folder(self, job: Job) -> Path:
        return self._config.work_folder / "jobs" / job.id / "input"

    def _batches(self, job: Job, path: Path) -> Iterator["Batch"]:
        from roigate.evidence.validation import MAX_RECORDS, faults

        predictions, loss = self._predictions(job, path), self._ingestor().rules[job.model].loss
        while batch := list(islice(predictions, MAX_RECORDS)):
            for position, fault in faults("predictions", batch, loss):
                raise InputError(f"{OUTPUT}, id {batch[position].id!r}: {fault}")
            yield "predictions", batch

    def _predictions(self, job: Job, path: Path) -> Iterator[Prediction]:
        from roigate.tables import read_rows

        if not (asked := self._folder(job) / "rows.csv").is_file():
            raise InputError("the job's list of rows is not on this machine")
        with asked.open(newline="", encoding="utf-8") as file:
            times = {(row["id"], row["version"]): row["time"] for row in csv.DictReader(file)}
        if not times:
            return
        table = read_rows(path)
        columns = (table[table.find(name)] for name in ("id", "version", "prediction"))
        for position, (id, version, value) in enumerate(zip(*columns, strict=True)):
            # Only what was asked for is taken, so a command cannot overwrite what really served.
            if (time := times.get((id, version))) is None:
                raise InputError(
                    f"{table.where(position)}: rows.csv did not ask for id {id!r} of {version!r}"
                )
            if value is None:
                raise InputError(f"{table.where(position)}: the prediction is missing; leave the row out")
            yield Prediction(id, datetime.fromisoformat(time), version, value, shadow=True)


def _rows(tx: SqlTransaction, model: str, settings: ModelSettings, window: int) -> list[ScoringRow]:
    start, end = (window_start(window + step, settings.window) for step in (0, 1))
    return tx.scoring_rows.sample(model, start, end, settings.score.rows if settings.score else 0)


def _mean_loss(rules: "EvidenceRules", rows: Sequence[ScoringRow], predictions: Sequence[Any]) -> float:
    from roigate.evidence.values import as_array, canonical

    values = [canonical(each) for each in predictions]
    for row, value in zip(rows, values, strict=True):
        if fault := rules.loss.check_prediction(value):
            raise InputError(f"{OUTPUT}, id {row.id!r}: the prediction {fault}")
    losses = rules.loss(as_array(values), as_array([row.label for row in rows]))
    return fsum(loss * row.weight for loss, row in zip(losses, rows, strict=True)) / (
        fsum(row.weight for row in rows) or 1.0
    )


def _output(folder: str) -> Path:
    if not (path := Path(folder, OUTPUT)).is_file():
        raise InputError(f"the score command must write $ROIGATE_OUTPUT/{OUTPUT}")
    return path
