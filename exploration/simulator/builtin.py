"""Generates the market table of a built-in market. It is the same for every seed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exploration.config.markets import MARKETS
from exploration.config.traffic import TrafficSettings
from exploration.errors import UserError
from exploration.simulator.market import TABLE

MAX_ROWS = 50_000_000

_MEDIAN_CTR = 0.016
_CTR_SPREAD = {"advertiser": 0.45, "ad": 0.57, "query": 0.35, "pair": 0.25}  # of logarithms; 0.85 in all
_MEDIAN_BID = 0.8
_BID_SPREAD = {"advertiser": 0.4, "ad": 0.3, "query": 0.4}
_ADS_PER_ADVERTISER = 12
_ADS_PER_QUERY = 4
_SPORADIC_SHARE = 0.3
_MEAN_MATCH_RATE = 0.68


def builtin_table(traffic: TrafficSettings, days: int) -> pa.Table:
    """More days only add rows at the end."""
    world = _World(traffic)
    start = 1 - traffic.warmup_days
    arrivals = traffic.ads / world.shape.lifetime
    if (rows := (traffic.ads + arrivals * (days - start)) * world.queries_per_ad) > MAX_ROWS:
        raise UserError(
            f"{traffic.ads:,} ads over {days} days would make {rows:,.0f} query-ad pairs, and the limit is "
            f"{MAX_ROWS:,}. Lower traffic.ads or days."
        )
    parts = [world.queries(), world.ads(start, traffic.ads, quality=1)]
    parts += [world.ads(day, round(arrivals), world.shape.newcomers) for day in range(start + 1, days + 1)]
    return pa.concat_tables(parts, promote_options="default").select(TABLE.names).cast(TABLE)


class _World:
    def __init__(self, traffic: TrafficSettings) -> None:
        self.shape = MARKETS[traffic.source]
        self._issued = 0
        rng = np.random.default_rng(0)
        queries = round(traffic.ads / _ADS_PER_QUERY * max(1, 30 / self.shape.depth) ** 0.5)
        advertisers = traffic.ads // _ADS_PER_ADVERTISER

        # Zipf's law, by share of rank so that the shape is the same at any size.
        rank = (np.arange(queries) + 0.5) / queries + 0.002
        self._weight = 1 / rank / np.sum(1 / rank)
        appeal = rank**-0.4 * rng.lognormal(0, 0.7, queries) * (rng.random(queries) > 0.1)
        self._appeal = appeal / appeal.sum()
        depth_of_one = traffic.ads * _MEAN_MATCH_RATE * np.sum(self._weight * self._appeal)
        self.queries_per_ad = max(1, self.shape.depth / depth_of_one)
        size = rng.lognormal(0, 1.2, advertisers)
        self._size = size / size.sum()

        self._query_ctr, self._query_bid = (
            rng.lognormal(0, s["query"], queries) for s in (_CTR_SPREAD, _BID_SPREAD)
        )
        self._advertiser_ctr, self._advertiser_bid = (
            rng.lognormal(0, s["advertiser"], advertisers) for s in (_CTR_SPREAD, _BID_SPREAD)
        )
        # About half of what an advertiser of that size and quality spends when nothing holds it back.
        strength = self._size * (self._advertiser_ctr * self._advertiser_bid) ** 2
        budget = (
            0.05 * traffic.searches_per_day * strength / strength.sum() * rng.lognormal(0, 0.5, advertisers)
        )
        self._budget = np.where(
            rng.random(advertisers) < self.shape.capped, np.maximum(budget.round(2), 1), np.nan
        )

    def queries(self) -> pa.Table:
        return pa.table(
            {"query": _named("query-", np.arange(len(self._weight))), "query_weight": self._weight}
        )

    def ads(self, day: int, count: int, quality: float) -> pa.Table:
        rng = np.random.default_rng([1, day + 1000])
        advertiser = rng.choice(len(self._size), count, p=self._size)
        ctr = (
            quality
            * _MEDIAN_CTR
            * self._advertiser_ctr[advertiser]
            * rng.lognormal(0, _CTR_SPREAD["ad"], count)
        )
        bid = _MEDIAN_BID * self._advertiser_bid[advertiser] * rng.lognormal(0, _BID_SPREAD["ad"], count)
        sporadic = rng.random(count) < _SPORADIC_SHARE
        match_rate = np.where(sporadic, 10 ** rng.uniform(-3, -0.5, count), rng.uniform(0.9, 1, count))
        last_day = day + rng.geometric(1 / self.shape.lifetime, count) - 1

        ad = np.repeat(np.arange(count), rng.geometric(1 / self.queries_per_ad, count))
        query = rng.choice(len(self._weight), len(ad), p=self._appeal)
        ad, query = np.divmod(np.unique(ad * len(self._weight) + query), len(self._weight))
        pair_ctr = ctr[ad] * self._query_ctr[query] * rng.lognormal(0, _CTR_SPREAD["pair"], len(ad))
        self._issued += count
        return pa.table(
            {
                "query": _named("query-", query),
                "query_weight": self._weight[query],
                "ad_id": _named("ad-", self._issued - count + ad),
                "advertiser_id": _named("advertiser-", advertiser[ad]),
                "bid": np.maximum((bid[ad] * self._query_bid[query]).round(2), 0.05),
                "true_ctr": np.minimum(pair_ctr, 0.35),
                "match_rate": match_rate[ad],
                "first_day": np.full(len(ad), day),
                "last_day": last_day[ad],
                "daily_budget": pa.array(self._budget[advertiser[ad]], from_pandas=True),
            }
        )


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers + 1).cast(pa.string()), "")
