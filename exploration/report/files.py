"""Writing the files that users ask for."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from exploration.analysis import Report
from exploration.analysis.rows import RESULTS, result_rows
from exploration.errors import UserError


def as_csv(report: Report) -> str:
    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(["experiment", "evidence", *RESULTS.names])
    for row in result_rows(report):
        writer.writerow(map(_inert, [report.get("name"), report["evidence"], *row.values()]))
    return content.getvalue()


def write(path: Path, content: str) -> Path:
    with replacing(path) as partial:
        partial.write_bytes(content.encode())
    return path


@contextmanager
def replacing(path: Path, *, make_folder: bool = False) -> Iterator[Path]:
    """A hidden file to write, which takes the path's place once it is whole: no reader finds half a file."""
    target = path.resolve()
    partial = target.parent / f".{uuid4().hex[:8]}.{path.name[-100:]}"
    try:
        if make_folder:
            target.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            yield path  # a pipe or a device must not be replaced
        else:
            yield partial
            partial.replace(target)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
