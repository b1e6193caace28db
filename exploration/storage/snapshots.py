"""Arrow tables that only the program reads back: a market, a day's counters, running totals."""

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection

from exploration.storage import bulk
from exploration.storage.database import execute

_PIECE_BYTES = 8 * 2**20
_SCHEMA = pa.schema(
    {
        "experiment_id": pa.int32(),
        "name": pa.string(),
        "day": pa.int32(),
        "piece": pa.int32(),
        "content": pa.binary(),
    }
)
_ONE = "experiment_id = :id AND name = :name AND day = :day"


def save(connection: Connection, experiment_id: int, name: str, day: int, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False)
    content = sink.getvalue()
    pieces = (
        pa.table(
            [[experiment_id], [name], [day], [piece], [content[at : at + _PIECE_BYTES].to_pybytes()]],
            _SCHEMA.names,
        ).cast(_SCHEMA)
        for piece, at in enumerate(range(0, len(content), _PIECE_BYTES))
    )
    execute(connection, f"DELETE FROM snapshots WHERE {_ONE}", id=experiment_id, name=name, day=day)
    bulk.write(connection, "snapshots", _SCHEMA, pieces)


def load(connection: Connection, experiment_id: int, name: str, day: int) -> pa.Table | None:
    query = f"SELECT content FROM snapshots WHERE {_ONE} ORDER BY piece"
    content = b"".join(execute(connection, query, id=experiment_id, name=name, day=day).scalars())
    return pq.read_table(pa.BufferReader(content)) if content else None


def discard_before(connection: Connection, experiment_id: int, name: str, day: int) -> None:
    query = "DELETE FROM snapshots WHERE experiment_id = :id AND name = :name AND day < :day"
    execute(connection, query, id=experiment_id, name=name, day=day)
