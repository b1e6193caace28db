"""A user's file, whatever its container, as rows of text that DuckDB can select from."""

import bz2
import csv
import gzip
import io
import lzma
import re
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from exploration.errors import UserError
from exploration.importers.header import Header, find_header, split
from exploration.importers.layout import Layout
from exploration.importers.options import ReadOptions
from exploration.importers.workspace import Workspace, exact_path, literal

MAX_LINE_BYTES = 2**20
MAX_COLUMNS = 2_000
MAX_MALFORMED = 100_000
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: pa.input_stream(str(path), "zstd"),
    b"": lambda path: path.open("rb"),
}


def files_in(path: Path) -> list[Path]:
    """The file, or a folder's files by name (9 before 10), but for hidden ones and markers like _SUCCESS."""
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    found = [path] if not path.is_dir() else visible(path)
    if not found:
        raise UserError(f"The folder {path} holds no files.")
    if odd := [file for file in found if not file.is_file()]:
        raise UserError(f"{odd[0]} is not a regular file. Save its content in one.")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def visible(folder: Path) -> list[Path]:
    entries = [entry for entry in folder.iterdir() if entry.name[0] not in "._"]
    return [file for entry in entries for file in (visible(entry) if entry.is_dir() else [entry])]


class Source:
    """`cells` pairs each header with SQL for its text in `relation`, which gives the rows in order."""

    cells: list[tuple[str, str]]
    relation: str
    unit = "row"

    def __init__(self, path: Path, options: ReadOptions, space: Workspace) -> None:
        self.path, self.options, self.space = path, options, space
        self.copy = space.folder / "file"
        self.copy.unlink(missing_ok=True)

    def places(self) -> Iterator[int]:
        """The line or row at which the user finds each row of the relation."""
        return count(1)

    def malformed(self) -> list[tuple[int, str, str]]:
        """After a full scan: the place, the problem and the text of what could not be split into cells."""
        return []

    def _unpack(self, skip: int = 0) -> str:
        """DuckDB takes neither every compression, nor every encoding, nor mixed line ends: it gets a copy."""
        with _text(self.path, self.options) as text, self.copy.open("w", encoding="utf-8") as copy:
            copy.writelines("\n" for _ in islice(text, skip))
            shutil.copyfileobj(text, copy, 2**18)
        return exact_path(self.copy)


class Parquet(Source):
    def __init__(self, path: Path, options: ReadOptions, space: Workspace) -> None:
        super().__init__(path, options, space)
        self.copy.symlink_to(path.resolve())
        scan = f"read_parquet({exact_path(self.copy)}, hive_partitioning = false)"
        described = space.all(f"DESCRIBE FROM {scan}")
        self.cells = [
            (name, self._as_text(f"c{at}", type_)) for at, (name, type_, *_) in enumerate(described)
        ]
        names = ", ".join(f"c{at}" for at in range(len(described)))
        self.relation = f"{scan} AS file({names})"

    @staticmethod
    def _as_text(column: str, type_: str) -> str:
        if type_ in ("DOUBLE", "FLOAT"):  # pandas turns whole ids into floats when one is missing
            whole = f"{column} = floor({column}) AND abs({column}) < 1e18"
            return f"if({whole}, {column}::BIGINT::VARCHAR, {column}::VARCHAR)"
        return f"decode({column})" if type_ == "BLOB" else f"{column}::VARCHAR"


class Json(Source):
    def __init__(self, path: Path, options: ReadOptions, space: Workspace, *, lines: bool) -> None:
        super().__init__(path, options, space)
        self.unit = "line" if lines else "row"
        form = "format = 'newline_delimited', ignore_errors = true" if lines else "format = 'array'"
        self._objects = f"read_json_objects({self._unpack()}, {form}, hive_partitioning = false)"
        keys = (
            f"SELECT DISTINCT unnest(json_keys(json)) FROM {self._objects} ORDER BY 1 LIMIT {MAX_COLUMNS + 1}"
        )
        names = [name for (name,) in space.all(keys)]
        pointers = ", ".join(literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names)
        self.cells = [(name, f"cells[{at}]") for at, name in enumerate(names, 1)]
        self.relation = f"(SELECT json_extract_string(json, [{pointers}]) AS cells FROM {self._objects})"

    def places(self) -> Iterator[int]:
        if self.unit == "row":
            yield from count(1)
        with _text(self.path, self.options) as text:
            yield from (line for line, content in enumerate(text, 1) if content.strip())

    def malformed(self) -> list[tuple[int, str, str]]:
        broken = f"""
            SELECT ordinality FROM {self._objects} WITH ORDINALITY
            WHERE json IS NULL OR left(json::VARCHAR, 1) != '{{' LIMIT {MAX_MALFORMED + 1}"""
        rows = {row for (row,) in self.space.all(broken)}
        places = islice(enumerate(self.places(), 1), max(rows, default=0))
        lines = {place for row, place in places if row in rows}
        with _text(self.path, self.options) as text:
            content = {
                at: line for at, line in enumerate(islice(text, max(lines, default=0)), 1) if at in lines
            }
        return [
            (line, "this is not a whole JSON object", content.get(line, "").strip()) for line in sorted(lines)
        ]


