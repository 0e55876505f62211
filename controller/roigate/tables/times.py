"""SQL that reads times as people write them. Day and month are never guessed."""

from roigate.tables.cells import Cells, quoted
from roigate.tables.numbers import NO_VALUE, NumberSql, is_missing, trimmed

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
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
_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}


def time_reading(cells: Cells, cell: str) -> NumberSql:
    """Values are TIMESTAMPs in UTC."""
    text, format = trimmed(cell), cells.format
    missing = is_missing(cell, (*NO_VALUE, "none", *format.missing))
    fault = quoted("is not a time. Write it as 2025-03-31T14:00:00Z, or set --date-format")
    if format.date_format == "excel":
        seconds = f"round(try_cast(replace({text}, ',', '.') AS DOUBLE) * 86400)"
        value = f"try(TIMESTAMP '1899-12-30' + to_seconds({seconds}))::TIMESTAMPTZ"
    elif format.date_format:
        value = f"try_strptime({text}, {quoted(format.date_format)})::TIMESTAMPTZ"
        fault = quoted(f"does not fit the date format {format.date_format}")
    else:
        value = f"try_cast({cell} AS TIMESTAMPTZ)"
        if cells.one(f"SELECT 1 FROM cells WHERE NOT fits({cell}, '{_ISO}') AND NOT {missing}"):
            order = format.date_order or _order_in(cells, text)
            if _are_clocks(cells, text, missing, order):
                return NumberSql("NULL::TIMESTAMP", missing, quoted(_NO_DAY))
            iso = f"CASE WHEN fits({cell}, '{_ISO}') THEN {value} END"
            value = f"coalesce({iso}, {_counted(text)}, {_written(text, order)})"
            fault = (
                f"CASE WHEN {order is None} AND fits({text}, '{_YEAR_LAST}([T, ].*)?') THEN 'may have the "
                "day or the month first; set --date-order dmy or mdy (`date_order` in the config)' "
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
    date = quoted(r"^(\d\d?)[-/.](\d\d?)[-/.]\d{4}")
    first, second = (f"max(try_cast(regexp_extract({text}, {date}, {part}) AS INT)) > 12" for part in (1, 2))
    day_first, month_first = cells.one(f"SELECT {first}, {second} FROM cells") or (None, None)
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def _counted(text: str) -> str:
    """Digits alone: 20250331, or seconds, milliseconds, microseconds or nanoseconds since 1970."""
    count = f"try_cast(replace({text}, ',', '.') AS DECIMAL(28, 6))"
    units = {"9,10": "* 1000000", "12,13": "* 1000", "15,16": "", "18,19": "* 0.001"}
    since_1970 = " ".join(
        f"WHEN fits({text}, '\\d{{{digits}}}([.,]\\d+)?') "
        f"THEN make_timestamptz(try_cast({count} {scale} AS BIGINT))"
        for digits, scale in units.items()
    )
    return (
        f"CASE WHEN fits({text}, '\\d{{8}}(T?\\d{{6}})?') THEN try_strptime(replace({text}, 'T', ''), "
        f"['%Y%m%d', '%Y%m%d%H%M%S'])::TIMESTAMPTZ WHEN fits({text}, '\\d{{8}}T\\d{{6}}Z') "
        f"THEN try_strptime({text} || '+00', '%Y%m%dT%H%M%SZ%z') {since_1970} END"
    )


def _written(text: str, order: str | None) -> str:
    """Take the date and the clock apart, and put them together as ISO 8601."""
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
    return f"try_cast(list_transform([{parts}], lambda p: {iso})[1] AS TIMESTAMPTZ)"
