"""SQL that reads times as people write them. Day and month are never guessed."""

from roigate.domain.times import COMPACT_FORMATS, COUNTS_PER_SECOND, DATE_OR_COUNT, ZONE_HOURS, ZONE_NAME
from roigate.tables.cells import Cells, quoted
from roigate.tables.numbers import NO_VALUE, NumberSql, is_missing, trimmed

ISO_TIME = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
_USUAL = "____-__-_____:__:__"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
_NAMED = r"\d\d?\.?[ -][a-z]{3,9}\.?,?[ -](?:\d{4}|\d\d)|[a-z]{3,9}\.? \d\d?,? \d{4}"
_WRITTEN = (
    rf"(?i)^(?:[a-z]{{3,9}},? )??({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})"
    r"(?:(?:T|,? +)(\d\d?)[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)? ?([ap]m)?"
    r" ?(?:Z|UTC|GMT|([-+]\d\d(?::?\d\d)?)|(?:UTC|GMT)([-+]\d\d(?::?\d\d)?))?)?$"
)
_PARTS = ["date", "hour", "minute", "second", "fraction", "half", "offset", "named_offset"]
LOOKS_LIKE_TIME = rf"(?i)\s*([a-z]{{3,9}},? )?({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})([T, ].*)?"
_CLOCK = r"(?i)([01]?\d|2[0-4])([:.][0-5]\d[.:][0-5]\d([.,]\d+)?|:[0-5]\d) ?([ap]m)?"
_NO_DAY = (
    "is a clock time without its day. Join it to the date: --column 'time=Date + Time', "
    "or --time 'Date + Time' in a simulation (`records.columns` in the config)"
)
_DATE_OR_COUNT = (
    "may be a date or a count since 1970; set --date-format to epoch, or to a pattern such as %Y%m%d%H "
    "(`date_format` in the config)"
)
_UNKNOWN_ZONE = "ends in a zone that is unknown, or that several places use; write an offset or Area/City"
_ZONE = rf"(?: ?\[({ZONE_NAME}|UTC)\]| ({ZONE_NAME}|[A-Z]{{3,4}}))$"
_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}


