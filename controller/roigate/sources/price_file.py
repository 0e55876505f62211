"""Users' price files, through the one reader of tables."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.read import read_rows
from roigate_pricing import PriceList, prices_from_rows
from roigate_pricing.rows import NUMBER_FIELDS, TEXT_FIELDS, TIME_FIELDS

# Every type in every region is about 2 MiB. A price file is held in memory.
MAX_MIB = 64


def read_prices(path: Path, region: str, file_format: FileFormat | None = None) -> PriceList:
    status = path.stat()
    if status.st_size > MAX_MIB * 2**20:
        raise InputError(
            f"{path} is over the limit of {MAX_MIB} MiB for prices: keep only your region's rows"
        )
    table = read_rows(path, file_format, numbers=_headings(NUMBER_FIELDS), times=_headings(TIME_FIELDS))
    columns: dict[str, str] = {}
    for field, others in (TEXT_FIELDS | NUMBER_FIELDS | TIME_FIELDS).items():
        if found := next(filter(None, map(table.get, (field, *others))), None):
            columns[field] = found
    table.find("instance_type")
    if "spot_price" not in columns:
        table.find("usd_per_hour")
    elif "usd_per_hour" in columns:
        raise InputError(f"{path} has two price columns: keep usd_per_hour, and add a market column")
    rows = (
        (table.where(number), {field: row[column] for field, column in columns.items()})
        for number, row in enumerate(table.rows(*columns.values()))
    )
    saved = datetime.fromtimestamp(int(status.st_mtime), UTC)
    return prices_from_rows(rows, region=region, source=str(path), saved=saved)


def _headings(fields: Mapping[str, tuple[str, ...]]) -> list[str]:
    return [heading for field, others in fields.items() for heading in (field, *others)]
