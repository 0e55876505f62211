"""The types of source: roigate's own, and those that installed packages add."""

from difflib import get_close_matches
from importlib.metadata import entry_points

from roigate.domain.errors import InputError
from roigate.sources.base import SourceSettings, SourceType
from roigate.sources.files.settings import FILES
from roigate.sources.sqs.settings import SQS

ENTRY_POINTS = "roigate.sources"
BUILT_IN = {each.name: each for each in (FILES, SQS)}
_IMPLIED_BY = {"path": FILES.name, "queue": SQS.name}


def source_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def source_type(name: str) -> SourceType:
    """A package cannot replace a built-in type, and is imported only when its type is named."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    entries = list(entry_points(group=ENTRY_POINTS, name=name))
    if not entries:
        raise InputError(f"there is no type of source {name[:60]!r}; use one of {', '.join(source_names())}")
    if len(entries) > 1:
        rivals = " and ".join(sorted(entry.value for entry in entries))
        raise InputError(f"{rivals} are both installed as the source {name}: uninstall one")
    try:
        found = entries[0].load()
    except Exception as error:
        raise InputError(f"the source {name} ({entries[0].value}) cannot be loaded: {error!r}") from None
    if not (isinstance(found, SourceType) and found.name == name):
        raise InputError(f"{entries[0].value} must be a SourceType whose name is {name!r}")
    return found


def source_settings(table: object) -> object:
    """A `[sources.NAME]` table as the settings of its type. Raises ValueError, for pydantic."""
    if not isinstance(table, dict):
        return table
    names = [table["type"]] if "type" in table else [_IMPLIED_BY[key] for key in table if key in _IMPLIED_BY]
    if len(names) != 1:
        _refuse_other_keys(table, list(BUILT_IN.values()))
        raise ValueError(f"set either path or queue, or a type: {', '.join(source_names())}")
    try:
        found = source_type(str(names[0]))
    except InputError as error:
        raise ValueError(str(error)) from None
    _refuse_other_keys(table, [found])
    settings: SourceSettings = found.settings.model_validate(table | {"type": found.name})
    return settings


def _refuse_other_keys(table: dict[str, object], types: list[SourceType]) -> None:
    known = list(dict.fromkeys(key for each in types for key in each.settings.model_fields))
    for key in (key for key in table if key not in known):
        if owner := next(
            (name for name, each in BUILT_IN.items() if key in each.settings.model_fields), None
        ):
            raise ValueError(f"{key} applies only to a source of type {owner}, and this is {types[0].name}")
        near = get_close_matches(key.lower(), known, n=1, cutoff=0.5)
        mend = f"did you mean {near[0]}?" if near else f"use one of {', '.join(known)}"
        raise ValueError(f"{key} is an unknown key; {mend}")
