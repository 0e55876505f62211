"""Decodes what a source delivers, by the model's settings, and stores it."""

import logging
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from roigate.config.load import model_settings
from roigate.config.schema import Config
from roigate.domain.errors import InputError
from roigate.domain.records import RECORD_TYPES
from roigate.evidence.join import Receipt
from roigate.evidence.json_batches import decode_batch
from roigate.ledger.evidence.ingest import Claim, Ingestor
from roigate.operations.logs import log
from roigate.sources.base import Delivery


def load_deliveries(
    config: Config,
    ingestor: Ingestor,
    source: str,
    contents: Sequence[tuple[Delivery, bytes | Path]],
    skip_bad_rows: bool,
    now: datetime,
    claim: Claim,
) -> None:
    """Deliveries of one model and kind, as one: all of them or, with an InputError, none.

    `claim` runs in the transaction that makes them count.
    """
    delivery, content = contents[0]
    if (model := delivery.model) is None or delivery.kind not in RECORD_TYPES:
        raise InputError(
            f"give the message the attributes model and kind ({', '.join(RECORD_TYPES)}), "
            f"or set them in [sources.{source}]"
        )
    kind, settings = delivery.kind, model_settings(config, model).records
    paths = [(path, each.address) for each, path in contents if isinstance(path, Path)]
    if len(contents) > 1 and len(paths) < len(contents):
        raise InputError("only files can be read together")
    if isinstance(content, bytes):
        records = decode_batch(kind, content, getattr(settings.columns, kind))
        ingestor.put(model, kind, records, now, claim=claim, defer=True)
        return
    from roigate.sources.files.record_file import RecordFile
    from roigate.tables.files import TableFile, TableFiles

    address = delivery.address
    table = TableFiles(address, [TableFile(*each) for each in paths], unrelated=True)
    file = RecordFile(table, kind, settings, ingestor.rules[model].loss, skip_bad_rows, address)
    receipts = ingestor.load(model, file.batches(), now, claim=claim, defer=True)
    receipt = receipts.get(kind, Receipt()).counts()
    log("file taken", source=source, file=address, files=len(paths), model=model, kind=kind, records=receipt)
    if file.skipped:
        log("rows skipped", logging.WARNING, file=address, rows=file.skipped, faults=file.first_faults)
