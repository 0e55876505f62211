"""What a score command reads, and how what it writes becomes evidence."""

import csv
import json
import shutil
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from roigate.config.schema import Config
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job, TrialResult
from roigate.domain.records import Prediction
from roigate.domain.settings.model import ModelSettings
from roigate.domain.state import ScoringRow
from roigate.ledger.database import SqlLedger
from roigate.wiring.tables import ModelTables

if TYPE_CHECKING:
    from roigate.evidence.join import EvidenceRules
    from roigate.ledger.evidence.ingest import Batch, Ingestor

OUTPUT = "predictions.csv"
TRIAL_GROUPS = 10
"""A trial's rows are measured in this many groups, whose spread shows how sure its result is."""


class ScoreFolders:
    def __init__(
        self, config: Config, ledger: SqlLedger, ingestor: Callable[[], "Ingestor"], tables: ModelTables
    ) -> None:
        self._config, self._ledger, self._ingestor, self._tables = config, ledger, ingestor, tables

    def write_input(self, job: Job) -> str:
        """`rows.csv` lists each pair of id and version that is wanted; `versions.json`, the artifacts."""
        drawn, folder = self._rows(job, self._config.models[job.model]), self._folder(job)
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
                    for row in drawn[index]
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
        if self._config.models[job.model].tables:
            self._tables.sync_quietly(job.model, now)

    def compare(self, job: Job, folder: str) -> TrialResult:
        """A trial's predictions are not stored, since the version may have learnt those rows."""
        from roigate.ledger.evidence.mean_losses import mean_losses

        if (settings := self._config.models.get(job.model)) is None:
            raise InputError(f"the config no longer has the model {job.model}")
        answers = {each.id: each.prediction for each in self._predictions(job, _output(folder))}
        rows = [row for rows in self._rows(job, settings).values() for row in rows if row.id in answers]
        if not rows:
            raise InputError(f"the score command gave no prediction of version {job.version}")
        rules, count = self._ingestor().rules[job.model], min(TRIAL_GROUPS, len(rows))
        groups = [rows[first::count] for first in range(count)]
        tried = [[(_read(rules, r.id, answers[r.id]), r.label, r.weight) for r in group] for group in groups]
        served = [[(r.prediction, r.label, r.weight) for r in group] for group in groups]
        means = mean_losses(rules, tried + served)
        pairs = [
            (a, b)
            for a, b in zip(means[:count], means[count:], strict=True)
            if a is not None and b is not None
        ]
        if not pairs:
            raise InputError(
                f"the rows that version {job.version} was tried on are too few to measure its loss"
            )
        losses, served_losses = zip(*pairs, strict=True)
        return TrialResult(rows=len(rows), losses=losses, served_losses=served_losses)

    def discard(self, job: Job, artifact: str | None = None) -> None:
        """The ledger has what matters, so these files would only fill the disk."""
        shutil.rmtree(self._folder(job), ignore_errors=True)
        if artifact is not None and Path(artifact).is_absolute():
            Path(artifact, OUTPUT).unlink(missing_ok=True)

    def _rows(self, job: Job, settings: ModelSettings) -> dict[int, list[ScoringRow]]:
        limit = settings.score.rows if settings.score else 0
        if settings.tables:
            return self._tables.scoring_rows(job.model, list(job.scored), limit, job.created_at)
        with self._ledger.read() as tx:
            return tx.scoring_rows.sample(
                job.model, self._ingestor().rules[job.model], list(job.scored), limit
            )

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
        from roigate.tables.read import read_rows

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


def _read(rules: "EvidenceRules", id: str, prediction: object) -> float | str:
    value, fault = rules.loss.read("prediction", prediction)
    if fault or value is None:
        raise InputError(f"{OUTPUT}, id {id!r}: {fault}")
    return value


def _output(folder: str) -> Path:
    if not (path := Path(folder, OUTPUT)).is_file():
        raise InputError(f"the score command must write $ROIGATE_OUTPUT/{OUTPUT}")
    return path
