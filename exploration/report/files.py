"""Writing a report to disk."""

import csv
import io
import os
from pathlib import Path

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
    """All or nothing: a reader never finds half a file."""
    target = path.resolve()
    partial = target.parent / f".{target.name[:100]}.{os.getpid()}"
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content.encode())  # a pipe or a device must not be replaced
            return path
        try:
            partial.write_bytes(content.encode())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
