"""Reading logs, stored or still in their files. `pipeline.importing` stores them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from sqlalchemy import Connection

from exploration.errors import UserError, suggestion
from exploration.importers.log import TYPES, complete, deliver, log_reader
from exploration.importers.merging import group_days, merge
from exploration.importers.options import ReadOptions
from exploration.importers.summary import Counts, daily_counts
from exploration.importers.workspace import Workspace, exact_path, identifier, literal, workspace
from exploration.pipeline.connection import connect
from exploration.storage import logs as store
from exploration.storage.logs import Log


def listed() -> list[Log]:
    with connect().transaction() as connection:
        return [log for name in store.names(connection) if (log := store.find(connection, name))]


def exists(name: str) -> bool:
    with connect().transaction() as connection:
        return name in store.names(connection)


def get(name: str) -> Log:
    with connect().transaction() as connection:
        return _found(connection, name)


def delete(name: str) -> None:
    with connect().transaction() as connection:
        store.hold(connection, name)
        store.delete(connection, _found(connection, name))


def source_of(text: str) -> Path | str:
    """What a user typed: a path if it is one or could not be a name, or else a stored log's name."""
    path = Path(text)
    return path if "/" in text or (text and path.exists()) else text


@dataclass(frozen=True)
class Rows:
    """A log without duplicates, in the table `rows` of a workspace. Columns that it lacks are null there."""

    space: Workspace
    columns: list[str]
    days: dict[date, Counts]
    duplicates: int
    set_aside: int

    @property
    def counts(self) -> Counts:
        return sum(self.days.values(), Counter())


@contextmanager
def opened(
    source: Path | str,
    options: ReadOptions | None = None,
    *,
    needed: Sequence[str] = (),
    unused: Sequence[str] = (),
    further: bool = True,
    dates: Iterable[date] | None = None,
    only_shown: bool = False,
) -> Iterator[Rows]:
    """A path is read without Postgres. The last three arguments spare reading the rest of a stored log."""
    with workspace() as space:
        if isinstance(source, Path):
            kept = [name for name in unused if name != "search_id"]  # it tells duplicates
            yield _from_files(space, source, (options or ReadOptions()).without(*kept), needed)
            return
        with connect().transaction() as connection:
            store.hold(connection, source, shared=True)
            log = _found(connection, source)
            if missing := [name for name in needed if name not in log.columns]:
                raise UserError(f"The log {source!r} has no column {', '.join(missing)}.")
            days = {
                day: log.days[day].counts
                for day in sorted(log.days.keys() & set(log.days if dates is None else dates))
            }
            columns = [c for c in log.columns if c not in unused and (further or c not in log.further)]
            types = ", ".join(f"{identifier(name)} {_type(name)}" for name in columns)
            space.run(f"CREATE TABLE rows (row BIGINT, {types})")
            complete(space)
            load(connection, space, log, days, columns, shown=only_shown)
        yield Rows(space, columns, days, log.duplicates, log.set_aside)


def load(
    connection: Connection,
    space: Workspace,
    log: Log,
    days: Iterable[date],
    columns: list[str],
    *,
    shown: bool = False,
) -> None:
    """Adds a stored log's days to the table `rows`."""
    path = space.folder / "day.csv"
    types = ", ".join(["row: 'BIGINT'", *(f"{literal(name)}: '{_type(name)}'" for name in columns)])
    for day in days:
        with path.open("wb", buffering=2**20) as file:
            store.dump_day(connection, log, day, columns, file, shown=shown)
        space.run(f"""
            INSERT INTO rows BY NAME FROM read_csv(
                {exact_path(path)}, auto_detect = false, header = false, columns = {{{types}}}, delim = ',',
                quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false)""")


def _from_files(space: Workspace, path: Path, options: ReadOptions, needed: Sequence[str]) -> Rows:
    reader = log_reader(space, options, needed=needed)
    delivery = deliver(reader, [path], {})
    duplicates = merge(reader) + sum(file.rows for file in delivery.repeated)
    group_days(space)
    return Rows(
        space, list(reader.columns), daily_counts(space, reader.columns), duplicates, reader.set_aside
    )


def _found(connection: Connection, name: str) -> Log:
    if (log := store.find(connection, name)) is None:
        raise UserError(
            f"There is no file or imported log named {name!r}. {suggestion(name, store.names(connection))}"
        )
    return log


def _type(column: str) -> str:
    return TYPES.get(column, "VARCHAR")