def time_reading(cells: Cells, cell: str) -> NumberSql:
    """Values are TIMESTAMPs in UTC."""
    text, format = trimmed(cell), cells.format
    missing = is_missing(cell, (*NO_VALUE, "none", *format.missing))
    fault = quoted("is not a time. Write it as 2025-03-31T14:00:00Z, or set --date-format")
    if cell in {f"c{at}" for at in cells.times}:
        value = f"t{cell[1:]}::TIMESTAMPTZ"
        if format.timezone == "UTC":
            own = f"CASE WHEN typeof(t{cell[1:]}) = 'TIMESTAMP' THEN epoch_us(t{cell[1:]})"
            return NumberSql(
                f"make_timestamp({own} ELSE epoch_us({value}) END)", f"t{cell[1:]} IS NULL", fault
            )
    elif format.date_format == "epoch":
        value, fault = _since_1970(text), quoted("is not a count of seconds, or a finer unit, since 1970")
    elif format.date_format == "excel":
        seconds = f"round(try_cast(replace({text}, ',', '.') AS DOUBLE) * 86400)"
        value = f"try(TIMESTAMP '1899-12-30' + to_seconds({seconds}))::TIMESTAMPTZ"
    elif format.date_format:
        whole = f"regexp_replace({text}, '^(\\d+)[.]0$', '\\1')" if "." not in format.date_format else text
        value = f"try_strptime({whole}, {quoted(format.date_format)})::TIMESTAMPTZ"
        fault = quoted(f"does not fit the date format {format.date_format}")
    else:
        value = f"try_cast({cell} AS TIMESTAMPTZ)"
        # LIKE is three times as fast as the pattern, and settles the most usual spellings.
        usual = f"{cell} LIKE '{_USUAL}Z' OR {cell} LIKE '{_USUAL}'"
        other = (
            f"CASE WHEN {usual} THEN false WHEN fits({cell}, '{ISO_TIME}') THEN false ELSE NOT {missing} END"
        )
        if not cells.has_row(other):
            # A zone's rules are slow, and times in UTC need none.
            in_utc = f"ends_with({cell}, 'Z')"
            if format.timezone == "UTC":
                in_utc += f" OR strlen({cell}) = {len(_USUAL)} AND {cell} LIKE '%:__:__'"
            plain = (
                f"CASE WHEN {in_utc} THEN epoch_us(try_cast({cell} AS TIMESTAMP)) ELSE epoch_us({value}) END"
            )
            return NumberSql(f"make_timestamp({plain})", missing, fault)
        order = format.date_order or _order_in(cells, text)
        if _are_clocks(cells, text, missing, order):
            return NumberSql("NULL::TIMESTAMP", missing, quoted(_NO_DAY))
        iso = f"CASE WHEN fits({cell}, '{ISO_TIME}') THEN {value} END"
        value = f"coalesce({iso}, {_counted(text)}, {_zoned(cells, text, order)})"
        fault = (
            f"CASE WHEN {order is None} AND fits({text}, '{_YEAR_LAST}([T, ].*)?') THEN 'may have the "
            "day or the month first; set --date-order dmy or mdy (`date_order` in the config)' "
            f"WHEN fits({text}, {quoted(DATE_OR_COUNT)}) THEN {quoted(_DATE_OR_COUNT)} "
            f"WHEN fits({text}, {quoted('.*:.*' + _ZONE)}) "
            f"AND {_written(_without_zone(text), order)} IS NOT NULL THEN {quoted(_UNKNOWN_ZONE)} "
            f"WHEN fits({text}, '\\d{{5}}([.,]\\d+)?') THEN 'is not a time. If it counts days as "
            f"spreadsheets do, set --date-format excel' ELSE {fault} END"
        )
    return NumberSql(f"make_timestamp(epoch_us({value}))", missing, fault)


def _are_clocks(cells: Cells, text: str, missing: str, order: str | None) -> bool:
    """10.03.04 may be a date, so the whole column has to tell: all could be clocks, and most are no dates."""
    if cells.one(f"SELECT 1 FROM cells WHERE NOT fits({text}, '{_CLOCK}') AND NOT {missing}"):
        return False
    dates = ", ".join(_written(text, each) for each in ([order] if order else _ORDERS))
    undated = f"SELECT avg((coalesce({dates}) IS NULL)::INT) > 0.5 FROM cells WHERE NOT {missing}"
    return cells.one(undated) == (True,)


def _order_in(cells: Cells, text: str) -> str | None:
    """The order that the column itself proves, by a day above 12. A two-digit year proves nothing."""
    if cells.unrelated:
        return None
    date = quoted(r"^(\d\d?)[-/.](\d\d?)[-/.]\d{4}")
    first, second = (f"max(try_cast(regexp_extract({text}, {date}, {part}) AS INT)) > 12" for part in (1, 2))
    day_first, month_first = cells.one(f"SELECT {first}, {second} FROM cells") or (None, None)
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def _since_1970(text: str) -> str:
    count = f"try_cast(replace({text}, ',', '.') AS DECIMAL(28, 6))"
    units = " ".join(
        f"WHEN fits({text}, '[1-9]\\d{{{digits - 1},{digits}}}([.,]\\d+)?') "
        f"THEN make_timestamptz(try_cast({count} * {10**6 // per_second or 0.001} AS BIGINT))"
        for digits, per_second in COUNTS_PER_SECOND.items()
    )
    return f"CASE {units} END"


