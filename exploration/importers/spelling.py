"""SQL that reads numbers and times as one file spells them."""

import re
from collections.abc import Sequence

from exploration.errors import UserError
from exploration.importers.files import Source
from exploration.importers.workspace import literal

SAMPLE_ROWS = 10_000

_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d %Y", "%B %d %Y")
_CLOCKS = (" %H:%M:%S", " %H:%M:%S.%n", " %H:%M", " %I:%M:%S %p", " %I:%M:%S.%n %p", " %I:%M %p", "")
_COMPACT = ("%Y%m%d %H%M%S", "%Y%m%d %H:%M:%S", "%a %d %b %Y %H:%M:%S", "%d/%b/%Y:%H:%M:%S")
# Abbreviations such as CST and IST name several zones each, so they are not taken.
_ZONED = r"^(.*?(?::\d\d|T\d{6})[\d.]*(?: ?[AP]M)?) ?(?:Z|UTC|GMT)?([+-]\d\d(?::?\d\d)?| [A-Za-z]+/[\w/]+)?$"
_NUMERIC_DATE = r"^\s*(\d\d?)[-/.](\d\d?)[-/.](\d\d|\d{4})\b"


def decimal_mark(source: Source, cells: Sequence[str]) -> str:
    """A comma only if some number shows it to be one: 1,234 alone might be a thousand."""
    if source.options.decimal or not cells:
        return source.options.decimal or "."
    sample = (
        f"SELECT unnest([{', '.join(cells)}]) AS cell FROM {source.relation} LIMIT {SAMPLE_ROWS * len(cells)}"
    )
    settles = r"regexp_full_match(trim(cell), '(0{0}\d+|\d+{0}(\d\d?|\d{{4,}}))([eE].*)?')"
    counts = ", ".join(f"count(*) FILTER ({settles.format(mark)})" for mark in (",", "[.]"))
    commas, points = source.space.all(f"SELECT {counts} FROM ({sample})")[0]
    return "," if commas > points else "."


def number_sql(cell: str, mark: str) -> str:
    text = cell if mark == "." else f"replace(replace({cell}, '.', '?'), ',', '.')"
    return f"nullif(try_cast({text} AS DOUBLE), 'nan')"


def time_sql(source: Source, column: str, cell: str) -> str:
    """The UTC time in `cell`, a copy of the source's `column`. One with no zone is in the workspace's."""
    if source.options.date_format:
        instant = f"try_strptime(trim({cell}), {literal(source.options.date_format)})::TIMESTAMPTZ"
    else:
        iso = f"{cell} LIKE '____-__-__%' AND ({cell}[-1] <= '9' OR suffix({cell}, 'Z'))"
        cast = f"try_cast({cell} AS TIMESTAMPTZ)"
        # Outside a CASE, DuckDB would work out the parts that the other spellings share for every row.
        instant = f"""CASE WHEN {iso} AND {cast} IS NOT NULL THEN {cast}
            ELSE coalesce({_counted(cell)}, {_written(cell, _formats(source, column))}) END"""
    return f"make_timestamp(epoch_us({instant}))"


def _counted(cell: str) -> str:
    """20250323, 20250323200000, or seconds to nanoseconds since 1970. In our years, size tells them apart."""
    count = f"try_cast({cell} AS DECIMAL(28, 6))"
    return f"""CASE WHEN try_cast({cell} AS DOUBLE) BETWEEN 0 AND 5e18 THEN CASE
        WHEN length(trim({cell})) IN (8, 14) AND trim({cell}) SIMILAR TO '(19|20)\\d+'
            THEN try_strptime(trim({cell}), ['%Y%m%d', '%Y%m%d%H%M%S'])::TIMESTAMPTZ
        ELSE make_timestamptz(CASE
            WHEN {count} < 1e11 THEN ({count} * 1000000)::BIGINT
            WHEN {count} < 1e14 THEN ({count} * 1000)::BIGINT
            WHEN {count} < 1e17 THEN {count}::BIGINT
            ELSE {count}::BIGINT // 1000 END) END END"""


def _written(cell: str, formats: list[str]) -> str:
    local = f"try_strptime({_local(cell)}, {formats})::TIMESTAMP::VARCHAR"
    zone = f"""coalesce(nullif(regexp_extract(trim({cell}), '{_ZONED}', 2), ''),
        if(regexp_matches({cell}, '(Z|UTC|GMT) *$'), '+00', ''))"""
    return f"try_cast({local} || {zone} AS TIMESTAMPTZ)"


def _formats(source: Source, column: str) -> list[str]:
    """They are tried in turn on every row, so the one that fits the first row goes first."""
    times = f"SELECT {_local(column)} FROM {source.relation} WHERE regexp_matches({column}, '[0-9]')"
    first = source.space.one(f"{times} LIMIT 1") or ""
    dates = [*(_numeric_dates(source, column) if re.match(_NUMERIC_DATE, first) else ()), *_DATES]
    formats = [date + clock for date in dates for clock in _CLOCKS] + list(_COMPACT)
    fits = ", ".join(f"try_strptime({literal(first[:80])}, '{form}') > '1990-01-01'" for form in formats)
    fitting = dict(zip(formats, source.space.all(f"SELECT {fits}")[0], strict=True))
    return sorted(formats, key=lambda form: not fitting[form])


def _local(cell: str) -> str:
    bare = rf"regexp_replace(trim({cell}), '{_ZONED}', '\1')"
    return rf"regexp_replace(replace(replace({bare}, ', ', ' '), chr(8239), ' '), '(\d)[Tt](\d)', '\1 \2')"


def _numeric_dates(source: Source, cell: str) -> list[str]:
    """The formats of dates like 03/04/2025, in the order that some row of the file settles."""
    parts = f"SELECT {cell} AS cell, regexp_extract({cell}, '{_NUMERIC_DATE}', ['a', 'b', 'year']) AS part"
    day_first, month_first, unclear = source.space.all(f"""
        SELECT count(*) FILTER (part.a::INT > 12 AND length(part.year) = 4),
            count(*) FILTER (part.b::INT > 12),
            first(cell) FILTER (part.a::INT != part.b::INT OR length(part.year) = 2)
        FROM ({parts} FROM {source.relation} WHERE regexp_matches({cell}, '{_NUMERIC_DATE}'))""")[0]
    if unclear and not day_first and not month_first:
        raise UserError(
            f"{source.path}: no row settles whether the day or the month comes first in {unclear!r}. "
            "Give the date format, such as --date-format '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y'."
        )
    orders = ["%d/%m/%Y"] if day_first >= month_first else ["%m/%d/%y", "%m/%d/%Y"]
    return [order.replace("/", separator) for order in orders for separator in "/.-"]
