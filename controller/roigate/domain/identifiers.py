"""One spelling for each id and version, whatever type of number carried it.

A column with a gap in it turns 17 into 17.0, and a database's NUMERIC into 17.00. Nothing else is touched:
`007` is not `7`, and `1.10` is not `1.1`.
"""

import re
from collections.abc import Collection

WHOLE_NUMBER = r"(0|-?[1-9][0-9]*)\.0+"
"""With a fraction of zero. SQL uses the same pattern."""
MAX_EXACT_FLOAT = 2**53
ROUNDED = "was rounded, as floats of that size are: store it as text or as a whole number"
_WHOLE_NUMBER = re.compile(WHOLE_NUMBER)
_PLACEHOLDERS = frozenset({"none", "null", "nil", "unknown", "undefined", "n/a", "<na>", "\\n", "-", "?"})


def is_placeholder(version: str) -> bool:
    """Whether it is what a logger writes when it does not know the version."""
    return version.lower() in _PLACEHOLDERS


def identifier(value: str | float) -> str:
    """Raises ValueError for a float that is too large to tell from its neighbours."""
    if isinstance(value, float) and not abs(value) < MAX_EXACT_FLOAT:
        raise ValueError(f"{value!r} {ROUNDED}")
    whole = _WHOLE_NUMBER.fullmatch(text := str(value))
    return whole[1] if whole else text


def version_names(sent: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each version in `sent` that goes by another spelling, that spelling.

    `1` and `1.0` are one version. It keeps the name that it first had, since users' commands are given it.
    """
    names: dict[str, str] = {}
    for name in (*sorted(known, key=len), *sorted(sent, key=len)):
        names.setdefault(identifier(name), name)
    return {name: names[identifier(name)] for name in set(sent) - set(known) - set(names.values())}
