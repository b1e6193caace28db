"""The Parquet files that replay hands to the log step, at any location that fsspec can reach."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from exploration.config.environment import Environment
from exploration.errors import UserError
from exploration.records import ROWS, SCHEMAS, Totals

_OPTIONS = {
    "compression": "lz4",
    "use_dictionary": False,
    "write_statistics": False,
    "write_page_checksum": True,
}
_MANIFEST = "manifest.json"


class Damaged(UserError):
    """A file is missing, cut short or altered."""


class Handoff:
    def __init__(self, *folders: str) -> None:
        environment = Environment()
        try:
            self._files, root = fsspec.url_to_fs(
                environment.handoff_url or str(environment.folder("handoff"))
            )
        except (ImportError, ValueError) as error:
            raise UserError(f"Cannot use EXPLORATION_HANDOFF_URL: {error}") from None
        self._folder = "/".join([root.rstrip("/"), *folders])

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.clear()
        try:
            self._files.makedirs(self._folder, exist_ok=True)
            yield
        except OSError as error:
            self.clear()
            raise UserError(f"Cannot write the hand-off files in {self._folder}: {error}") from None

    @contextmanager
    def part(self, number: int) -> Iterator[Callable[[dict[str, pa.Table]], None]]:
        """One thread's files of rows."""
        with ExitStack() as stack:
            writers = {name: stack.enter_context(self._writer(name, number)) for name in ROWS}

            def write(tables: dict[str, pa.Table]) -> None:
                for name, table in tables.items():
                    writers[name].write_table(table)

            yield write

    def finish(self, totals: Totals, parts: int) -> None:
        """Writes the totals, in as many parts as the rows, and then the manifest."""

        def write(number: int) -> None:
            for name, table in totals.items():
                size = len(table) // parts + 1
                with self._writer(name, number) as writer:
                    writer.write_table(table[number * size : (number + 1) * size])

        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(write, range(parts)))
        self._files.pipe_file(f"{self._folder}/{_MANIFEST}", json.dumps({"parts": parts}).encode())

    def batches(self, name: str) -> Iterator[pa.RecordBatch]:
        try:
            for number in range(json.loads(self._files.cat_file(f"{self._folder}/{_MANIFEST}"))["parts"]):
                with self._files.open(self._path(name, number)) as file:
                    parquet = pq.ParquetFile(file, page_checksum_verification=True)
                    for group in range(parquet.num_row_groups):
                        yield from parquet.read_row_group(group, use_threads=False).to_batches()
        except (OSError, ValueError) as error:
            raise Damaged(f"The hand-off files in {self._folder} cannot be read: {error}") from None

    def clear(self) -> None:
        self._files.invalidate_cache()
        with suppress(FileNotFoundError, NotADirectoryError):
            self._files.rm(self._folder, recursive=True)

    @contextmanager
    def _writer(self, name: str, number: int) -> Iterator[pq.ParquetWriter]:
        with (
            self._files.open(self._path(name, number), "wb") as file,
            pq.ParquetWriter(file, SCHEMAS[name], **_OPTIONS) as writer,
        ):
            yield writer

    def _path(self, name: str, number: int) -> str:
        return f"{self._folder}/{name}-{number}.parquet"
