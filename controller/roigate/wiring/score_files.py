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
from roigate.domain.calendar import window_start
from roigate.domain.errors import InputError
from roigate.domain.jobs import Job
from roigate.domain.records import Prediction
from roigate.ledger.database import SqlLedger

if TYPE_CHECKING:
    from roigate.ledger.evidence.ingest import Batch, Ingestor

OUTPUT = "predictions.csv"


class ScoreFolders:
    def __init__(self, config: Config, ledger: SqlLedger, ingestor: Callable[[], "Ingestor"]) -> None:
        self._config, self._ledger, self._ingestor = config, ledger, ingestor

    def write_input(self, job: Job) -> str:
        """`rows.csv` lists each pair of id and version that is wanted; `versions.json`, the artifacts."""
        settings = self._config.models[job.model]
        limit = settings.score.rows if settings.score else 0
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
                start, end = (window_start(index + step, settings.window) for step in (0, 1))
                writer.writerows(
                    (row.id, row.time.isoformat(), name)
                    for row in tx.scoring_rows.sample(job.model, start, end, limit)
                    for name in wanted
                    if name not in row.answered and versions[name].trained_at <= row.time
                )
        listed = [{"version": name, "artifact": version.artifact} for name, version in versions.items()]
        (folder / "versions.json").write_text(json.dumps(listed), encoding="utf-8")
        return str(folder)

    def take_output(self, job: Job, folder: str, now: datetime) -> None:
        """Store the predictions as shadows, all or none. Taking them twice changes nothing."""
        if job.model not in self._config.models:
            raise InputError(f"the config no longer has the model {job.model}")
        self._ingestor().load(job.model, self._batches(job, _output(folder)), now)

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


def _output(folder: str) -> Path:
    if not (path := Path(folder, OUTPUT)).is_file():
        raise InputError(f"the score command must write $ROIGATE_OUTPUT/{OUTPUT}")
    return path
