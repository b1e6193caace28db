"""What an arm has seen so far. A day is served with the counters of the days before it."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from exploration.click_model import hierarchy
from exploration.click_model.hierarchy import ADVERTISER, CREATIVE, PAIR, VINTAGE, Hierarchy, Ids
from exploration.click_model.model import Columns
from exploration.config.models import ModelSpec
from exploration.records import MICROS, Catalog, Totals

ID_LEVELS = ("query", ADVERTISER, CREATIVE, PAIR)
LEVELS = ("query", ADVERTISER, VINTAGE, CREATIVE, PAIR)
NEWCOMER = 0

_TRAFFIC_MEMORY = 0.75
DEVICE_PRIOR_CLICKS = 50


class Shown(NamedTuple):
    """A day's impressions, one row for each pair, device and position, in a fixed order."""

    pairs: np.ndarray
    """The distinct pairs; `pair` indexes these."""
    pair: np.ndarray
    device: np.ndarray
    weight: np.ndarray
    impressions: np.ndarray
    clicks: np.ndarray

    @classmethod
    def of(cls, totals: Totals, arms: tuple[int, ...], weights: tuple[float, ...]) -> Self:
        rows = _of_arms(totals["outcomes"], arms)
        key = ((rows["pair"].astype(np.int64) << 16 | rows["device"]) << 8) | rows["position"]
        keys, row = np.unique(key, return_inverse=True)
        pairs, pair = np.unique(keys >> 24, return_inverse=True)
        sums = (np.bincount(row, rows[name]) for name in ("impressions", "clicks"))
        return cls(pairs, pair, keys >> 8 & 0xFFFF, np.array(weights)[(keys & 0xFF) - 1], *sums)


