"""Market tables: one row for each query and ad."""

from pathlib import Path

import pyarrow as pa

from exploration.errors import UserError
from exploration.importers.files import files_in
from exploration.importers.formats import MONEY, PROBABILITY
from exploration.importers.layout import TEXT, Column, Layout, Rule, number, whole
from exploration.importers.options import ReadOptions
from exploration.importers.reader import Reader
from exploration.importers.workspace import workspace

_DAY = whole(-(10**6), 10**6)
_OF_AN_AD = ("advertiser_id", "bid", "true_ctr", "match_rate", "first_day")
MARKET = Layout(
    "market",
    {
        "query": Column(TEXT, filled=True),
        "query_weight": Column(number(0, 10**15), filled=True),
        "ad_id": Column(TEXT),
        "advertiser_id": Column(TEXT),
        "bid": Column(MONEY),
        "true_ctr": Column(PROBABILITY),
        "match_rate": Column(PROBABILITY),
        "first_day": Column(_DAY),
        "last_day": Column(_DAY),
        "daily_budget": Column(number(0, 10**12)),
    },
    required=("query", "query_weight", "ad_id", *_OF_AN_AD),
    rules=(
        *(
            Rule((name,), f"ad_id IS NOT NULL AND {name} IS NULL", "but an ad needs one")
            for name in _OF_AN_AD
        ),
        Rule(
            ("ad_id",), "ad_id IS NULL AND (bid > 0 OR true_ctr > 0)", "but the row has a bid or a true_ctr"
        ),
        Rule(("last_day",), "last_day < first_day", "which is before first_day"),
    ),
)
_ONE_EACH = {"query_weight": "query", "advertiser_id": "ad_id", "daily_budget": "advertiser_id"}


def read_market(path: Path, options: ReadOptions | None = None) -> pa.Table:
    """The columns of MARKET in the file's order. A budget on any row of an advertiser is on all of them."""
    with workspace() as space:
        reader = Reader(space, [MARKET], options or ReadOptions())
        for file in files_in(path):
            reader.read(file)
        reader.add_columns({name: column.kind.type for name, column in MARKET.columns.items()})
        if not space.one("SELECT count(*) FROM rows WHERE ad_id IS NOT NULL AND query_weight > 0"):
            raise UserError(f"{path} has no ad for a query with a weight above 0.")
        _refuse_repeats(reader)
        for column, owner in _ONE_EACH.items():
            _refuse_two_values(reader, column, owner)
        budget = "max(daily_budget) OVER (PARTITION BY advertiser_id)"
        columns = ", ".join(name for name in MARKET.columns if name != "daily_budget")
        return space.table(f"SELECT {columns}, {budget} AS daily_budget FROM rows ORDER BY row")


def _refuse_repeats(reader: Reader) -> None:
    repeats = "SELECT query, ad_id, min(row), max(row) FROM rows GROUP BY ALL HAVING count(*) > 1"
    for query, ad, first, last in reader.space.all(f"{repeats} ORDER BY 4 LIMIT 1"):
        raise UserError(
            f"{reader.place(last)}: query {query!r} with ad_id {ad or ''!r} "
            f"is a duplicate of {reader.place(first)}."
        )


def _refuse_two_values(reader: Reader, column: str, owner: str) -> None:
    for name, one, row, other, other_row in reader.space.all(f"""
        SELECT {owner}, min({column}), arg_min(row, {column}), max({column}), arg_max(row, {column}) FROM rows
        WHERE {owner} IS NOT NULL GROUP BY ALL HAVING min({column}) != max({column})
        ORDER BY min(row) LIMIT 1"""):
        raise UserError(
            f"{owner} {name!r} can have only one {column}, but has {one!r} ({reader.place(row)}) "
            f"and {other!r} ({reader.place(other_row)})."
        )
