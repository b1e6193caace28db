"""Stores a log, or adds files to it, in one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
from sqlalchemy import Connection

from exploration.config.auction import Auction
from exploration.config.report import ReportSettings
from exploration.config.section import check_name
from exploration.errors import UserError
from exploration.importers.files import files_in
from exploration.importers.formats import LOG
from exploration.importers.log import TYPES, Delivery, deliver, log_reader
from exploration.importers.merging import DATE, day_is, group_days, merge
from exploration.importers.options import ReadOptions
from exploration.importers.reader import Reader
from exploration.importers.summary import cold_ads_sql, daily_counts, users_in_two_arms_sql
from exploration.importers.workspace import Workspace, identifier, workspace
from exploration.pipeline.connection import connect
from exploration.pipeline.logs import load
from exploration.storage import logs as store
from exploration.storage.logs import Log


@dataclass(frozen=True)
class Imported:
    log: Log
    delivery: Delivery
    new_days: list[date]
    restated_days: list[date]
    duplicates: int
    set_aside: int
    unused_columns: list[str]


def import_log(
    paths: Sequence[Path],
    name: str,
    options: ReadOptions | None = None,
    *,
    anew: bool = False,
    progress: Callable[[str], object] = lambda _: None,
) -> Imported:
    """Adds the files and folders to the named log or, if `anew`, makes them all that it holds."""
    check_name(name)
    for path in paths:
        files_in(path)  # a slip in a path should not have to wait for Postgres to start
    return _import(paths, name, options or ReadOptions(), anew=anew, progress=progress)


def add_quickly(paths: Sequence[Path], name: str, options: ReadOptions, needed: Sequence[str]) -> Imported:
    """Leaves out the totals that take a scan of the whole log, so that it costs the same on any day."""
    return _import(paths, name, options, needed=needed, recount=False)


def _import(
    paths: Sequence[Path],
    name: str,
    options: ReadOptions,
    *,
    anew: bool = False,
    needed: Sequence[str] = (),
    recount: bool = True,
    progress: Callable[[str], object] = lambda _: None,
) -> Imported:
    with connect().transaction() as connection, workspace() as space:
        store.hold(connection, name)
        old = store.find(connection, name)
        base = None if anew else old
        progress("Reading and checking")
        reader = _reader(space, options, base, needed)
        delivery = deliver(reader, paths, store.files(connection, base) if base else {})
        if old and anew:
            store.update(connection, replace(old, name=f"{name} (replaced)"))
        log = base or store.create(connection, name, reader.layout.name)
        imported = _store(connection, reader, log, delivery, recount, progress)
        if old and anew:
            store.delete(connection, old)
        store.publish(connection, imported.log, imported.new_days)
        return imported


def _reader(space: Workspace, options: ReadOptions, log: Log | None, needed: Sequence[str]) -> Reader:
    if log is None:
        return log_reader(space, options, needed=needed)
    if options.format not in (None, log.format):
        raise UserError(f"The log {log.name!r} has the format {log.format}. Use another name, or --replace.")
    reader = log_reader(space, replace(options, format=log.format), needed=needed)
    reader.add_columns({name: TYPES.get(name, "VARCHAR") for name in log.columns})
    reader.last_row = log.last_row
    return reader


def _store(
    connection: Connection,
    reader: Reader,
    log: Log,
    delivery: Delivery,
    recount: bool,
    progress: Callable[[str], object],
) -> Imported:
    space, columns = reader.space, list(reader.columns)
    near = _days_near(space, log)
    load(connection, space, log, near, log.columns)
    before = _fingerprints(space, columns, f"row <= {log.last_row}") if near else {}
    duplicates = merge(reader) + sum(file.rows for file in delivery.repeated)
    after = _fingerprints(space, columns, "true") if near else {}
    counts = daily_counts(space, columns)
    changed = [day for day in sorted({*counts, *near}) if day not in before or before[day] != after.get(day)]
    group_days(space)
    log = replace(
        log,
        revision=log.revision + bool(changed),
        columns=columns,
        further=[name for name in columns if name not in (*LOG.columns, "impressions")],
        last_row=reader.last_row,
        duplicates=log.duplicates + duplicates,
        set_aside=log.set_aside + reader.set_aside,
    )
    for at, day in enumerate(changed, 1):
        progress(f"Storing day {at} of {len(changed)}")
        if day in counts:
            store.write_day(connection, log, day, counts[day], _day_rows(space, log, day))
    for file in delivery.files:
        store.add_file(connection, log, file.path, file.digest, file.rows)
    store.drop_days(connection, log, [day for day in near if day not in counts])
    if changed and recount:
        log = _recounted(connection, space, log, {*counts, *(log.days.keys() - near)}, {*counts})
    store.update(connection, log)
    return Imported(
        store.find(connection, log.name) or log,
        delivery,
        new_days=[day for day in changed if day not in log.days],
        restated_days=[day for day in changed if day in log.days],
        duplicates=duplicates,
        set_aside=reader.set_aside,
        unused_columns=list(reader.unused),
    )


def _days_near(space: Workspace, log: Log) -> list[date]:
    """The stored days that may hold rows of the new rows' searches, since a search lasts under a day."""
    new = space.all(f"SELECT DISTINCT {DATE} FROM rows") if log.days else []
    return sorted(log.days.keys() & {day + timedelta(shift) for (day,) in new for shift in (-1, 0, 1)})


def _fingerprints(space: Workspace, columns: list[str], where: str) -> dict[date, int]:
    content = ", ".join(map(identifier, columns))
    return dict(space.all(f"SELECT {DATE}, sum(hash(row, {content})) FROM rows WHERE {where} GROUP BY 1"))


def _day_rows(space: Workspace, log: Log, day: date) -> pa.RecordBatchReader:
    cells = [identifier(name) for name in log.columns if name not in log.further]
    if log.further:
        cells.append(f"[{', '.join(map(identifier, log.further))}] AS further")
    return space.batches(f"SELECT row, {', '.join(cells)} FROM rows WHERE {day_is(day)}")


def _recounted(connection: Connection, space: Workspace, log: Log, days: set[date], loaded: set[date]) -> Log:
    """The counts that do not add up over days. DuckDB is the quicker, if it holds all of them."""
    rows = "rows" if loaded >= days else store.rows_sql(log, days)
    ask = space.all if loaded >= days else lambda query: connection.exec_driver_sql(query).all()
    ads, cold = ask(cold_ads_sql(rows, Auction().position_weights, ReportSettings().n_th))[0]
    return replace(log, ads=ads, cold_ads=cold, users_in_two_arms=ask(users_in_two_arms_sql(rows))[0][0])
