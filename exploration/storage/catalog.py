"""The names behind an experiment's numbers."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection

from exploration.records import Catalog
from exploration.storage import bulk, snapshots
from exploration.storage.database import execute

_KEYS = {"arms": "arm", "devices": "device", "queries": "query", "advertisers": "advertiser", "ads": "ad"}


def extend(connection: Connection, experiment_id: int, catalog: Catalog, arms: Iterable[str]) -> None:
    """Stores what the catalog has gained: as rows for the views, and whole for `read`."""
    tables = {
        "arms": {"name": pa.array(arms, pa.string())},
        "devices": {"name": catalog.devices},
        "queries": {"name": catalog.queries},
        "advertisers": {"name": catalog.advertisers},
        "ads": {"name": catalog.ads, "advertiser": catalog.ad_advertiser.astype(np.int32)},
    }
    for name, columns in tables.items():
        count = len(next(iter(columns.values())))
        keys = {
            "experiment_id": np.full(count, experiment_id, np.int32),
            _KEYS[name]: np.arange(count, dtype=np.int32),
        }
        stored = execute(
            connection, f"SELECT count(*) FROM {name} WHERE experiment_id = :id", id=experiment_id
        )
        rows = pa.table(keys | columns).slice(stored.scalar_one())
        bulk.write(connection, name, rows.schema, [rows])
    snapshots.save_arrays(connection, experiment_id, "catalog", 0, vars(catalog))


def read(connection: Connection, experiment_id: int) -> Catalog:
    table = snapshots.load(connection, experiment_id, "catalog", 0)
    assert table is not None, "an experiment is created with its catalog"
    columns = {name: table[name][0].values for name in table.column_names}
    numbers = {
        name: c.to_numpy(zero_copy_only=False, writable=True)
        for name, c in columns.items()
        if pa.types.is_integer(c.type)
    }
    return Catalog(**columns | numbers)


def sizes(catalog: Catalog) -> dict[str, int]:
    return {name: len(values) for name, values in vars(catalog).items()}


def cut(connection: Connection, experiment_id: int, earlier: dict[str, int]) -> None:
    """Back to the `sizes` that it once had."""
    for name in _KEYS.keys() & earlier.keys():
        query = f"DELETE FROM {name} WHERE experiment_id = :id AND {_KEYS[name]} >= :size"
        execute(connection, query, id=experiment_id, size=earlier[name])
    kept = {name: values[: earlier[name]] for name, values in vars(read(connection, experiment_id)).items()}
    snapshots.save_arrays(connection, experiment_id, "catalog", 0, kept)


def delete(connection: Connection, experiment_id: int) -> None:
    for name in _KEYS:
        execute(connection, f"DELETE FROM {name} WHERE experiment_id = :id", id=experiment_id)
