"""Finished reports, and the running totals that the next day's report starts from."""

import json
from collections.abc import Iterator

import pyarrow as pa
from sqlalchemy import Connection

from exploration.analysis import Report, Study, Tally
from exploration.analysis.rows import RESULTS, result_rows
from exploration.storage import bulk, snapshots
from exploration.storage.database import execute

_SCHEMA = RESULTS.append(pa.field("experiment_id", pa.int32()))
_TALLY = "tally "


def save(connection: Connection, experiment_id: int, report: Report) -> None:
    key = {"id": experiment_id, "day": report["days"]}
    execute(connection, "DELETE FROM reports WHERE experiment_id = :id AND day = :day", **key)
    content = json.dumps(report, allow_nan=False)
    execute(connection, "INSERT INTO reports VALUES (:id, :day, :content)", content=content, **key)
    rows = [row | {"experiment_id": experiment_id} for row in result_rows(report) if row["day"] == key["day"]]
    bulk.write(connection, "results", _SCHEMA, [pa.Table.from_pylist(rows, _SCHEMA)])


def latest(connection: Connection, experiment_id: int) -> Report | None:
    query = "SELECT report FROM reports WHERE experiment_id = :id ORDER BY day DESC LIMIT 1"
    return execute(connection, query, id=experiment_id).scalar()


def save_tally(connection: Connection, experiment_id: int, tally: Tally) -> None:
    query = "DELETE FROM snapshots WHERE experiment_id = :id AND starts_with(name, :prefix)"
    execute(connection, query, id=experiment_id, prefix=_TALLY)
    prefix = _prefix(connection, experiment_id, tally.day)
    for name, table in tally.tables():
        snapshots.save(connection, experiment_id, prefix + name, tally.day, table)


def load_tally(connection: Connection, experiment_id: int, study: Study, day: int) -> Tally | None:
    """The totals up to `day`, unless they were never saved or one of their days was logged again since."""
    prefix = _prefix(connection, experiment_id, day)
    query = """SELECT DISTINCT name FROM snapshots
               WHERE experiment_id = :id AND day = :day AND starts_with(name, :prefix)"""
    names = execute(connection, query, id=experiment_id, day=day, prefix=prefix).scalars().all()

    def tables() -> Iterator[tuple[str, pa.Table]]:
        for name in names:
            yield name.removeprefix(prefix), snapshots.load(connection, experiment_id, name, day)

    return Tally.restore(study, tables()) if names else None


def _prefix(connection: Connection, experiment_id: int, day: int) -> str:
    query = """SELECT coalesce(sum(extract(epoch FROM finished_at)), 0) FROM steps
               WHERE experiment_id = :id AND step = 'log' AND day <= :day"""
    return f"{_TALLY}{execute(connection, query, id=experiment_id, day=day).scalar()} "