@dataclass(frozen=True)
class Counters:
    hierarchy: Hierarchy
    pair_ec: np.ndarray
    pair_clicks: np.ndarray
    device_expected: np.ndarray
    device_clicks: np.ndarray
    ad_ec: np.ndarray
    """In millionths, and the one counter that never fades."""
    ad_age: np.ndarray
    """Days since it was first matched."""
    ad_matches: np.ndarray
    query_searches: np.ndarray

    @classmethod
    def empty(cls, spec: ModelSpec) -> Self:
        nothing = np.zeros(0)
        ids = {level: np.zeros(0, int) for level in LEVELS if level in spec.features}
        return cls(hierarchy.fit(ids, nothing, nothing), *[nothing] * (len(fields(cls)) - 1))

    def covering(self, catalog: Catalog) -> Self:
        """With room for what the catalog has gained."""
        sizes = {
            "pair": catalog.pair_ad,
            "device": catalog.devices,
            "ad": catalog.ads,
            "query": catalog.queries,
        }
        grown = {
            name: np.pad(values, (0, missing))
            for name, values in self._counts().items()
            if (missing := len(sizes[name.partition("_")[0]]) - len(values)) > 0
        }
        return replace(self, **grown)  # type: ignore[arg-type]

    @property
    def n(self) -> np.ndarray:
        return self.ad_ec / MICROS

    @property
    def vintage(self) -> np.ndarray:
        """By ad: 1 if it was there on the first day, else NEWCOMER. The two kinds need not be as good."""
        return (self.ad_age >= max(self.ad_age.max(initial=0), 1)).astype(np.intp)

    @property
    def device_factors(self) -> np.ndarray:
        """Like a position, a device scales every ad's click rate. The factors average 1."""
        level = (self.device_clicks.sum() + 1) / (self.device_expected.sum() + 1)
        return (self.device_clicks + DEVICE_PRIOR_CLICKS) / (
            self.device_expected * level + DEVICE_PRIOR_CLICKS
        )

    def features(self, catalog: Catalog, pairs: np.ndarray) -> Columns:
        return self.hierarchy.features(self._ids(catalog, pairs))

    def volume(self, catalog: Catalog, pairs: np.ndarray) -> np.ndarray:
        """By pair, the matches a day to expect: its query's traffic times its ad's recent match rate."""
        daily = self.query_searches / max(_days_weighed(self.ad_age.max(initial=0)), 1)
        ads, traffic, volume = (
            catalog.pair_ad[pairs],
            daily[catalog.pair_query[pairs]],
            np.zeros(len(catalog.pair_ad)),
        )
        chances = np.bincount(ads, traffic, len(catalog.ads)) * _days_weighed(self.ad_age)
        # An ad with no record counts as always matched: it is only looked up when it has just been.
        volume[pairs] = traffic * np.minimum((self.ad_matches + 1) / (chances + 1), 1)[ads]
        return volume

    def examples(self, catalog: Catalog, shown: Shown) -> Columns:
        """A row for each pair shown on the day that these counters served."""
        ec = shown.impressions * shown.weight * self.device_factors[shown.device]
        labels = {"ec": np.bincount(shown.pair, ec), "clicks": np.bincount(shown.pair, shown.clicks)}
        return self.features(catalog, shown.pairs) | {
            name: v.astype(np.float32) for name, v in labels.items()
        }

    def after(
        self,
        catalog: Catalog,
        spec: ModelSpec,
        shown: Shown,
        examples: Columns,
        totals: Totals,
        arms: tuple[int, ...],
    ) -> Self:
        kept = 0.5 ** (1 / spec.half_life)
        ads, queries = _of_arms(totals["ad_totals"], arms), _of_arms(totals["query_totals"], arms)
        expected = shown.impressions * shown.weight * examples["rate"][shown.pair]
        ec = _added(self.pair_ec * kept, shown.pairs, examples["ec"])
        clicks = _added(self.pair_clicks * kept, shown.pairs, examples["clicks"])
        matches = _added(self.ad_matches * _TRAFFIC_MEMORY, ads["ad"], ads["matches"])
        counted = replace(
            self,
            pair_ec=ec,
            pair_clicks=clicks,
            device_expected=_added(self.device_expected * kept, shown.device, expected),
            device_clicks=_added(self.device_clicks * kept, shown.device, shown.clicks),
            ad_ec=_added(self.ad_ec, ads["ad"], ads["ec"]),
            ad_age=self.ad_age + ((self.ad_age > 0) | (matches > 0)),
            ad_matches=matches,
            query_searches=_added(
                self.query_searches * _TRAFFIC_MEMORY, queries["query"], queries["searches"]
            ),
        )
        seen = np.flatnonzero(ec)
        return replace(counted, hierarchy=hierarchy.fit(counted._ids(catalog, seen), ec[seen], clicks[seen]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self._counts() | self.hierarchy.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(Hierarchy.from_arrays(arrays), *(arrays[field.name] for field in fields(cls)[1:]))

    def _counts(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def _ids(self, catalog: Catalog, pairs: np.ndarray) -> Ids:
        ads = catalog.pair_ad[pairs]
        columns = catalog.pair_query[pairs], catalog.ad_advertiser[ads], self.vintage[ads], ads, pairs
        ids = dict(zip(LEVELS, columns, strict=True))
        return {level: ids[level].astype(np.intp) for level in LEVELS if level in self.hierarchy.levels}


def _days_weighed(days: np.ndarray) -> np.ndarray:
    """What a count of one a day adds up to over that many days of fading."""
    return (1 - _TRAFFIC_MEMORY**days) / (1 - _TRAFFIC_MEMORY)


def _added(counts: np.ndarray, ids: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    return counts + np.bincount(ids, amounts, len(counts))


def _of_arms(table: pa.Table, arms: tuple[int, ...]) -> dict[str, np.ndarray]:
    wanted = (
        "pair",
        "device",
        "position",
        "impressions",
        "clicks",
        "ad",
        "ec",
        "matches",
        "query",
        "searches",
    )
    rows = np.isin(table["arm"].to_numpy(), arms)
    return {name: table[name].to_numpy()[rows] for name in table.column_names if name in wanted}
