"""Running sums by a two-part key, for keys too many to lay out in full."""

import numpy as np

from exploration.serving.compiled import compiled, inlined
from exploration.serving.draws import branch


class SparseSums:
    def __init__(self, width: int) -> None:
        self._rows = np.zeros((0, 2 + width), np.int64)
        self._slots = np.zeros(0, np.uint32)
        self._count = 0

    @property
    def rows(self) -> np.ndarray:
        """The key's two parts, then the sums."""
        return self._rows[: self._count]

    def add(self, rows: np.ndarray) -> None:
        if self._count + len(rows) > len(self._rows):
            held, size = self.rows, 1 << (self._count + len(rows)).bit_length()
            self._rows = np.zeros((size, self._rows.shape[1]), np.int64)
            self._slots = np.zeros(2 * size, np.uint32)
            _add(self._rows, self._slots, 0, held)
        self._count = _add(self._rows, self._slots, self._count, rows)


@compiled
def _add(rows: np.ndarray, slots: np.ndarray, count: int, added: np.ndarray) -> int:
    """`slots` is an open-addressed index of row numbers from 1, never more than half full."""
    for new in range(len(added)):
        first, second = added[new, 0], added[new, 1]
        slot = _slot(rows, slots, first, second)
        if not slots[slot]:
            rows[count, 0], rows[count, 1] = first, second
            count += 1
            slots[slot] = count
        for column in range(2, rows.shape[1]):
            rows[slots[slot] - 1, column] += added[new, column]
    return count


@inlined
def _slot(rows: np.ndarray, slots: np.ndarray, first: int, second: int) -> int:
    mask = len(slots) - 1
    slot = branch(first, second) & mask
    while slots[slot] and (rows[slots[slot] - 1, 0] != first or rows[slots[slot] - 1, 1] != second):
        slot = (slot + 1) & mask
    return slot
