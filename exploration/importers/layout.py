"""How a table format is declared: its columns, what each may hold, and rules across a row."""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

MAX_TEXT_BYTES = 32_000
_NO_VALUE = "('', 'na', 'n/a', 'nan', 'null', 'none')"


class Kind(NamedTuple):
    """SQL over a cell's text, {cell}. {number} and {time} are that text as this file spells them."""

    value: str
    expected: str
    empty: str = f"lower(trim({{cell}})) IN {_NO_VALUE}"
    valid: str = "true"
    type: str = "DOUBLE"


def number(low: float, high: float) -> Kind:
    return Kind(
        "{number}", f"a number from {low:,.0f} to {high:,.0f}", valid=f"{{value}} BETWEEN {low} AND {high}"
    )


def whole(low: int, high: int) -> Kind:
    valid = f"{{value}} BETWEEN {low} AND {high} AND {{value}} = floor({{value}})"
    return Kind("{number}", f"a whole number from {low:,} to {high:,}", valid=valid, type="INTEGER")


# Tidying is most of the cost of reading, so plain ASCII with no space at either end goes without.
_PLAIN = "strlen({cell}) = length({cell}) AND {cell} >= '!' AND NOT suffix({cell}, ' ')"
_TIDY = "nullif(nfc_normalize(trim(replace({cell}, chr(160), ' '), ' ' || chr(9))), '')"
TEXT = Kind(
    f"CASE WHEN {_PLAIN} THEN {{cell}} ELSE {_TIDY} END",
    f"text of up to {MAX_TEXT_BYTES:,} bytes without a NUL character",
    empty="true",
    valid=f"strlen({{cell}}) <= {MAX_TEXT_BYTES} AND NOT contains({{cell}}, chr(0))",
    type="VARCHAR",
)
DIGITS = Kind(
    r"nullif(regexp_extract({cell}, '^\s*(\d+)(\.0+)?\s*$', 1), '')", "an id in digits", type="VARCHAR"
)
FLAG = Kind(
    "coalesce({number}, try_cast(trim({cell}) AS BOOLEAN)::INTEGER)",
    "0, 1, true or false",
    valid="{value} IN (0, 1)",
    type="BOOLEAN",
)
TIME = Kind(
    "{time}",
    "a time from 1990 to 2099 (for an unusual spelling, give --date-format)",
    valid="{value} >= '1990-01-01' AND {value} < '2100-01-01'",
    type="TIMESTAMP",
)


class Column(NamedTuple):
    kind: Kind
    header: str | None = None
    """What files call it, if not by our name."""
    filled: bool = False
    """Whether every row needs a value, once the file has the column."""
    null: str | None = None
    """A value, as SQL, that stands for none."""


class Rule(NamedTuple):
    """A row is bad where `broken` holds. A file that lacks one of the columns is not held to it."""

    columns: tuple[str, ...]
    broken: str
    problem: str


@dataclass(frozen=True)
class Layout:
    name: str
    columns: dict[str, Column]
    required: tuple[str, ...]
    rules: tuple[Rule, ...] = ()
    headerless: tuple[tuple[str, ...], ...] = ()
    """The orders of columns in which a file of numbers may come with no header."""
    further: str | None = None
    """A pattern for the names of other columns to keep, as text."""

    def column(self, name: str) -> Column:
        return self.columns.get(name, Column(TEXT))

    def header(self, name: str) -> str:
        return self.columns[name].header or name


def key(header: str) -> str:
    """What is left of a header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


def snake_case(header: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))
