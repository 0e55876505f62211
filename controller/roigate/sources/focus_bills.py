"""Reading a cost export in the FinOps Open Cost and Usage Specification (FOCUS), 1.0 or later."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from math import fsum
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from roigate.domain.bills import Charge, Statement
from roigate.domain.errors import InputError
from roigate.domain.settings.file_format import FileFormat
from roigate.tables.read import read_rows
from roigate.tables.table import Columns

_TIMES = ("BillingPeriodStart", "BillingPeriodEnd", "ChargePeriodStart", "ChargePeriodEnd")
# Providers put a prefix before users' keys, and some write the colon as an underscore.
_OUR_TAG = re.compile(r"(?:^|[:/_])roigate[:_](job|controller|model)$", re.IGNORECASE)
_NETWORK_RESOURCE = re.compile(r"(?:^|/)(eni|nat|eipalloc)-")
_DESCRIPTIONS = ("ChargeDescription", "x_UsageType", "ServiceCategory")
_NETWORK_USAGE = re.compile(r"data ?transfer|-bytes$|public ?ipv4|^networking$", re.IGNORECASE)
_MAX_USD = 1e15


def read_focus(path: Path, format: FileFormat) -> list[Statement]:
    """One statement for each account and billing period in the file."""
    texts = (
        "BillingAccountId",
        "BillingCurrency",
        "ChargeCategory",
        "CommitmentDiscountId",
        "ResourceId",
        "Tags",
        *_DESCRIPTIONS,
    )
    table = read_rows(path, format, numbers=("BilledCost", "EffectiveCost"), times=_TIMES, texts=texts)
    billed = _required(table, "BilledCost")
    starts, ends, charged_from, charged_until = (_required(table, name) for name in _TIMES)
    if not len(table):
        raise InputError(f"{path} has no rows, so it names no billing period")
    if not (table.get("Tags") or table.get("ResourceId")):
        raise InputError(
            f"{path} has neither Tags nor ResourceId, so nothing can be matched: export them too"
        )
    currencies = table["BillingCurrency"]
    for currency in set(currencies.tolist()):
        if (currency or "").upper() != "USD":
            where = table.where(currencies.tolist().index(currency))
            raise InputError(f"{where}: BillingCurrency is {currency or 'empty'}, and roigate counts in USD")

    used = np.array([category.lower() in ("usage", "") for category in _text(table, "ChargeCategory")])
    # Usage under a savings plan or a reservation is billed at zero, and its share of that is its cost.
    covered = used & (_text(table, "CommitmentDiscountId") != "")
    costs = np.where(covered, _required(table, "EffectiveCost", covered), billed) if covered.any() else billed
    accounts, resources, tags = (_text(table, name) for name in ("BillingAccountId", "ResourceId", "Tags"))
    network = _matches(_NETWORK_RESOURCE, resources)
    for name in _DESCRIPTIONS:
        network |= _matches(_NETWORK_USAGE, _text(table, name))
    statements = []
    for account in sorted(set(accounts.tolist())):
        for start in np.unique(starts[own := accounts == account]):
            rows = own & (starts == start)
            usage = np.flatnonzero(rows & used)
            # Only usage shows how far the export reaches, and a correction is for an earlier period.
            timely = usage[charged_from[usage] >= start]
            statements.append(
                Statement(
                    account=account,
                    start=_time(start),
                    end=_time(ends[rows].max()),
                    charged_from=_time(charged_from[timely].min() if len(timely) else ends[rows].max()),
                    charged_until=_time(charged_until[timely].max() if len(timely) else start),
                    total_usd=fsum(billed[rows].tolist()),
                    charges=_charges(table, usage, resources, tags, network, costs),
                )
            )
    return statements


def _matches(pattern: re.Pattern[str], texts: NDArray[Any]) -> NDArray[np.bool_]:
    found = {text: bool(pattern.search(text)) for text in set(texts.tolist())}
    return np.array([found[text] for text in texts.tolist()])


def _charges(table: Columns, rows: NDArray[np.intp], *columns: NDArray[Any]) -> list[Charge]:
    """`columns` are the resource, the tags, whether it is for the network, and the cost."""
    sums: dict[tuple[str, str, bool], float] = defaultdict(float)
    ours: dict[str, dict[str, str]] = {}
    for row, resource, text, network, usd in zip(
        rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
    ):
        sums[resource, text, network] += usd
        if text not in ours:
            ours[text] = _our_tags(table, row, text)
    return [
        Charge(
            resource=resource,
            usd=usd,
            network=network,
            **({"job": "", "controller": "", "model": ""} | ours[text]),
        )
        for (resource, text, network), usd in sums.items()
    ]


def _our_tags(table: Columns, row: int, text: str) -> dict[str, str]:
    if "roigate" not in text.lower():
        return {}
    try:
        tags = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise InputError(
            f"{table.where(row)}: Tags {text[:60]!r} is not a JSON object, as FOCUS asks"
        ) from None
    found = ((_OUR_TAG.search(key), value) for key, value in tags.items())
    return {key[1].lower(): str(value) for key, value in found if key and value is not None}


def _required(table: Columns, name: str, rows: NDArray[np.bool_] | bool = True) -> NDArray[Any]:
    values = table[name]
    bad = np.isnat(values) if name in _TIMES else ~(np.abs(values) < _MAX_USD)
    if len(faults := np.flatnonzero(bad & rows)):
        raise InputError(f"{table.where(faults[0])}: {name} is empty or out of range, and FOCUS requires it")
    return values


def _text(table: Columns, name: str) -> NDArray[Any]:
    """An optional column, with the empty string for a null."""
    values = table[name].tolist() if table.get(name) else [None] * len(table)
    return np.array([value or "" for value in values], dtype=object)


def _time(value: np.datetime64) -> datetime:
    time: datetime = value.astype("datetime64[us]").item()
    return time.replace(tzinfo=UTC)
