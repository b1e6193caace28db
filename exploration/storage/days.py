"""Each day's rows and totals: one partition of each table for each experiment, day and shard."""

import re
from collections.abc import Iterable
from typing import IO, NamedTuple

import pyarrow as pa
from sqlalchemy import Connection

from exploration.records import KEYS, SCHEMAS, SUMS, TOTALS, summed
from exploration.storage import bulk
from exploration.storage.database import execute, lock

_NAME = re.compile(r"(\w+)_e(\d+)_d(m?\d+)_s(\d+)")
_COLUMNS = """
    SELECT string_agg(
        format('%I %s', attname, format_type(atttypid, atttypmod)) || repeat(' NOT NULL', attnotnull::int),
        ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped"""


class Partition(NamedTuple):
    table: str
    experiment_id: int
    day: int
    shard: int

    @property
    def name(self) -> str:
        return f"{self.table}_e{self.experiment_id}_d{self.day}_s{self.shard}".replace("-", "m")


def fill(connection: Connection, partition: Partition, batches: Iterable[pa.RecordBatch | pa.Table]) -> int:
    """Writes the rows apart from their parent table, so that the long COPY holds nobody up."""
    table, experiment_id, day, shard = partition
    # Not by LIKE, whose lock on the parent would deadlock with a `drop` for another experiment.
    columns = execute(connection, _COLUMNS, table=table).scalar_one()
    # The defaults keep the keys out of the COPY, and the check spares `attach` a scan.
    connection.exec_driver_sql(f"""
        CREATE TABLE {partition.name}_new ({columns});
        ALTER TABLE {partition.name}_new ALTER experiment_id SET DEFAULT {experiment_id},
            ALTER day SET DEFAULT {day}, ALTER shard SET DEFAULT {shard},
            ADD CHECK (experiment_id = {experiment_id} AND day = {day} AND shard = {shard})""")
    return bulk.write(connection, f"{partition.name}_new", SCHEMAS[table], batches)


def attach(connection: Connection, filled: list[Partition]) -> None:
    """Puts filled partitions in place of any that were there. Call it last: its lock lasts to the commit."""
    lock(connection, "partitions")
    for partition in filled:
        table, experiment_id, day, shard = partition
        connection.exec_driver_sql(f"""
            DROP TABLE IF EXISTS {partition.name};
            ALTER TABLE {partition.name}_new RENAME TO {partition.name};
            ALTER TABLE {table} ATTACH PARTITION {partition.name}
                FOR VALUES FROM ({experiment_id}, {day}, {shard}) TO ({experiment_id}, {day}, {shard + 1})""")


def drop(connection: Connection, dropped: Iterable[Partition]) -> None:
    lock(connection, "partitions")
    for partition in dropped:
        connection.exec_driver_sql(f"DROP TABLE {partition.name}")


def partitions(connection: Connection, experiment_id: int) -> list[Partition]:
    query = (
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND strpos(tablename, :part) > 0"
    )
    names = execute(connection, query, part=f"_e{experiment_id}_d").scalars()
    found = [match.groups() for name in names if (match := _NAME.fullmatch(name))]
    return sorted(
        Partition(t, experiment_id, int(day.replace("m", "-")), int(shard)) for t, _, day, shard in found
    )


def logged_days(connection: Connection, experiment_id: int) -> list[int]:
    return sorted({partition.day for partition in partitions(connection, experiment_id)})


def dump(connection: Connection, table: str, experiment_id: int, day: int, file: IO[bytes]) -> None:
    """Writes a day's rows as CSV, with arrays in square brackets."""
    cells = ", ".join(
        f"translate({field.name}::text, '{{}}', '[]')" if pa.types.is_list(field.type) else field.name
        for field in SCHEMAS[table]
    )
    with connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
        cursor.execute("SET LOCAL extra_float_digits = 1")
        for partition in partitions(connection, experiment_id):
            if (partition.table, partition.day) == (table, day):
                cursor.copy_expert(
                    f"COPY (SELECT {cells} FROM {partition.name}) TO STDOUT (FORMAT csv)", file
                )


def read_totals(
    connection: Connection, experiment_id: int, day: int, table: str, sums: Iterable[str] = ()
) -> pa.Table:
    """One row a key, in no particular order, with these sums or else all."""
    schema = pa.schema(map(TOTALS[table].field, [*KEYS[table], *(sums or SUMS[table])]))
    shards = [
        bulk.read(connection, f"SELECT {', '.join(schema.names)} FROM {partition.name}", schema)
        for partition in partitions(connection, experiment_id)
        if (partition.table, partition.day) == (table, day)
    ]
    return shards[0] if len(shards) == 1 else summed(table, [schema.empty_table(), *shards])
