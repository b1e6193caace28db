"""Writes tables in forms that the reader takes back exactly."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from exploration.errors import UserError


def writer_for(path: Path) -> Callable[[Path, Iterable[pa.Table]], int]:
    """By the path's ending. The writer returns how many rows it wrote."""
    name = path.name.lower()
    if name.endswith(".parquet"):
        return partial(_write, partial(pq.ParquetWriter, compression="zstd"))
    if name.endswith((".csv", ".csv.gz", ".csv.zst")):
        return lambda target, tables: _write(csv.CSVWriter, target, map(_inert, tables))
    raise UserError(f"{path} should end in .parquet, .csv, .csv.gz or .csv.zst.")


def _write(writer_class: Callable[..., Any], path: Path, tables: Iterable[pa.Table]) -> int:
    rows, writer = 0, None
    with ExitStack() as stack:
        stream = stack.enter_context(pa.output_stream(path))
        for table in tables:
            writer = writer or stack.enter_context(writer_class(stream, table.schema))
            writer.write_table(table)
            rows += len(table)
    return rows


def _inert(table: pa.Table) -> pa.Table:
    """A space keeps a spreadsheet from running text as a formula, and the reader drops it again."""
    columns = [
        pc.replace_substring_regex(column, r"^([=+\-@\r]|\\N$)", r" \1")
        if column.type == pa.string()
        else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)
