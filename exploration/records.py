"""The shapes of the data that steps hand to one another.

Queries, ads, advertisers, query-ad pairs, devices and arms travel as small numbers; `Catalog` holds
their names. Totals are whole numbers (money and position-weighted counts in millionths), so that sums
are exact and do not depend on how a day was split over threads and shards.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

MICROS = 1_000_000

Evidence = Literal["simulated", "fitted", "observed"]


class Fate(IntEnum):
    SHOWN = 0
    FILTERED = 1
    UNDER_RESERVE = 2
    OUTRANKED = 3
    OUT_OF_BUDGET = 4


@dataclass(frozen=True, eq=False)
class Catalog:
    """What an ad server knows of its inventory. It only ever grows, so numbers keep their meaning."""

    queries: pa.Array
    ads: pa.Array
    advertisers: pa.Array
    devices: pa.Array
    ad_advertiser: np.ndarray
    pair_query: np.ndarray
    pair_ad: np.ndarray


class Searches(NamedTuple):
    """A batch of one day's searches."""

    search: np.ndarray  # int64, unique within the day
    second: np.ndarray  # int32, of the day
    user: np.ndarray  # int64
    query: np.ndarray  # int32
    device: np.ndarray  # int16

    def take(self, rows: np.ndarray) -> "Searches":
        return Searches(*(column[rows] for column in self))


class Matches(NamedTuple):
    """The candidates of a batch of searches. Search i has rows offsets[i]:offsets[i + 1]."""

    offsets: np.ndarray  # int64
    pair: np.ndarray  # int32
    ad: np.ndarray  # int32
    bid: np.ndarray  # float64


class Served(NamedTuple):
    """What happened to a batch of one arm's searches, whether replayed or observed."""

    arm: int
    searches: Searches
    coin: np.ndarray  # bool, for each search; the rest are for each candidate
    matches: Matches
    n: np.ndarray  # float64
    pctr: np.ndarray  # float64, before boosting
    boosted_pctr: np.ndarray  # float64, equal to pctr unless boosted
    boost_probability: np.ndarray  # float32, before the coin; may be left 0 outside the special log
    fate: np.ndarray  # int8
    position: np.ndarray  # int8, 0 if not shown
    price: np.ndarray  # float64, paid if clicked
    click: np.ndarray  # bool


_CONTEXT = {"query": pa.int32(), "device": pa.int16(), "arm": pa.int16()}
ROWS = {
    "searches": pa.schema(
        {
            "search": pa.int64(),
            "user_key": pa.int64(),
            "second": pa.int32(),
            **_CONTEXT,
            "coin": pa.bool_(),
        }
    ),
    "impressions": pa.schema(
        {
            "search": pa.int64(),
            "bid": pa.float64(),
            "pctr": pa.float64(),
            "boosted_pctr": pa.float64(),
            "price": pa.float64(),
            "ad": pa.int32(),
            **_CONTEXT,
            "position": pa.int16(),
            "click": pa.bool_(),
        }
    ),
    # One row a search: arrays take a third of the space of one row a candidate.
    "candidates": pa.schema(
        {
            "search": pa.int64(),
            **_CONTEXT,
            "coin": pa.bool_(),
            "ad": pa.list_(pa.int32()),
            "bid": pa.list_(pa.float64()),
            "pctr": pa.list_(pa.float64()),
            "boosted_pctr": pa.list_(pa.float64()),
            "boost_probability": pa.list_(pa.float32()),
            "n": pa.list_(pa.float32()),
            "fate": pa.list_(pa.int16()),
        }
    ),
}

# Every metric is a ratio of two of these, or of one of these and `searches`.
MEASURES = (
    "impressions",
    "north",  # impressions in the north
    "north_ec",  # their position weights, in millionths
    "north_clicks",
    "clicks",
    "revenue",  # in millionths
    "value",  # the bids of clicked ads, in millionths
    "boosted",  # impressions of boosted ads
)
AD_MEASURES = (
    "matches",
    "matched_pctr",  # raw pCTR summed over matches, in millionths
    "filtered",
    "under_reserve",
    "outranked",
    "out_of_budget",
    "eligible",  # the coin came up and the policy could have boosted the ad
    "boosts",
    "cleared",  # boosts that passed the filter and the reserve
    "boosted_clicks",
    "ec",  # position weights of impressions, in millionths: what the day adds to n
    "predicted",  # clicks expected from raw pCTR and position, in millionths
    *MEASURES,
)

KEYS = {
    "user_totals": {"arm": pa.int16(), "user_key": pa.int64(), "device": pa.int16()},
    "query_totals": {"arm": pa.int16(), "query": pa.int32()},
    "ad_totals": {"arm": pa.int16(), "ad": pa.int32()},
    "outcomes": {"arm": pa.int16(), "pair": pa.int32(), "device": pa.int16(), "position": pa.int16()},
}
SUMS = {
    "user_totals": ("searches", *MEASURES),
    "query_totals": ("searches", *MEASURES),
    "ad_totals": AD_MEASURES,
    "outcomes": ("impressions", "clicks"),
}
TOTALS = {name: pa.schema(KEYS[name] | dict.fromkeys(SUMS[name], pa.int64())) for name in KEYS}
SCHEMAS = ROWS | TOTALS

Totals = dict[str, pa.Table]
"""One day's tables, named as in TOTALS."""


def summed(name: str, parts: Iterable[pa.Table]) -> pa.Table:
    """Parts of one table of totals, added up to one row a key."""
    whole, keys = pa.concat_tables(parts), list(KEYS[name])
    sums = [(column, "sum") for column in whole.column_names[len(keys) :]]
    return whole.group_by(keys, use_threads=False).aggregate(sums).rename_columns(whole.column_names)
