"""An audit as files, in a folder or on S3."""

import csv
import io
import secrets
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from roigate.audit.results import Audit, ModelAudit
from roigate.domain.errors import InputError

Format = Literal["json", "csv", "html"]
_CONTENT_TYPES: dict[Format, str] = {
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "html": "text/html; charset=utf-8",
}
_COLUMNS: dict[str, Callable[[ModelAudit], object]] = {
    "model": lambda m: m.model,
    "verdict": lambda m: m.verdict,
    "current_interval_days": lambda m: m.current_interval_days,
    "best_interval_days": lambda m: m.best_interval_days,
    "best_interval_low_days": lambda m: m.best_interval_range_days and m.best_interval_range_days[0],
    "best_interval_high_days": lambda m: m.best_interval_range_days and m.best_interval_range_days[1],
    "saving_usd_per_month": lambda m: m.saving and m.saving.net_usd,
    "saving_low_usd_per_month": lambda m: m.saving and m.saving.net_range_usd[0],
    "saving_high_usd_per_month": lambda m: m.saving and m.saving.net_range_usd[1],
    "cash_saved_usd_per_month": lambda m: m.saving and m.saving.cash_usd,
    "loss_avoided_usd_per_month": lambda m: m.saving and m.saving.loss_avoided_usd,
    "loss_value": lambda m: m.loss_value,
    "loss_value_low": lambda m: m.loss_value_range and m.loss_value_range[0],
    "loss_value_high": lambda m: m.loss_value_range and m.loss_value_range[1],
    "break_even_loss_value": lambda m: m.break_even_loss_value,
    "retrain_usd": lambda m: m.retrain_usd,
    "retrain_basis": lambda m: m.retrain_basis,
    "episodes": lambda m: len(m.returns.episodes),
    "mean_roi": lambda m: m.returns.mean_roi,
    "pooled_roi": lambda m: m.returns.pooled_roi,
    "baseline_roi": lambda m: m.returns.baseline_roi,
    "net_return_usd": lambda m: m.returns.net_usd,
    "measured_spend_usd": lambda m: m.spend.measured_usd,
    "estimated_spend_usd": lambda m: m.spend.estimated_usd,
    "scoring_usd": lambda m: m.spend.scoring_usd,
    "unpriced_versions": lambda m: m.spend.unpriced_versions,
    "label_coverage": lambda m: m.labels.coverage,
    "findings": lambda m: " ".join(dict.fromkeys(finding.kind for finding in m.findings)),
    "summary": lambda m: m.summary,
    "saved_since": lambda m: m.savings.since and m.savings.since.isoformat(),
    "saved_usd": lambda m: m.savings.total_usd,
    "saved_low_usd": lambda m: m.savings.low_usd,
    "saved_high_usd": lambda m: m.savings.high_usd,
    "saved_cash_usd": lambda m: m.savings.cash_usd,
}


def as_csv(audit: Audit) -> str:
    """One row for each model. An unknown figure is an empty cell."""
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons cannot start a cell inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    writer.writerows([_cell(read(model)) for read in _COLUMNS.values()] for model in audit.models)
    return text.getvalue()


def write(audit: Audit, format: Format, place: str, region: str) -> str:
    """`place` is a path or an `s3://` address. A reader never sees half a file."""
    content = _content(audit, format)
    if place.startswith("s3://"):
        from roigate.reports.aws import upload

        upload(place, content, _CONTENT_TYPES[format], region)
        return place
    path = Path(place)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return place
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{secrets.token_hex(4)}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {place}: {error.strerror}; name another file") from None
    return place


def write_all(audit: Audit, folder: str, dated: datetime, region: str) -> list[str]:
    stem = f"{(folder or '.').rstrip('/')}/audit-{dated:%Y%m%dT%H%MZ}"
    return [write(audit, format, f"{stem}.{format}", region) for format in _CONTENT_TYPES]


def _content(audit: Audit, format: Format) -> bytes:
    if format == "json":
        return msgspec.json.encode(audit) + b"\n"
    if format == "csv":
        return as_csv(audit).encode()
    from roigate.reports.audit.page import as_html

    return as_html(audit).encode(errors="replace")


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, float):
        return float(f"{value:.9g}")
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )
