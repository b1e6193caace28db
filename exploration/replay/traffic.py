"""What replay needs of a source of searches."""

from typing import Protocol

import numpy as np

from exploration.records import Catalog, Matches, Searches, Totals


class Traffic(Protocol):
    """Days up to 0 are the warm-up."""

    catalog: Catalog
    budgets: np.ndarray
    """Each advertiser's daily budget; infinite if it has none."""

    def history(self, day: int) -> Totals | None:
        """What really happened on a day of the warm-up. None if it is to be simulated."""

    def count(self, day: int) -> int: ...

    def pairs(self, day: int) -> np.ndarray:
        """The query-ad pairs that can be matched on that day, or in its rehearsal."""

    def searches(self, day: int, start: int, stop: int) -> Searches: ...

    def depths(self, day: int, searches: Searches) -> np.ndarray:
        """The most ads that each search can match."""

    def match(self, day: int, searches: Searches) -> Matches: ...

    def rehearsal(self, day: int, size: int) -> tuple[Searches, Matches]:
        """Up to `size` searches like the day's but not among them, such as a server could forecast with."""

    def clicks(self, day: int, searches: Searches, matches: Matches, positions: np.ndarray) -> np.ndarray: ...