def _counted(text: str) -> str:
    """Digits alone: 20250331, or seconds, milliseconds, microseconds or nanoseconds since 1970."""
    compact = " ".join(
        f"WHEN fits({text}, '\\d{{{digits}}}([.]0)?') "
        f"THEN try_strptime({text}[:{digits}], '{pattern.replace('%f', '%g')}')::TIMESTAMPTZ"
        for digits, pattern in COMPACT_FORMATS.items()
    )
    clocks = [f"%Y%m%dT{clock}" for clock in ("%H", "%H%M", "%H%M%S")]
    with_t = " ".join(
        f"WHEN fits({text}, '\\d{{8}}T\\d{{{2 * parts}}}') THEN try_strptime({text}, '{clock}')::TIMESTAMPTZ "
        f"WHEN fits({text}, '\\d{{8}}T\\d{{{2 * parts}}}(Z|[-+]\\d\\d(:?\\d\\d)?)') "
        f"THEN try_strptime(replace({text}, 'Z', '+00'), '{clock}%z')"
        for parts, clock in enumerate(clocks, 1)
    )
    return (
        f"CASE WHEN NOT fits({text}, '\\d{{8}}.*') OR fits({text}, {quoted(DATE_OR_COUNT)}) THEN NULL "
        f"{compact} {with_t} ELSE {_since_1970(text)} END"
    )


def _without_zone(text: str) -> str:
    return f"regexp_replace({text}, {quoted(_ZONE)}, '')"


def _zoned(cells: Cells, text: str, order: str | None) -> str:
    """A written time that may end in a zone's name. An offset beside the name comes first."""
    zone = f"regexp_extract({text}, {quoted(_ZONE)})"
    found = cells.database.execute(
        f"SELECT DISTINCT {zone} FROM cells WHERE {zone} <> '' LIMIT 1000"
    ).fetchall()
    if not found:
        return _written(text, order)
    # DuckDB knows abbreviations too, but takes BST for Bangladesh, and PST for summer time in July.
    known = {name for (name,) in cells.database.execute("SELECT name FROM pg_timezone_names()").fetchall()}
    suffixes = ""
    for (written,) in found:
        name = written.strip(" []")
        if name in ZONE_HOURS or ("/" in name and name in known):
            meant = f"Etc/GMT{-ZONE_HOURS[name]:+}" if name in ZONE_HOURS else name
            suffixes += f"WHEN {quoted(written)} THEN {quoted(meant)} "
    named = f"CASE {zone} WHEN '' THEN {quoted(cells.format.timezone)} {suffixes}END"
    return _written(_without_zone(text), order, named)


def _written(text: str, order: str | None, zone: str | None = None) -> str:
    """Take the date and the clock apart, and put them together as ISO 8601. `zone` is SQL."""
    patterns = [f"{date} {year}" for year in ("%y", "%Y") for date in ("%d %b", "%d %B", "%b %d", "%B %d")]
    if order:
        patterns += [f"{_ORDERS[order]} %y", f"{_ORDERS[order]} %Y"]
    words = "regexp_replace(p.date, '[-/., ]+', ' ', 'g')"
    date = (
        f"CASE WHEN fits(p.date, '{_YEAR_FIRST}') THEN try_strptime({words}, '%Y %m %d') "
        f"ELSE try_strptime({words}, {patterns}) END"
    )
    hour = "coalesce(try_cast(p.hour AS INTEGER), 0)"
    iso = (
        f"strftime({date}, '%Y-%m-%d ') || CASE lower(p.half) WHEN 'am' THEN {hour} % 12 "
        f"WHEN 'pm' THEN {hour} % 12 + 12 ELSE {hour} END || ':' || lpad(p.minute, 2, '0') || ':' "
        "|| lpad(p.second, 2, '0') || '.' || p.fraction || '0' || p.offset || p.named_offset "
        f"|| CASE WHEN fits({text}, '(?i).*(Z|UTC|GMT)') THEN 'Z' ELSE '' END"
    )
    parts = f"regexp_extract({text}, {quoted(_WRITTEN)}, {_PARTS})"
    time = f"try_cast({iso} AS TIMESTAMPTZ)"
    if zone:
        offset = f"p.offset || p.named_offset <> '' OR ends_with({text}, 'Z')"
        time = f"CASE WHEN {offset} THEN {time} ELSE timezone({zone}, try_cast({iso} AS TIMESTAMP)) END"
    return f"list_transform([{parts}], lambda p: {time})[1]"
