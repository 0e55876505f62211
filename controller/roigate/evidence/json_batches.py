"""Decodes a JSON array of records, as sent over HTTP."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from roigate.domain.errors import InputError
from roigate.domain.identifiers import identifier
from roigate.domain.records import RECORD_TYPES, Kind, Record
from roigate.domain.times import read_time
from roigate.evidence.validation import MAX_RECORDS

_Scalar = str | int | float | bool | None
_LOOSE = msgspec.json.Decoder(list[dict[str, _Scalar | dict[str, _Scalar] | list[_Scalar]]])
DECODERS: dict[Kind, msgspec.json.Decoder[Any]] = {
    kind: msgspec.json.Decoder(list[type])  # type: ignore[valid-type]
    for kind, type in RECORD_TYPES.items()
}


class TooLargeError(InputError):
    """The same records would be taken in smaller batches."""


def decode_batch(kind: Kind, body: bytes, names: Mapping[Any, str]) -> list[Record]:
    """`names` gives the user's own name for a field. roigate's name for it is understood too."""
    too_many = TooLargeError(f"a batch holds at most {MAX_RECORDS:,} records; send several")
    # Each record opens at most three objects. Counting them spares decoding a flood of empty ones.
    if body.count(b"{") > 3 * MAX_RECORDS:
        raise too_many
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        try:
            records: list[Record] = DECODERS[kind].decode(body)
        except msgspec.ValidationError:
            fields = {theirs: ours for ours, theirs in names.items()}
            tidied = [_tidied(each, fields, number) for number, each in enumerate(_LOOSE.decode(body), 1)]
            if kind == "predictions":
                tidied = [{"version": None} | each for each in tidied]
            records = msgspec.convert(tidied, DECODERS[kind].type)
    except msgspec.ValidationError as error:
        raise InputError(explained(error)) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"the body is not a JSON array of records (NaN is not JSON): {error}") from None
    if len(records) > MAX_RECORDS:
        raise too_many
    return records


def explained(error: msgspec.DecodeError) -> str:
    """msgspec's message, with its path in words and records counted from 1."""
    cause, _, path = str(error).rpartition(" - at `$")
    found = re.fullmatch(r"(?:\[(\d+)\])?\.?(.*)`", path)
    if not cause or not found:
        return str(error)[:300]
    parts = [found[1] and f"record {int(found[1]) + 1}", found[2].replace("[...]", ""), cause[:300]]
    return ": ".join(filter(None, parts))


def _tidied(record: dict[str, Any], fields: Mapping[str, str], number: int) -> dict[str, Any]:
    """What JSON writers commonly do: numbers for ids, null for absent, other forms of time."""
    named = ((fields.get(key, key), value) for key, value in record.items())
    tidy = {key: value for key, value in named if value is not None or key == "label"}
    for key, value in tidy.items():
        try:
            if key in ("id", "label_id", "version") and type(value) in (int, float):
                tidy[key] = identifier(value)
            elif key in ("time", "serving_from") and type(value) in (str, int, float):
                tidy[key] = read_time(value)
            elif key == "shadow" and value in (0, 1):
                tidy[key] = bool(value)
        except ValueError as error:
            raise InputError(f"record {number}: {key}: {error}") from None
    return tidy