class Delimited(Source):
    unit = "line"

    def __init__(self, path: Path, options: ReadOptions, space: Workspace, header: Header) -> None:
        super().__init__(path, options, space)
        self._skip, self._separator, names = header
        self._dropped: set[int] = set()
        # Were DuckDB told that empty means null, it would pass a row with too many cells if they are empty.
        self.cells = [(name, f"nullif(c{at}, '')") for at, name in enumerate(names)]
        types = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(names)))
        quote = literal('"' if options.quotes else "")
        self.relation = f"""read_csv(
            {self._unpack(self._skip)}, auto_detect = false, header = false, columns = {{{types}}},
            delim = {literal(self._separator)}, quote = {quote}, escape = {quote}, new_line = '\\n',
            nullstr = '\\N', max_line_size = {MAX_LINE_BYTES}, hive_partitioning = false,
            store_rejects = true, rejects_limit = {MAX_MALFORMED + 1},
            rejects_line_size_limit = {MAX_LINE_BYTES})"""

    def places(self) -> Iterator[int]:
        return (line for record, line, cells in self._records() if cells and record not in self._dropped)

    def malformed(self) -> list[tuple[int, str, str]]:
        rejects = self.space.all("""
            SELECT line, any_value(error_type), any_value(csv_line), count(*) FROM reject_errors
            WHERE scan_id = (SELECT max(scan_id) FROM reject_scans) GROUP BY line ORDER BY line""")
        self.space.run("DROP TABLE reject_errors; DROP TABLE reject_scans")
        self._dropped = {record for record, *_ in rejects}
        too_many = sum(errors for *_, errors in rejects) > MAX_MALFORMED  # DuckDB has stopped listing them
        rejects = [reject for reject in rejects if too_many or reject[2].strip(f" \t\n{self._separator}")]
        for record, error, *_ in rejects:
            if "COLUMNS" not in error:  # where such a row ends is unknown, so it cannot be set aside
                raise UserError(
                    f"{self.path}, line {record}: a quote is not closed, or the line is over "
                    f"{MAX_LINE_BYTES >> 20} MB. If quotes are plain text in this file, give --no-quotes."
                )
        width = f"the {len(self.cells)} cells of the header"
        if too_many:
            raise UserError(f"{self.path}, line {rejects[0][0]}: this and very many more lines lack {width}.")
        records = islice(self._records(), rejects[-1][0] - self._skip if rejects else 0)
        lines = {record: line for record, line, _ in records if record in self._dropped}
        problem = f"the row does not have {width}"
        return [(lines.get(record, record), problem, text.strip("\n")) for record, _, text, _ in rejects]

    def _records(self) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's number as DuckDB counts, its first line, and its cells."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        with _text(self.path, self.options) as text:
            reader = split(islice(text, self._skip, None), self._separator, self.options)
            lines_read = 0
            for record, cells in enumerate(reader, self._skip + 1):
                yield record, self._skip + lines_read + 1, cells
                lines_read = reader.line_num


def open_source(path: Path, layouts: Sequence[Layout], options: ReadOptions, space: Workspace) -> Source:
    start = _start(path)
    if start.startswith(b"PAR1"):
        return Parquet(path, options, space)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook or a zip archive. Save it as CSV, or unpack it.")
    with _text(path, options) as text:
        head = text.read(MAX_LINE_BYTES // 8)
    if not head.strip():
        raise UserError(f"{path} is empty.")
    if json := re.match(r"\s*(\[\s*)?\{", head):
        return Json(path, options, space, lines=not json[1])
    return Delimited(path, options, space, find_header(head, layouts, options))


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


@contextmanager
def _text(path: Path, options: ReadOptions) -> Iterator[IO[str]]:
    start = _start(path)
    unpack = next(unpack for magic, unpack in _UNPACKERS.items() if start.startswith(magic))
    try:
        with unpack(path) as binary, io.TextIOWrapper(binary, options.encoding) as text:
            yield text
    except UnicodeError:
        encoding = options.encoding.removesuffix("-sig").upper()
        raise UserError(
            f"{path} is not text in {encoding}. Save it as UTF-8, or give --encoding (cp1252, utf-16...)."
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, csv.Error) as error:
        raise UserError(f"{path} is damaged or cut short: {error}.") from None
