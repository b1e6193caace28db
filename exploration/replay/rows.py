"""Served searches as the rows that are logged."""

import numpy as np
import pyarrow as pa

from exploration.records import ROWS, Served
from exploration.serving.auction import shown_rows
from exploration.serving.compiled import compiled


def rows(served: Served, *, log_all: bool) -> dict[str, pa.Table]:
    """With `log_all`, the special log covers every search, not only those whose coin came up."""
    searches, matches = served.searches, served.matches
    arm = np.full(len(served.coin), served.arm, np.int16)
    of_search = searches._asdict() | {"user_key": searches.user, "arm": arm, "coin": served.coin}
    of_candidate = served._asdict() | matches._asdict()
    shown, everyone = shown_rows(served.position), np.arange(len(arm))
    logged = everyone if log_all else np.flatnonzero(served.coin)
    offsets, entries = _entries(matches.offsets, logged)

    def table(name: str, search_rows: np.ndarray, candidate_rows: np.ndarray) -> pa.Table:
        def column(field: pa.Field) -> np.ndarray | pa.Array:
            if field.name in of_search:
                return of_search[field.name].take(search_rows)
            values = of_candidate[field.name].take(candidate_rows)
            if not pa.types.is_list(field.type):
                return values
            return pa.ListArray.from_arrays(offsets, pa.array(values).cast(field.type.value_type, safe=False))

        return pa.table([column(field) for field in ROWS[name]], schema=ROWS[name])

    return {
        "searches": table("searches", everyone, shown),
        "impressions": table("impressions", _owners(matches.offsets, shown), shown),
        "candidates": table("candidates", logged, entries),
    }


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
def _owners(offsets: np.ndarray, entries: np.ndarray) -> np.ndarray:
    owners, search = np.empty(len(entries), np.int64), 0
    for i, entry in enumerate(entries):
        while offsets[search + 1] <= entry:
            search += 1
        owners[i] = search
    return owners
