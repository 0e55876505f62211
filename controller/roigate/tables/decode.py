"""Copies a user's file into one plain form: not gzipped and, if text, UTF-8 with Unix line ends.

DuckDB sees only the copy, so a path is never taken for a glob or a URL, and a pipe reads like a file.
"""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import AnyStr, Literal

import numpy as np

from roigate.domain.errors import InputError

MAX_LINE = 1 << 20
_BLOCK = MAX_LINE
# Logs shrink some tens of times under gzip, and a file built to fill the disk a thousand times.
_MAX_EXPANSION = 300
_FREE_EXPANSION = 64 << 20


@dataclass(frozen=True, slots=True)
class PlainFile:
    path: Path
    syntax: Literal["csv", "json-lines", "json-array", "json-objects", "parquet"]
    lines: int = 0
    quotes: int = 0
    size: int = 0


def copy_plain(source: Path, name: str, target: Path, encoding: str | None) -> PlainFile:
    try:
        with source.open("rb") as raw:
            packed = raw.peek(2).startswith(b"\x1f\x8b")
            stream = gzip.GzipFile(fileobj=raw) if packed else raw
            room = _FREE_EXPANSION + _MAX_EXPANSION * source.stat().st_size if source.is_file() else None
            start = stream.peek(4)[:4]
            if start == b"PK\x03\x04":
                raise InputError(f"{name} is a workbook or a zip archive; save the table as CSV")
            if start != b"PAR1":
                text = io.TextIOWrapper(stream, encoding or "utf-8")
                return _copy_text(_within(iter(partial(text.read, _BLOCK), ""), room, name), name, target)
            with target.open("wb") as copy:
                copy.writelines(_within(iter(partial(stream.read, _BLOCK), b""), room, name))
            return PlainFile(target, "parquet")
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text. Set its encoding: --encoding latin-1, cp1252 "
            "(Excel on Windows) or utf-16 (Excel's Unicode text), or `encoding` in the config"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged or unfinished gzip file: {error}") from None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None


def _within(blocks: Iterator[AnyStr], room: int | None, name: str) -> Iterator[AnyStr]:
    size = 0
    for block in blocks:
        size += len(block)
        if room is not None and size > room:
            raise InputError(f"{name} unpacks to over {_MAX_EXPANSION} times its size; unpack it first")
        yield block


def _copy_text(blocks: Iterator[str], name: str, target: Path) -> PlainFile:
    first = next(blocks, "").lstrip("\ufeff")
    if not first.strip():
        raise InputError(f"{name} is empty")
    syntax = _syntax(first)
    lines = open_line = quotes = 0
    with target.open("wb") as copy:
        for block in chain([first], blocks):
            if "\0" in block:
                line = lines + block.count("\n", 0, block.index("\0")) + 1
                raise InputError(
                    f"{name}, line {line}: a NUL character. If the file is UTF-16, set --encoding utf-16-le"
                )
            head, ended, _ = block.partition("\n")
            if open_line + len(head) > MAX_LINE and syntax != "json-array":
                raise InputError(f"{name}, line {lines + 1}: longer than the limit of 1 MiB")
            # DuckDB drops empty lines. With a space they stay, and each row knows its line.
            spaced = " " + block if not open_line and block[0] == "\n" else block
            breaks = np.frombuffer(data := spaced.encode(), np.uint8) == ord("\n")
            if (breaks[1:] & breaks[:-1]).any():
                data = data.replace(b"\n\n", b"\n \n").replace(b"\n\n", b"\n \n")
            copy.write(data)
            open_line = len(block) - block.rindex("\n") - 1 if ended else open_line + len(block)
            lines += int(np.count_nonzero(breaks))
            quotes += block.count('"') if '"' in block else 0
        if open_line:
            copy.write(b"\n")
        return PlainFile(target, syntax, lines + bool(open_line), quotes, copy.tell())


def _syntax(start: str) -> Literal["csv", "json-lines", "json-array", "json-objects"]:
    if re.match(r"\s*\[\s*[{\]]", start):
        return "json-array"
    if re.match(r"\s*\{[ \t]*\n", start):
        return "json-objects"
    return "json-lines" if re.match(r"\s*((#|//|```).*\n\s*)?\{", start) else "csv"
