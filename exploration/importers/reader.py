"""Checks files against a layout, and gathers their good rows in the table `rows` of a workspace."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from exploration.errors import UserError
from exploration.importers.files import MAX_MALFORMED, Source, open_source
from exploration.importers.layout import TEXT, TIME, Column, Layout
from exploration.importers.matching import fitting, match
from exploration.importers.options import ReadOptions
from exploration.importers.spelling import decimal_mark, number_sql, time_sql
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
            columns = {name: self.layout.columns.get(name, Column(TEXT)) for name in found}
            self.add_columns({name: column.kind.type for name, column in columns.items()})
            used = {cell for _, cell in found.values()}
            self.unused |= {
                header.strip(): None for header, cell in source.cells if header.strip() and cell not in used
            }
            start = self.last_row
            self._sources.append((start, source))
            count = self.space.one(
                f"INSERT INTO rows BY NAME {_checked(source, self.layout, found, columns, start)}"
            )
            malformed = source.malformed()
            self.last_row = self.space.one("SELECT max(row) FROM rows") or start
            return list(found), count - self._reject(source, start, malformed)

    def add_columns(self, types: dict[str, str]) -> None:
        for name, type_ in types.items():
            if name not in self.columns:
                self.space.run(f"ALTER TABLE rows ADD COLUMN {identifier(name)} {type_}")
                self.columns[name] = type_

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        for start, source in reversed(self._sources):
            if row > start:
                place = next(place for at, place in enumerate(source.places(), start + 1) if at == row)
                return f"{source.path}, {source.unit} {place}"
        return "an earlier import"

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


def _checked(
    source: Source, layout: Layout, found: dict[str, tuple[str, str]], columns: dict[str, Column], start: int
) -> str:
    """A query for the file's rows that are not empty: typed, and with the first fault of each."""
    numeric = [cell for name, (_, cell) in found.items() if "{number}" in columns[name].kind.value]
    mark = decimal_mark(source, numeric)
    texts, values, typed, checks, said = [], [], [], [], {}
    for at, (name, (header, cell)) in enumerate(found.items()):
        column, text, value = columns[name], f'"#{at}"', identifier(name)
        time = time_sql(source, cell, text) if column.kind is TIME else ""
        parts = {"cell": text, "value": value, "number": number_sql(text, mark), "time": time}
        texts.append(f"{cell} AS {text}")
        values.append(f"{column.kind.value.format(**parts)} AS {value}")
        typed.append(
            f"try_cast({f'nullif({value}, {column.null})' if column.null else value} AS {column.kind.type}) AS {value}"
        )
        said[name] = (
            f"""{literal(f"column {header} is ")} || coalesce(to_json(left({text}, 80))::VARCHAR, 'empty')"""
        )
        checks += _cell_checks(column, parts, said[name], mark)
    for rule in layout.rules:
        if found.keys() >= set(rule.columns):
            checks.append(
                f"WHEN {rule.broken} THEN {said[rule.columns[0]]} || {literal(f', {rule.problem}')}"
            )
    pairs = ", ".join(f'{literal(header)}, "#{at}"' for at, (header, _) in enumerate(found.values()))
    filled = " OR ".join(f"""trim("#{at}") != ''""" for at in range(len(found)))
    return f"""
        WITH texts AS (SELECT ordinality, {", ".join(texts)} FROM {source.relation}),
            parsed AS (SELECT *, {", ".join(values)} FROM texts),
            checked AS (
                SELECT *, CASE WHEN NOT coalesce({filled}, false) THEN '' {" ".join(checks)} END AS fault FROM parsed)
        SELECT {start} + ordinality AS row, {", ".join(typed)}, fault,
            CASE WHEN fault IS NOT NULL THEN json_object({pairs})::VARCHAR END AS original
        FROM checked WHERE fault IS DISTINCT FROM ''"""


def _cell_checks(column: Column, parts: dict[str, str], said: str, mark: str) -> list[str]:
    kind, text, value = column.kind, parts["cell"], parts["value"]
    wrong = f"""CASE WHEN {text} IS NULL THEN false WHEN {value} IS NULL THEN NOT ({kind.empty.format(**parts)})
        ELSE NOT ({kind.valid.format(**parts)}) END"""
    problem = literal(f", which is not {kind.expected}")
    if "{number}" in kind.value:
        hint = literal(f" (the decimal mark is taken to be '{mark}': see --decimal; thousands take no mark)")
        problem += f" || if({value} IS NULL AND regexp_full_match({text}, '[0-9., ]+'), {hint}, '')"
    checks = [f"WHEN {wrong} THEN {said} || {problem}"]
    return (
        [*checks, f"WHEN {value} IS NULL THEN {said} || ', but needs a value'"] if column.filled else checks
    )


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
