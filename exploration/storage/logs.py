"""Imported logs. Each day's rows are one partition, so that a day is read or restated alone."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import IO

import pyarrow as pa
from sqlalchemy import Connection

from exploration.records import MICROS
from exploration.storage import bulk
from exploration.storage.database import execute, lock


@dataclass(frozen=True)
class Day:
    revision: int
    """The log's revision when this day last changed."""
    counts: Counter[str]


@dataclass(frozen=True)
class Log:
    id: int
    name: str
    format: str
    imported_at: datetime
    revision: int
    """Goes up with each import that changes a day."""
    columns: list[str]
    further: list[str]
    """Those of `columns` that the log table does not define."""
    last_row: int
    duplicates: int
    set_aside: int
    ads: int
    cold_ads: int
    users_in_two_arms: int
    days: dict[date, Day]

    @property
    def counts(self) -> Counter[str]:
        return sum((day.counts for day in self.days.values()), Counter())

    @property
    def rows(self) -> int:
        return self.counts["rows"]

    @property
    def dates(self) -> list[date]:
        """Empty for a log without times."""
        return list(self.days) if "time" in self.columns else []

    @property
    def totals(self) -> dict[str, int | float | None]:
        """None where the log cannot tell."""
        counts = self.counts
        return {
            "days": len(self.dates) or None,
            "rows": counts["rows"],
            "searches": counts["searches"] or None,
            "impressions": counts["impressions"],
            "clicks": counts["clicks"],
            "revenue": counts["revenue"] / MICROS if counts["filled price"] else None,
            "duplicates": self.duplicates,
            "set_aside": self.set_aside,
            "users_in_two_arms": self.users_in_two_arms,
            "ads": self.ads,
            "cold_share": self.cold_ads / self.ads if self.ads else None,
        }


def names(connection: Connection) -> list[str]:
    return list(execute(connection, "SELECT name FROM logs ORDER BY name").scalars())


def hold(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Keeps others from changing the log, and unless `shared` from reading its rows, until the commit."""
    lock(connection, f"log {name}", shared=shared)


def find(connection: Connection, name: str) -> Log | None:
    found = execute(connection, "SELECT * FROM logs WHERE name = :name", name=name).mappings().first()
    if found is None:
        return None
    query = "SELECT date, revision, counts FROM log_days WHERE log_id = :id ORDER BY date"
    days = execute(connection, query, id=found["id"])
    return Log(**found, days={day.date: Day(day.revision, Counter(day.counts)) for day in days})


def create(connection: Connection, name: str, format: str) -> Log:
    query = "INSERT INTO logs (name, format) VALUES (:name, :format) RETURNING *"
    return Log(**execute(connection, query, name=name, format=format).mappings().one(), days={})


def update(connection: Connection, log: Log) -> None:
    values = {column: value for column, value in vars(log).items() if column not in ("days", "imported_at")}
    changes = ", ".join(f"{column} = :{column}" for column in values if column != "id")
    execute(connection, f"UPDATE logs SET imported_at = now(), {changes} WHERE id = :id", **values)


def delete(connection: Connection, log: Log) -> None:
    drop_days(connection, log, log.days)
    execute(connection, "DELETE FROM logs WHERE id = :id", id=log.id)


def drop_days(connection: Connection, log: Log, days: Iterable[date]) -> None:
    for day in days:
        execute(connection, f"DROP TABLE {_partition(log, day)}")
        execute(connection, "DELETE FROM log_days WHERE log_id = :id AND date = :day", id=log.id, day=day)


def files(connection: Connection, log: Log) -> dict[str, int]:
    """The rows of each file that the log holds, by the SHA-256 of its content."""
    found = execute(connection, "SELECT digest, rows FROM log_files WHERE log_id = :id", id=log.id)
    return {file.digest: file.rows for file in found}


def add_file(connection: Connection, log: Log, path: str, digest: str, rows: int) -> None:
    query = "INSERT INTO log_files (log_id, digest, path, rows) VALUES (:id, :digest, :path, :rows)"
    execute(connection, query, id=log.id, digest=digest, path=path, rows=rows)


def write_day(
    connection: Connection, log: Log, day: date, counts: Mapping[str, int], rows: pa.RecordBatchReader
) -> None:
    """Replaces one of `log.days`, or fills a new day's table, which `publish` then makes part of the log."""
    table = _partition(log, day)
    if day in log.days:
        execute(connection, f"TRUNCATE {table}")
    else:
        # The check spares `publish` a scan.
        execute(
            connection,
            f"""CREATE TABLE {table} (
                LIKE log_rows,
                CHECK (log_id = {log.id} AND date >= '{day}' AND date < '{day + timedelta(1)}'));
            ALTER TABLE {table} ALTER log_id SET DEFAULT {log.id}, ALTER date SET DEFAULT '{day}'""",
        )
    bulk.write(connection, table, rows.schema, rows)
    execute(
        connection,
        """INSERT INTO log_days VALUES (:id, :day, :revision, :counts)
        ON CONFLICT (log_id, date) DO UPDATE SET revision = :revision, counts = :counts""",
        id=log.id,
        day=day,
        revision=log.revision,
        counts=json.dumps(counts),
    )


def publish(connection: Connection, log: Log, new_days: Iterable[date]) -> None:
    """Comes last in a transaction, because it holds up the imports of other logs until the commit."""
    for day in new_days:
        bounds = f"FROM ({log.id}, '{day}') TO ({log.id}, '{day + timedelta(1)}')"
        execute(
            connection, f"ALTER TABLE log_rows ATTACH PARTITION {_partition(log, day)} FOR VALUES {bounds}"
        )


def rows_sql(log: Log, days: Iterable[date]) -> str:
    """The days' rows, named one by one so that reading them locks no other log."""
    return f"({' UNION ALL '.join(f'SELECT * FROM {_partition(log, day)}' for day in days)}) AS rows"


def dump_day(
    connection: Connection,
    log: Log,
    day: date,
    columns: Sequence[str],
    file: IO[bytes],
    *,
    shown: bool = False,
) -> None:
    """Writes `row` and the columns as CSV, in which an empty cell is null."""
    cells = (f"further[{log.further.index(c) + 1}]" if c in log.further else c for c in columns)
    query = f"SELECT row, {', '.join(cells)} FROM {_partition(log, day)} {'WHERE position > 0' * shown}"
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        cursor.execute("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 1")
        cursor.copy_expert(f"COPY ({query}) TO STDOUT (FORMAT csv)", file)


def _partition(log: Log, day: date) -> str:
    return f"log_{log.id}_{day:%Y%m%d}"
