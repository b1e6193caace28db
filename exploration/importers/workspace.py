"""A throwaway DuckDB database that keeps to a memory limit by spilling under the home."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from exploration.config.environment import Environment
from exploration.errors import UserError

MEMORY = "1100MB"
MAX_THREADS = 4  # each needs its own share of the memory
BATCH_ROWS = 131_072


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.db = duckdb.connect(
            config={
                "memory_limit": MEMORY,
                "threads": min(MAX_THREADS, os.cpu_count() or 1),
                "temp_directory": str(folder / "spill"),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
            }
        )
        self.run("SET enable_progress_bar = false; SET TimeZone = 'UTC'")

    def run(self, sql: str) -> None:
        self.db.execute(sql).fetchall()

    def all(self, sql: str) -> list[tuple[Any, ...]]:
        return self.db.execute(sql).fetchall()

    def one(self, sql: str) -> Any:
        """The first value of the first row, or None without rows."""
        return next(iter(self.all(sql)), (None,))[0]

    def table(self, sql: str) -> pa.Table:
        return self.db.sql(sql).to_arrow_table()

    def batches(self, sql: str, rows: int = BATCH_ROWS) -> pa.RecordBatchReader:
        """A query's rows as they come. No other query may run until they have been read."""
        return self.db.sql(sql).to_arrow_reader(rows)


@contextmanager
def workspace() -> Iterator[Workspace]:
    with _scratch() as folder:
        space = Workspace(folder)
        try:
            yield space
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise UserError(
                f"Cannot go on reading, with scratch space in {folder.parent}: {gist(error)}"
            ) from None
        finally:
            space.db.close()


@contextmanager
def _scratch() -> Iterator[Path]:
    """A folder that is locked while in use, so that a later run can clear what a killed one left."""
    parent = Environment().folder("reading")
    for old in parent.iterdir():
        with suppress(OSError), (old / "lock").open() as lock:
            if time.time() - old.stat().st_mtime > 60:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(old)
    with tempfile.TemporaryDirectory(dir=parent) as name, Path(name, "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(name)


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def exact_path(path: Path) -> str:
    """A path as SQL, with nothing in it that DuckDB would take for a pattern."""
    return literal("".join(f"[{letter}]" if letter in "*?[" else letter for letter in str(path)))


def gist(error: Exception) -> str:
    return str(error).partition("\n")[0]
