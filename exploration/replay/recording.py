"""The searches of a log, to be served again."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from exploration.records import Catalog, Matches, Searches, Totals


class Auctions(NamedTuple):
    """A day's searches, numbered from 0, and the ads that matched them."""

    searches: Searches
    matches: Matches

    @classmethod
    def of(cls, batches: Iterable[tuple[Searches, Matches]] = ()) -> Self:
        """An ad whose bid was not logged bids 0."""
        searches, matches = zip(_NONE, *batches, strict=True)
        joined = Searches(*map(np.concatenate, zip(*searches, strict=True)))
        depths = np.concatenate([np.diff(each.offsets) for each in matches])
        pair, ad, bid = map(np.concatenate, zip(*(each[1:] for each in matches), strict=True))
        return cls(
            joined._replace(search=np.arange(len(depths))),
            Matches(np.append(0, depths.cumsum()), pair, ad, np.nan_to_num(bid, copy=False)),
        )

    def matched(self, searches: np.ndarray) -> Matches:
        starts, stops = self.matches.offsets[searches], self.matches.offsets[searches + 1]
        offsets = np.append(0, np.cumsum(stops - starts))
        rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)
        return Matches(offsets, *(column.take(rows) for column in self.matches[1:]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.searches._asdict() | self.matches._asdict()

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(
            Searches(*(arrays[name] for name in Searches._fields)),
            Matches(*(arrays[name] for name in Matches._fields)),
        )


_NONE = (
    Searches(*(np.zeros(0, kind) for kind in (np.int64, np.int32, np.int64, np.int32, np.int16))),
    Matches(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0)),
)


class Recording:
    """Traffic that can be planned for, with no clicks beyond its history. `simulator.recorded` adds them."""

    def __init__(
        self,
        catalog: Catalog,
        read: Callable[[int], Auctions | None],
        history: Callable[[int], Totals | None] = lambda _: None,
    ) -> None:
        self.catalog, self._history = catalog, history
        self.budgets = np.full(len(catalog.advertisers), np.inf)
        self.auctions = lru_cache(2)(lambda day: read(day) or Auctions.of())

    def history(self, day: int) -> Totals | None:
        return self._history(day)

    def count(self, day: int) -> int:
        return len(self.auctions(day).searches.search)

    def pairs(self, day: int) -> np.ndarray:
        matched = np.zeros(len(self.catalog.pair_ad), bool)
        for each in (day - 1, day):
            matched[self.auctions(each).matches.pair] = True
        return np.flatnonzero(matched)

    def searches(self, day: int, start: int, stop: int) -> Searches:
        return self.auctions(day).searches.take(np.arange(start, stop))

    def depths(self, day: int, searches: Searches) -> np.ndarray:
        offsets = self.auctions(day).matches.offsets
        return offsets[searches.search + 1] - offsets[searches.search]

    def match(self, day: int, searches: Searches) -> Matches:
        return self.auctions(day).matched(searches.search)

    def rehearsal(self, day: int, size: int) -> tuple[Searches, Matches]:
        """Taken evenly from the day before."""
        before, count = self.auctions(day - 1), self.count(day - 1)
        rows = np.arange(min(size, count)) * count // max(min(size, count), 1)
        return before.searches.take(rows)._replace(search=rows + self.count(day)), before.matched(rows)

    def clicks(self, day: int, searches: Searches, matches: Matches, positions: np.ndarray) -> np.ndarray:
        raise NotImplementedError("A log does not say what would have been clicked on another page.")
