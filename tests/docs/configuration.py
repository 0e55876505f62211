"""Rewrites the reference in docs/configuration.md from the settings: `python -m tests.docs.configuration`."""

import json
from datetime import timedelta
from pathlib import Path
from typing import get_origin

from pydantic import SecretStr

from roigate.config.load import table_in
from roigate.config.schema import Config
from roigate.domain.durations import format_duration
from roigate.domain.settings.job import JobSettings
from roigate.launchers.registry import BUILT_INS
from roigate.sources.base import SourceSettings
from roigate.sources.registry import BUILT_IN as SOURCE_TYPES

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
HEADING = "## Every key\n"


def default_of(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or value in ((), {}):
        return ""
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    return f"`{json.dumps(format_duration(value) if isinstance(value, timedelta) else value, default=str)}`"


def key_table(fields):
    rows = [
        f"| `{key}` | {default_of(f)} | {(f.description or '').replace('|', '/')} |"
        for key, f in fields.items()
    ]
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows])


def tables(table, path, written):
    """Markdown for a table and those inside it. Keys that an earlier table has listed are referred to."""
    title = f"`[{path}]`" if path else "Top level"
    like = next((base for base in table.__mro__ if base in written), None)
    written.setdefault(table, title)
    rows, inner = {}, []
    for key, field in table.model_fields.items():
        if nested := table_in(field.annotation):
            name = f"{key}.NAME" if get_origin(field.annotation) is dict else key
            inner.append((nested, f"{path}.{name}".lstrip("."), field.description))
        elif not (
            like and key in like.model_fields and default_of(field) == default_of(like.model_fields[key])
        ):
            rows[key] = field
    yield f"### {title}"
    if like:
        yield f"The keys of {written[like]}" + (", and:" if rows else ".")
    if rows:
        yield key_table(rows)
    if table is JobSettings and not like:
        for name, launcher in BUILT_INS.items():
            own = {
                key: field
                for key, field in launcher.settings.model_fields.items()
                if key not in table.model_fields
            }
            if own:
                yield from (f'With `launcher = "{name}"` only:', key_table(own))
    for nested, name, description in inner:
        heading, *rest = tables(nested, name, written)
        yield from (heading, description or "", *rest)
        if nested is SourceSettings:
            for each in SOURCE_TYPES.values():
                yield f'### `[{name}]` with `type = "{each.name}"`'
                yield from list(tables(each.settings, name, written))[1:]


def page():
    introduction = PAGE.read_text().partition(HEADING)[0]
    return f"{introduction}{HEADING}\n" + "\n\n".join(filter(None, tables(Config, "", {}))) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
