"""Served searches as the rows that are logged."""

import numpy as np
import pyarrow as pa

from exploration.records import ROWS, Served
from exploration.serving.auction import shown_rows
from exploration.serving.compiled import compiled


def rows(served: Served, *, log_all: bool) -> dict[str, pa.Table]:
    searches, matches = served.searches, served.matches
    arm = np.full(len(searches.search), served.arm, np.int16)
    shown = shown_rows(served.position)
    logged = np.arange(len(arm)) if log_all else np.flatnonzero(served.coin)
    offsets, entries = _entries(matches.offsets, logged)
    lists = (
        matches.ad,
        matches.bid,
        served.pctr,
        served.boosted_pctr,
        served.boost_probability,
        served.n,
        served.fate,
    )
    of_shown = (
        matches.bid,
        served.pctr,
        served.boosted_pctr,
        served.price,
        matches.ad,
        served.position,
        served.click,
    )
    columns = {
        "searches": [
            searches.search,
            searches.user,
            searches.second,
            searches.query,
            searches.device,
            arm,
            served.coin,
        ],
        "impressions": [_owners(searches.search, matches.offsets, shown), *(c.take(shown) for c in of_shown)],
        "candidates": [
            searches.search[logged],
            *(
                pa.ListArray.from_arrays(
                    offsets, pa.array(column.take(entries)).cast(kind.value_type, safe=False)
                )
                for column, kind in zip(lists, ROWS["candidates"].types[1:], strict=True)
            ),
        ],
    }
    return {name: pa.table(columns[name], schema=schema) for name, schema in ROWS.items()}


@compiled
def _entries(offsets: np.ndarray, searches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of these searches, and the offsets among those rows."""
    kept = np.zeros(len(searches) + 1, np.int32)
    kept[1:] = np.cumsum(offsets[searches + 1] - offsets[searches])
    entries = np.empty(kept[-1], np.int64)
    for i, search in enumerate(searches):
        for j in range(kept[i + 1] - kept[i]):
            entries[kept[i] + j] = offsets[search] + j
    return kept, entries


@compiled
def _owners(searches: np.ndarray, offsets: np.ndarray, entries: np.ndarray) -> np.ndarray:
    owners, search = np.empty(len(entries), np.int64), 0
    for i, entry in enumerate(entries):
        while offsets[search + 1] <= entry:
            search += 1
        owners[i] = searches[search]
    return owners
