"""Gathers files into as few parts as their columns allow, since each part costs DuckDB several queries."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path

from roigate.domain.errors import InputError
from roigate.tables.cells import Cells, Start, quoted
from roigate.tables.csv_header import Header, find_header
from roigate.tables.decode import PlainFile, copy_plain
from roigate.tables.files import TableFile

_TOTAL = re.compile(rb'\n[\s",;|]*(grand )?(totals?|sum)\b', re.IGNORECASE)
_TAIL_BYTES = 4_096


@dataclass(slots=True)
class TablePart:
    """Neighbouring files with the same columns. Those that are made of lines are joined into `plain`."""

    plain: PlainFile
    header: Header | None = None
    starts: list[Start] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    """Of files that are not made of lines. Where each one starts is known only once it is read."""

    @property
    def listed(self) -> str:
        return f"[{', '.join(quoted(str(path)) for path in self.paths)}]"


def parts_of(
    cells: Cells, files: Sequence[TableFile], folder: Path, expected: Collection[str]
) -> list[TablePart]:
    parts: list[TablePart] = []
    top = None
    """What a file must start with to be joined to the last part."""
    for number, file in enumerate(files):
        plain = copy_plain(file.path, file.name, folder / f"table-{number}", cells.format.encoding)
        last = parts[-1] if parts and parts[-1].plain.syntax == plain.syntax else None
        if parts and _kind(parts[0].plain) != _kind(plain):
            raise InputError(
                f"{files[0].name} is {_kind(parts[0].plain)}, but {file.name} is {_kind(plain)}. "
                "Name the files of one kind, with a pattern such as 'logs/**/*.csv'"
            )
        if plain.syntax not in ("csv", "json-lines"):
            if last is None:
                parts.append(last := TablePart(plain))
            last.paths.append(plain.path)
            last.starts.append(Start(1, file))
            continue
        joinable = len(files) > 1 and (plain.syntax != "csv" or _ends_cleanly(plain))
        if last and joinable and top is not None and _append(last, plain, file, top):
            continue
        header = find_header(plain.path, file.name, cells.format, expected) if plain.syntax == "csv" else None
        parts.append(TablePart(plain, header, [Start(1, file)]))
        with plain.path.open("rb") as text:
            top = b"".join(islice(text, header.last_line if header else 0)) if joinable else None
    return list(_by_schema(cells, parts[0])) if parts[0].plain.syntax == "parquet" else parts


def _kind(plain: PlainFile) -> str:
    return {"csv": "CSV", "parquet": "Parquet"}.get(plain.syntax, "JSON")


def _ends_cleanly(plain: PlainFile) -> bool:
    """An open quote would swallow the next file, and a total is known by being the last row."""
    with plain.path.open("rb") as text:
        text.seek(max(plain.size - _TAIL_BYTES, 0))
        return plain.quotes % 2 == 0 and not _TOTAL.search(text.read())


def _append(part: TablePart, plain: PlainFile, file: TableFile, top: bytes) -> bool:
    with plain.path.open("rb") as text:
        if text.read(len(top)) != top:
            return False
        with part.plain.path.open("ab") as joined:
            shutil.copyfileobj(text, joined)
    plain.path.unlink()
    above, whole = top.count(b"\n"), part.plain
    part.starts.append(Start(whole.lines + 1, file, above + 1))
    part.plain = replace(whole, lines=whole.lines + plain.lines - above, quotes=whole.quotes + plain.quotes)
    return True


def _by_schema(cells: Cells, part: TablePart) -> Iterator[TablePart]:
    """DuckDB would cast each file to the types of the first, which can round an id or shift a time."""
    column = "(name, type, converted_type, logical_type, scale, num_children)::VARCHAR"
    query = f"SELECT file_name, md5(string_agg({column})) FROM parquet_schema({part.listed}) GROUP BY 1"
    schemas = dict(cells.database.execute(query).fetchall()) if len(part.paths) > 1 else {}
    files = zip(part.paths, part.starts, strict=True)
    for _, alike in groupby(files, lambda pair: schemas.get(str(pair[0]))):
        paths, starts = zip(*alike, strict=True)
        yield TablePart(part.plain, None, list(starts), list(paths))
