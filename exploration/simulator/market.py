"""Traffic drawn from a market table."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exploration.config.spec import Spec
from exploration.records import Catalog, Matches, Searches
from exploration.serving.compiled import compiled
from exploration.serving.draws import Purpose, boundaries, branch, pick, stream, uniform
from exploration.simulator import people

FOREVER = 2**30
TABLE = pa.schema(
    {
        "query": pa.string(),
        "query_weight": pa.float64(),
        "ad_id": pa.string(),
        "advertiser_id": pa.string(),
        "bid": pa.float64(),
        "true_ctr": pa.float64(),
        "match_rate": pa.float64(),
        "first_day": pa.int32(),
        "last_day": pa.int32(),
        "daily_budget": pa.float64(),
    }
)


class _Inventory(NamedTuple):
    """A day's pairs, grouped by query."""

    offsets: np.ndarray
    pair: np.ndarray
    ad: np.ndarray
    bid: np.ndarray
    match_rate: np.ndarray


class Market:
    """Things are numbered in the table's order, so adding rows at its end changes no number."""

    def __init__(self, table: pa.Table, spec: Spec) -> None:
        self._seed, self._traffic = spec.seed, spec.traffic
        self._weights = np.array(spec.auction.position_weights)
        queries, query = _numbered(table["query"])
        weights = _by(query, len(queries), table["query_weight"].to_numpy())
        self._query_bounds = boundaries(weights)

        has_ad = table["ad_id"].is_valid()
        table = table.filter(has_ad)
        (ads, ad), (advertisers, advertiser) = _numbered(table["ad_id"]), _numbered(table["advertiser_id"])
        self.catalog = Catalog(
            queries,
            ads,
            advertisers,
            pa.array(people.DEVICES),
            _by(ad, len(ads), advertiser),
            query[has_ad.to_numpy()],
            ad,
        )
        self.budgets = _by(advertiser, len(advertisers), table["daily_budget"].fill_null(np.inf).to_numpy())
        self.true_ctr, self.device_factors = table["true_ctr"].to_numpy(), people.DEVICE_FACTORS
        self._bid, self._match_rate = table["bid"].to_numpy(), table["match_rate"].to_numpy()
        self._first_day, self._last_day = (
            table["first_day"].to_numpy(),
            table["last_day"].fill_null(FOREVER).to_numpy(),
        )
        self._by_query = np.argsort(self.catalog.pair_query, kind="stable").astype(np.int32)
        self._inventory = lru_cache(1)(self._stock)

    def history(self, day: int) -> None:
        return None

    def count(self, day: int) -> int:
        return self._traffic.searches_per_day

    def pairs(self, day: int) -> np.ndarray:
        return self._inventory(day).pair

    def searches(self, day: int, start: int, stop: int) -> Searches:
        search = np.arange(start, stop)
        user = people.draw_users(stream(self._seed, day, Purpose.USER), search, self._traffic.users)
        query = pick(self._query_bounds, stream(self._seed, day, Purpose.QUERY), search)
        # A user keeps to one device.
        device = pick(boundaries(people.DEVICE_SHARES), stream(self._seed, 0, Purpose.DEVICE), user)
        second = search * 86_400 // self.count(day) % 86_400
        return Searches(
            search, second.astype(np.int32), user, query.astype(np.int32), device.astype(np.int16)
        )

    def depths(self, day: int, searches: Searches) -> np.ndarray:
        return np.diff(self._inventory(day).offsets)[searches.query]

    def match(self, day: int, searches: Searches) -> Matches:
        key = stream(self._seed, day, Purpose.MATCH)
        return Matches(*_match(key, searches.search, searches.query, *self._inventory(day)))

    def rehearsal(self, day: int, size: int) -> tuple[Searches, Matches]:
        searches = self.searches(day, self.count(day), self.count(day) + size)
        return searches, self.match(day, searches)

    def clicks(self, day: int, searches: Searches, matches: Matches, positions: np.ndarray) -> np.ndarray:
        keys = stream(self._seed, day, Purpose.CLICK), stream(self._seed, 0, Purpose.HABIT)
        return people.draw_clicks(
            *keys, searches, matches, positions, self.true_ctr, self._weights, self.device_factors
        )

    def _stock(self, day: int) -> _Inventory:
        live = (self._first_day <= day) & (day <= self._last_day)
        pair = self._by_query[live[self._by_query]]
        depths = np.bincount(self.catalog.pair_query[pair], minlength=len(self.catalog.queries))
        offsets = np.r_[0, np.cumsum(depths)]
        return _Inventory(offsets, pair, self.catalog.pair_ad[pair], self._bid[pair], self._match_rate[pair])


def _numbered(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    encoded = pc.dictionary_encode(column.combine_chunks())
    return encoded.dictionary, encoded.indices.to_numpy().copy()


def _by(owners: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """Each owner's value, from rows that repeat it."""
    result = np.zeros(count, values.dtype)
    result[owners] = values
    return result


@compiled
def _match(
    key: int,
    searches: np.ndarray,
    queries: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    ads: np.ndarray,
    bids: np.ndarray,
    match_rates: np.ndarray,
) -> tuple[np.ndarray, ...]:
    most = 1 + np.sum(starts[queries + 1] - starts[queries])
    offsets = np.zeros(len(searches) + 1, np.int64)
    pair, ad, bid = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most)
    count = np.uint64(0)
    for i in range(len(searches)):
        search_key = branch(key, searches[i])
        for row in range(np.uint64(starts[queries[i]]), np.uint64(starts[queries[i] + 1])):
            pair[count], ad[count], bid[count] = pairs[row], ads[row], bids[row]
            count += np.uint64(uniform(search_key, ads[row]) < match_rates[row])
        offsets[i + 1] = count
    return offsets, pair[:count], ad[:count], bid[:count]
