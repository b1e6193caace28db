"""Arrow tables that only the program reads back: a market, a day's counters, running totals."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather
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
    feather.write_feather(table, sink, compression="zstd")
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
    return feather.read_table(pa.BufferReader(content)) if content else None


def save_arrays(
    connection: Connection, experiment_id: int, name: str, day: int, arrays: dict[str, np.ndarray]
) -> None:
    """For arrays of different lengths."""
    row = {key: pa.LargeListArray.from_arrays([0, len(values)], values) for key, values in arrays.items()}
    save(connection, experiment_id, name, day, pa.table(row))


def load_arrays(
    connection: Connection, experiment_id: int, name: str, day: int
) -> dict[str, np.ndarray] | None:
    if (table := load(connection, experiment_id, name, day)) is None:
        return None
    return {
        key: table[key][0].values.to_numpy(zero_copy_only=False, writable=True) for key in table.column_names
    }


def save_json(connection: Connection, experiment_id: int, name: str, day: int, content: Any) -> None:
    save(connection, experiment_id, name, day, pa.table({"json": [json.dumps(content)]}))


def load_json(connection: Connection, experiment_id: int, name: str, day: int) -> Any:
    table = load(connection, experiment_id, name, day)
    return None if table is None else json.loads(table["json"][0].as_py())


def discard_before(connection: Connection, experiment_id: int, name: str, day: int) -> None:
    query = "DELETE FROM snapshots WHERE experiment_id = :id AND name = :name AND day < :day"
    execute(connection, query, id=experiment_id, name=name, day=day)
