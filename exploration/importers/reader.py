"""Checks files against a layout, and gathers their good rows in the table `rows` of a workspace."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from exploration.errors import UserError
from exploration.importers.checking import checked
from exploration.importers.files import MAX_MALFORMED, Source, open_source
from exploration.importers.layout import Layout
from exploration.importers.matching import fitting, match
from exploration.importers.options import ReadOptions
from exploration.importers.workspace import Workspace, gist, identifier, literal


class Reader:
    """`rows` has a column `row` that rises in the order of reading, and our name for each column read."""

    def __init__(self, space: Workspace, layouts: Sequence[Layout], options: ReadOptions) -> None:
        self.space, self.options = space, options
        self.layouts = layouts
        self.columns: dict[str, str] = {}  # to their SQL types
        self.unused: dict[str, None] = {}
        self.last_row = 0
        self.set_aside = 0
        self._sources: list[tuple[int, Source]] = []
        space.run("CREATE TABLE rows (row BIGINT, fault VARCHAR, original VARCHAR)")
        with explained("--date-format"):
            space.run(f"SELECT try_strptime('', {literal(options.date_format or '%Y')})")
        with explained("--timezone"):
            space.run(f"SET TimeZone = {literal(options.timezone)}")

    @property
    def layout(self) -> Layout:
        return self.layouts[0]

    def read(self, path: Path) -> tuple[list[str], int]:
        """Adds a file's rows. Returns the columns that it has, and how many good rows."""
        with explained(path):
            source = open_source(path, self.layouts, self.options, self.space)
            self.layouts = [fitting(source, self.layouts)]
            found = match(source, self.layout)
            self.add_columns({name: self.layout.column(name).kind.type for name in found})
            used = {cell for _, cell in found.values()}
            self.unused |= {
                name.strip(): None for name, cell in source.cells if name.strip() and cell not in used
            }
            start = self.last_row
            self._sources.append((start, source))
            count = self._insert(checked(source, self.layout, found))
            return list(found), count - self._reject(source, start, source.malformed())

    def add_columns(self, types: dict[str, str]) -> None:
        for name, type_ in types.items():
            if name not in self.columns:
                self.space.run(f"ALTER TABLE rows ADD COLUMN IF NOT EXISTS {identifier(name)} {type_}")
                self.columns[name] = type_

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        for start, source in reversed(self._sources):
            if row > start:
                place = next(place for at, place in enumerate(source.places(), start + 1) if at == row)
                return f"{source.path}, {source.unit} {place}"
        return "a row of an earlier import, or its replacement"

    def _insert(self, query: str) -> int:
        start = self.last_row
        count = self.space.one(
            f"INSERT INTO rows BY NAME SELECT {start} + row_number() OVER () AS row, * FROM ({query})"
        )
        self.last_row += count
        return count - self.space.one(f"DELETE FROM rows WHERE row > {start} AND fault = ''")

    def _reject(self, source: Source, start: int, malformed: list[tuple[int, str, str]]) -> int:
        """Stops at the file's first bad row or sets all aside. Returns how many that takes out of `rows`."""
        bad = f"FROM rows WHERE row > {start} AND fault IS NOT NULL"
        count = self.space.one(f"SELECT count(*) {bad}")
        if not count and not malformed:
            return 0
        faults = self._faults(source, start, f"SELECT row, fault, original {bad} ORDER BY row")
        if self.options.bad_rows is None or len(malformed) > MAX_MALFORMED:
            place, problem, _ = min([*malformed[:1], *([next(faults)] if count else [])])
            total = count + len(malformed)
            others = f" It is the first of {total:,} bad rows." if total > 1 else ""
            raise UserError(f"{source.path}, {source.unit} {place}: {problem}.{others}")
        self._write(self.options.bad_rows, source, faults)
        self._write(
            self.options.bad_rows, source, ((at, why, json.dumps(text)) for at, why, text in malformed)
        )
        self.space.run(f"DELETE {bad}")
        return count

    def _faults(self, source: Source, start: int, query: str) -> Iterator[tuple[int, str, str]]:
        places = enumerate(source.places(), start + 1)
        for batch in self.space.batches(query, 8192):
            for row, fault, original in zip(*batch.to_pydict().values(), strict=True):
                yield next(place for at, place in places if at == row), fault, original

    def _write(self, path: Path, source: Source, faults: Iterable[tuple[int, str, str]]) -> None:
        # No cell starts with the user's text, so none can be a spreadsheet formula.
        with path.open("a" if self.set_aside else "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            for place, problem, original in faults:
                if not self.set_aside:
                    writer.writerow(["place", "problem", "row"])
                writer.writerow([f"{source.unit} {place} of {source.path}", problem, original])
                self.set_aside += 1


@contextmanager
def explained(subject: Path | str) -> Iterator[None]:
    """Words what the libraries say of a file that they cannot read."""
    try:
        yield
    except OSError as error:
        other = f" ({error.filename})" if error.filename and str(error.filename) != str(subject) else ""
        raise UserError(f"Cannot read {subject}: {error.strerror or error}{other}.") from None
    except (duckdb.ParserException, duckdb.BinderException, duckdb.InterruptException):
        raise
    except duckdb.Error as error:
        raise UserError(f"Cannot read {subject}: {gist(error)}") from None
