"""A log's files, gathered in the table `rows` of a workspace."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from exploration.errors import UserError, suggestion
from exploration.importers.files import files_in
from exploration.importers.formats import FORMATS, LOG
from exploration.importers.options import ReadOptions
from exploration.importers.reader import Reader, explained
from exploration.importers.workspace import Workspace

# If only some files had one of these, totals would silently cover only a part of the log.
_IN_ALL_OR_NONE = ("search_id", "time", "user_id", "query", "arm", "price", "click")
TYPES = {
    name: column.kind.type for layout in reversed(FORMATS.values()) for name, column in layout.columns.items()
}


@dataclass(frozen=True)
class File:
    path: str
    digest: str
    rows: int


@dataclass(frozen=True)
class Delivery:
    files: list[File]
    repeated: list[File]
    """Files with the very content of an earlier one. They are not read, so they undo no later correction."""


def log_reader(
    space: Workspace, options: ReadOptions, *, optional: Sequence[str] = (), needed: Sequence[str] = ()
) -> Reader:
    """A reader of any format of log, for a command that needs fewer or more columns than an import."""
    if options.format not in (None, *FORMATS):
        raise UserError(f"There is no format {options.format!r}. {suggestion(str(options.format), FORMATS)}")
    layouts = [FORMATS[options.format]] if options.format else list(FORMATS.values())
    reader = Reader(
        space,
        [
            replace(one, required=(*needed, *(c for c in one.required if c not in optional)))
            for one in layouts
        ],
        options,
    )
    complete(space)
    return reader


def deliver(reader: Reader, paths: Sequence[Path], known: Mapping[str, int]) -> Delivery:
    """Reads files and folders. `known` has the rows of each file that the log already holds, by digest."""
    delivery, seen = Delivery([], []), dict(known)
    for path in _files(paths, reader.options):
        with explained(path), path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest in seen:
            delivery.repeated.append(File(str(path.resolve()), digest, seen[digest]))
            continue
        before = set(reader.columns)
        columns, seen[digest] = reader.read(path)
        for name in _IN_ALL_OR_NONE:
            if before and seen[digest] and (name in before) != (name in columns):
                has = "has a" if name in columns else "has no"
                raise UserError(f"{path} {has} column {name}, unlike the rest of the log.")
        delivery.files.append(File(str(path.resolve()), digest, seen[digest]))
    if not any(seen.values()):
        aside = f", once {reader.set_aside:,} bad ones are set aside" if reader.set_aside else ""
        raise UserError(f"{', '.join(map(str, paths))} has no data rows{aside}.")
    return delivery


def complete(space: Workspace) -> None:
    """Gives `rows` every column of the log table, so that queries need not ask which the log has.

    Do it while the table is empty: DuckDB cannot spill all of a column that is added to a full one.
    """
    for name in (*LOG.columns, "impressions"):
        space.run(f'ALTER TABLE rows ADD COLUMN IF NOT EXISTS "{name}" {TYPES[name]}')


def _files(paths: Sequence[Path], options: ReadOptions) -> list[Path]:
    files = [file for path in paths for file in files_in(path)]
    if (aside := options.bad_rows) and aside.exists() and aside.stat().st_size:
        with explained(aside), aside.open("rb") as file:
            if file.read(17) != b"place,problem,row":
                raise UserError(f"--bad-rows would overwrite {aside}. Name a new file.")
        return [file for file in files if not file.samefile(aside)]
    return files
