"""Running totals for each user or each query."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from exploration.analysis.metrics import COLUMNS


class Ledger(NamedTuple):
    keys: np.ndarray  # int64, ascending, each once
    sums: np.ndarray  # float64, a row for each key and a column for each of COLUMNS

    @classmethod
    def empty(cls) -> "Ledger":
        return cls(np.empty(0, np.int64), np.empty((0, len(COLUMNS))))

    def at(self, keys: np.ndarray) -> np.ndarray:
        """The sums of these keys, with zeros for those that are not here."""
        if not len(self.keys):
            return np.zeros((len(keys), len(COLUMNS)))
        rows = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        sums = self.sums.take(rows, axis=0)
        sums[self.keys[rows] != keys] = 0
        return sums

    def table(self) -> pa.Table:
        return pa.table([self.keys, *(column.astype(np.int64) for column in self.sums.T)], ["key", *COLUMNS])

    @classmethod
    def restore(cls, table: pa.Table) -> "Ledger":
        sums = np.stack([table[name].to_numpy() for name in COLUMNS], axis=1, dtype=float)
        return cls(table["key"].to_numpy(), sums)


Ledgers = dict[tuple[int, ...], Ledger]
"""By arm, or by arm and device."""


def ledgers(table: pa.Table, key: str, by: Sequence[str]) -> Ledgers:
    """A table of totals, with one row a key and group, as a ledger for each group of the `by` columns."""
    keys, groups = table[key].to_numpy().astype(np.int64), np.zeros(len(table), np.int64)
    for name in by:
        groups = groups << 16 | table[name].to_numpy()
    order = np.argsort(keys)
    order = order[np.argsort(groups[order], kind="stable")]
    keys, sums = keys[order], np.empty((len(keys), len(COLUMNS)))
    for column, name in enumerate(COLUMNS):
        sums[:, column] = table[name].to_numpy()[order]
    return {
        tuple(table[name][order[start]].as_py() for name in by): Ledger(keys[start:end], sums[start:end])
        for start, end in pairwise([*_starts(groups[order]), len(keys)])
    }


def merged(parts: Iterable[Ledger]) -> Ledger:
    parts = [part for part in parts if len(part.keys)]
    if len(parts) < 2:
        return parts[0] if parts else Ledger.empty()
    keys = union(part.keys for part in parts)
    sums = parts[0].at(keys)
    for part in parts[1:]:
        sums[np.searchsorted(keys, part.keys)] += part.sums
    return Ledger(keys, sums)


def union(sorted_keys: Iterable[np.ndarray]) -> np.ndarray:
    # A stable sort merges sorted runs in linear time, which np.unique does not.
    keys = np.sort(np.concatenate(list(sorted_keys)), kind="stable")
    return keys[_starts(keys)]


def _starts(keys: np.ndarray) -> np.ndarray:
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(first)
