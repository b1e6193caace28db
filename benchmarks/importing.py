"""`exploration import` beside Postgres's own COPY of the same rows: python -m benchmarks.importing [ROWS]."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import EXPLORATION
from exploration.importers.workspace import literal, workspace
from exploration.pipeline import logs
from exploration.pipeline.connection import connect

NAME = "benchmark-importing"
# Eight candidates a search, three of them shown, over 14 days.
ROWS = """
    SELECT 's' || search AS search_id,
        TIMESTAMPTZ '2026-03-01' + to_seconds(search * 8 * 14 * 86400 // {rows}) AS time,
        'u' || person AS user_id, 'query ' || words AS query, if(person % 2, 'explore', 'control') AS arm,
        if(person % 3, 'mobile', 'desktop') AS device, 'a' || ad AS ad_id, 'v' || ad // 10 AS advertiser_id,
        (10 + hash(ad) % 300) / 100 AS bid, hash(ad, words) % 1000 / 10000 AS pctr, pctr AS boosted_pctr,
        if(i % 8 < 3, i % 8 + 1, NULL) AS position, if(i % 8 < 3, (hash(i) % 20 = 0)::INTEGER, NULL) AS click,
        if(i % 8 < 3, round(bid * 0.7, 2), NULL) AS price
    FROM (
        SELECT i, i // 8 AS search, hash(search) % ({rows} // 32) AS person, hash(search, 1) % 50000 AS words,
            words * 3 + i % 8 AS ad
        FROM range({rows}) AS numbers(i))"""
COLUMNS = """
    search_id text, time timestamptz, user_id text, query text, arm text, device text, ad_id text,
    advertiser_id text, bid float8, pctr float8, boosted_pctr float8, position int, click int, price float8"""


def copy_seconds(csv: Path) -> dict[str, float]:
    """Into a table with no index: the CSV file itself, and its rows already in Postgres's binary form."""
    binary, seconds = csv.with_suffix(".bin"), {}
    for form, path in {"csv, HEADER": csv, "binary": binary}.items():
        with connect().transaction() as connection, connection.connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE raw_copy ({COLUMNS})")
            start = time.perf_counter()
            with path.open("rb") as file:
                cursor.copy_expert(f"COPY raw_copy FROM STDIN (FORMAT {form})", file, 2**20)
            seconds[form.partition(",")[0]] = time.perf_counter() - start
            if path == csv:
                with binary.open("wb") as file:
                    cursor.copy_expert("COPY raw_copy TO STDOUT (FORMAT binary)", file)
            cursor.execute("DROP TABLE raw_copy")
    return seconds


def import_seconds_and_megabytes(csv: Path) -> tuple[float, float]:
    command = [EXPLORATION, "import", csv, "--name", NAME, "--replace"]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("The import failed.")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000_000
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder, "log.csv")
        with workspace() as space:
            space.run(f"COPY ({ROWS.format(rows=rows)}) TO {literal(csv)}")
        raw = copy_seconds(csv)
        seconds, megabytes = import_seconds_and_megabytes(csv)
    stored = logs.get(NAME).rows
    logs.delete(NAME)
    print(f"import: {stored:,} of {rows:,} rows, {rows / seconds:,.0f} a second, at most {megabytes:,.0f} MB")
    for form, raw_seconds in raw.items():
        print(
            f"raw {form} COPY: {rows / raw_seconds:,.0f} a second; import / raw = {raw_seconds / seconds:.2f}"
        )


if __name__ == "__main__":
    main()
