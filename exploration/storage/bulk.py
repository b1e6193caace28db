"""Arrow tables into and out of Postgres, through COPY."""

import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psycopg2
import pyarrow as pa
from pgpq import ArrowToPostgresBinaryEncoder
from pyarrow import csv
from sqlalchemy import Connection

_ROWS_AT_ONCE = 16_384


def write(
    connection: Connection, table: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch | pa.Table]
) -> int:
    """Appends the batches by binary COPY, and returns how many rows that was."""
    columns = ", ".join(f'"{name}"' for name in schema.names)
    with ThreadPoolExecutor(1) as pool, connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        # pgpq holds small batches back and returns nothing for them, which COPY would take for the end.
        stream = _ReadAhead(filter(None, encode(schema, batches)), pool)
        try:
            cursor.copy_expert(f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)", stream)
        except psycopg2.Error:
            # psycopg2 replaces an error in reading with one of its own.
            if stream.failure:
                raise stream.failure from None
            raise
        return cursor.rowcount


def encode(schema: pa.Schema, batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[bytes]:
    encoder = ArrowToPostgresBinaryEncoder(schema)
    yield encoder.write_header()
    for batch in batches:
        for piece in pa.table(batch).to_batches(_ROWS_AT_ONCE):
            if piece.num_rows:
                yield encoder.write_batch(piece)
    yield encoder.finish()


class _ReadAhead:
    """A file for psycopg2 that encodes the next chunk while Postgres takes in this one."""

    def __init__(self, chunks: Iterator[bytes], pool: ThreadPoolExecutor) -> None:
        self._fetch = lambda: pool.submit(next, chunks, b"")
        self._next = self._fetch()
        self.failure: Exception | None = None

    def read(self, _size: int) -> bytes:
        try:
            chunk = self._next.result()
        except Exception as error:
            self.failure = error
            raise
        self._next = self._fetch()
        return chunk


def read(connection: Connection, query: str, schema: pa.Schema, **parameters: Any) -> pa.Table:
    """The rows of a query whose columns are those of `schema`. Parameters are written %(name)s."""
    buffer = io.BytesIO()
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        cursor.copy_expert(cursor.mogrify(f"COPY ({query}) TO STDOUT (FORMAT csv)", parameters), buffer)
    if not buffer.tell():
        return schema.empty_table()
    return csv.read_csv(
        pa.BufferReader(buffer.getbuffer()),
        csv.ReadOptions(column_names=schema.names),
        csv.ParseOptions(newlines_in_values=pa.string() in schema.types, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=schema,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
