"""Makes one log of all deliveries in `rows`: one row a key, and one day a search."""

import unicodedata
from datetime import date, timedelta

from exploration.errors import UserError
from exploration.importers.reader import Reader
from exploration.importers.workspace import Workspace

UNDATED = date(1970, 1, 1)
DATE = f"coalesce(time::DATE, DATE '{UNDATED}')"
"""SQL for the day of a row, once merged."""
MAX_DAYS = 1_100
_OF_A_SEARCH = ("user_id", "query", "arm", "device")


def merge(reader: Reader) -> int:
    """Returns how many rows were replaced by a later one. Leaves one row a search in the table `searches`."""
    space = reader.space
    replaced = _keep_last(space) if "search_id" in reader.columns else 0
    space.run(f"""
        CREATE TABLE searches AS
        SELECT min(time) AS time, count(ad_id) = 0 AS adless,
            count(position) > bit_count(bit_or(1::HUGEINT << position::HUGEINT)) AS crowded,
            min(facts) != max(facts) OR max(time) > min(time) + INTERVAL 1 DAY AS conflicting,
            if(conflicting OR min(time)::DATE != max(time)::DATE, search_id, NULL) AS odd_id
        FROM (SELECT *, hash({", ".join(_OF_A_SEARCH)}) AS facts FROM rows WHERE search_id IS NOT NULL)
        GROUP BY search_id""")
    _refuse_conflicts(reader)
    _refuse_lookalike_arms(reader)
    if space.one("SELECT count(odd_id) FROM searches"):  # these run over midnight
        space.run("UPDATE rows SET time = searches.time FROM searches WHERE search_id = odd_id")
    days, first, last = space.all(f"SELECT count(DISTINCT {DATE}), min({DATE}), max({DATE}) FROM rows")[0]
    if days > MAX_DAYS:
        raise UserError(
            f"The log has {days:,} days, from {first} to {last}; the limit is {MAX_DAYS:,} at once."
        )
    return replaced


def day_is(day: date) -> str:
    """SQL for a day's rows, in a form that lets DuckDB skip the blocks of other days."""
    return "time IS NULL" if day == UNDATED else f"time >= '{day}' AND time < '{day + timedelta(1)}'"


def group_days(space: Workspace) -> None:
    """Sorts the rows by day if they are far from it: otherwise reading each day would read them all."""
    mixed = f"SELECT count(DISTINCT {DATE}) AS days FROM rows GROUP BY rowid // 100000"
    if space.one(f"SELECT count(*) > 5 AND avg(days) > 8 FROM ({mixed})"):
        space.run(f"CREATE OR REPLACE TABLE rows AS FROM rows ORDER BY {DATE}")


def _keep_last(space: Workspace) -> int:
    """The last delivery of a key takes the place of the first, as ties in an auction go by that order."""
    # Most logs repeat few keys, and hashes find those in a fraction of the memory that the keys take.
    space.run("""
        CREATE TABLE suspects AS
        SELECT hash(search_id, ad_id) AS key FROM rows GROUP BY key HAVING count(*) > 1""")
    if not space.one("SELECT count(*) FROM suspects"):
        return 0
    space.run("""
        CREATE TABLE repeats AS
        SELECT rows.rowid AS id, row, min(row) OVER same AS first_row, row = max(row) OVER same AS is_last
        FROM rows SEMI JOIN suspects ON key = hash(search_id, ad_id)
        WINDOW same AS (PARTITION BY search_id, ad_id)""")
    # An update would be held in memory, where inserted rows can spill.
    space.run("""
        INSERT INTO rows
        SELECT rows.* REPLACE (first_row AS row) FROM rows JOIN repeats USING (row) WHERE is_last""")
    space.run("DELETE FROM rows WHERE rowid IN (SELECT id FROM repeats)")
    return space.one("SELECT count(*) FROM repeats WHERE NOT is_last")


def _refuse_conflicts(reader: Reader) -> None:
    space = reader.space
    conflicting = "FROM rows WHERE search_id = (SELECT min(odd_id) FROM searches WHERE conflicting)"
    if not space.one("SELECT bool_or(conflicting) FROM searches"):
        return
    for column in (*_OF_A_SEARCH, "time"):
        values = f"SELECT search_id, {column}::VARCHAR, min(row) {conflicting} GROUP BY ALL ORDER BY 2"
        if len(found := space.all(values)) > 1:
            (search, one, row), (_, other, other_row) = sorted(
                (found[0], found[-1]), key=lambda value: value[2]
            )
            raise UserError(
                f"Search {search!r} has {column} {one or ''!r} ({reader.place(row)}) and {other or ''!r} "
                f"({reader.place(other_row)}). A search_id must stand for one search in the whole log."
            )


def _refuse_lookalike_arms(reader: Reader) -> None:
    seen: dict[str, str] = {}
    arms = "SELECT arm, min(row) FROM rows WHERE arm IS NOT NULL GROUP BY arm ORDER BY 2"
    for arm, row in reader.space.all(f"{arms} LIMIT 1000"):
        usual = seen.setdefault(unicodedata.normalize("NFKC", arm).casefold().rstrip("."), arm)
        if usual != arm:
            raise UserError(
                f"{reader.place(row)}: column arm is {arm!r}, but {usual!r} before. Spell it one way."
            )
