"""Adds served searches up into a day's totals, whether they were replayed or observed."""

from collections.abc import Callable, Iterable
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from exploration.config.auction import Auction
from exploration.records import AD_MEASURES, MEASURES, MICROS, SUMS, TOTALS, Catalog, Fate, Served, Totals
from exploration.replay.sums import SparseSums
from exploration.serving.auction import shown_rows
from exploration.serving.compiled import compiled, inlined

_MATCHES, _MATCHED_PCTR, _ELIGIBLE, _BOOSTS, _CLEARED, _BOOSTED_CLICKS, _EC, _PREDICTED, _MEASURES = map(
    AD_MEASURES.index,
    (
        "matches",
        "matched_pctr",
        "eligible",
        "boosts",
        "cleared",
        "boosted_clicks",
        "ec",
        "predicted",
        MEASURES[0],
    ),
)
_FATES = np.array([AD_MEASURES.index("impressions" if f is Fate.SHOWN else f.name.lower()) for f in Fate])
_SHOWN, _OUTRANKED = int(Fate.SHOWN), int(Fate.OUTRANKED)
_POSITIONS = 128
_PER_SEARCH = len(SUMS["user_totals"])


class Ledger:
    """Threads may share one. A bid, price or pCTR that is NaN counts as 0."""

    def __init__(self, catalog: Catalog, auction: Auction, arms: int) -> None:
        self._weights = np.array([0.0, *auction.position_weights])
        self._north_slots = auction.north_slots
        self._locks = [Lock() for _ in range(arms)]
        self._books: list[dict[str, Any]] = [
            {
                "user_totals": SparseSums(_PER_SEARCH),
                "outcomes": SparseSums(len(SUMS["outcomes"])),
                "query_totals": np.zeros((len(catalog.queries), _PER_SEARCH), np.int64),
                "ad_totals": np.zeros((len(catalog.ads), len(AD_MEASURES)), np.int64),
            }
            for _ in range(arms)
        ]

    def add(self, served: Served) -> None:
        if (last := served.position.max(initial=0)) >= len(self._weights):
            raise ValueError(f"Position {last} has no weight.")
        book = self._books[served.arm]
        ads, queries = book["ad_totals"], book["query_totals"]
        with self._locks[served.arm]:
            _add_matches(ads, served)
            _add_boosts(ads, served)
            users, outcomes = _add_impressions(ads, queries, served, self._weights, self._north_slots)
            book["user_totals"].add(users)
            book["outcomes"].add(outcomes)

    def close(self, each: Callable[..., Iterable[Totals]] = map) -> Totals:
        """The totals, with a pool's `map` to make them side by side. Each sum is let go once it is copied."""

        def of_arm(arm: int) -> Totals:
            return {name: _table(name, arm, self._books[arm].pop(name)) for name in TOTALS}

        parts = list(each(of_arm, range(len(self._books))))
        return {name: pa.concat_tables(part[name] for part in parts) for name in TOTALS}


def _table(name: str, arm: int, sums: SparseSums | np.ndarray) -> pa.Table:
    if isinstance(sums, SparseSums):
        first, second, *columns = _columns(sums.rows, np.arange(len(sums.rows)))
        keys = [first, *(np.divmod(second, _POSITIONS) if name == "outcomes" else [second])]
    else:
        keys = [np.flatnonzero(sums[:, 0])]
        columns = list(_columns(sums, keys[0]))
    return pa.table([np.full(len(keys[0]), arm, np.int16), *keys, *columns], schema=TOTALS[name])


@inlined
def _micros(amount: float) -> int:
    return int(amount * MICROS + 0.5) if amount > 0 else 0


@compiled
def _columns(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A transpose in one pass over memory, where NumPy would make one for each column."""
    columns = np.empty((rows.shape[1], len(wanted)), np.int64)
    for i, row in enumerate(wanted):
        for column in range(rows.shape[1]):
            columns[column, i] = rows[row, column]
    return columns


@compiled
def _add_matches(ads: np.ndarray, served: Served) -> None:
    matched, pctr, fate = served.matches.ad, served.pctr, served.fate
    for i in range(len(matched)):
        ad = np.uint32(matched[i])
        ads[ad, _MATCHES] += 1
        ads[ad, _MATCHED_PCTR] += _micros(pctr[i])
        ads[ad, np.uint8(_FATES[np.uint8(fate[i])])] += 1


@compiled
def _add_boosts(ads: np.ndarray, served: Served) -> None:
    offsets, matched = served.matches.offsets, served.matches.ad
    for search in np.flatnonzero(served.coin):
        for i in range(offsets[search], offsets[search + 1]):
            boosted = served.boosted_pctr[i] > served.pctr[i]
            ads[matched[i], _ELIGIBLE] += boosted or served.boost_probability[i] > 0
            ads[matched[i], _BOOSTS] += boosted
            ads[matched[i], _CLEARED] += boosted and served.fate[i] in (_SHOWN, _OUTRANKED)


@compiled
def _add_impressions(
    ads: np.ndarray,
    queries: np.ndarray,
    served: Served,
    weights: np.ndarray,
    north_slots: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Adds to the ads' and queries' sums, and returns the rows to add to the users' and the outcomes'."""
    searches, matches, shown = served.searches, served.matches, shown_rows(served.position)
    users = np.zeros((len(searches.user), 2 + _PER_SEARCH), np.int64)
    users[:, 0], users[:, 1], users[:, 2] = searches.user, searches.device, 1
    outcomes = np.empty((len(shown), 4), np.int64)
    search = 0
    for row, i in enumerate(shown):
        while matches.offsets[search + 1] <= i:
            search += 1
        ad, weight, click = matches.ad[i], weights[served.position[i]], int(served.click[i])
        ec, north = _micros(weight), int(served.position[i] <= north_slots)
        boosted = int(served.boosted_pctr[i] > served.pctr[i])
        revenue, value = click * _micros(served.price[i]), click * _micros(matches.bid[i])
        # In the order of MEASURES. An ad's impressions were counted with its fates.
        for column, amount in enumerate(
            (1, north, north * ec, north * click, click, revenue, value, boosted)
        ):
            users[search, 3 + column] += amount
            ads[ad, _MEASURES + column] += amount if column else 0
        ads[ad, _EC] += ec
        ads[ad, _PREDICTED] += _micros(served.pctr[i] * weight)
        ads[ad, _BOOSTED_CLICKS] += boosted * click
        place = np.int64(searches.device[search]) * _POSITIONS + served.position[i]
        outcomes[row, 0], outcomes[row, 1], outcomes[row, 2], outcomes[row, 3] = (
            matches.pair[i],
            place,
            1,
            click,
        )
    for search in range(len(users)):
        for column in range(_PER_SEARCH):
            queries[searches.query[search], column] += users[search, 2 + column]
    return users, outcomes
