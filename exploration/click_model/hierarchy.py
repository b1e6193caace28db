"""EC and COEC at every level, each shrunk toward its parent: the features of training and serving alike.

A click rate is the overall rate times one factor a level. Clicks are Poisson and each level's factors are
Gamma around 1, with a variance estimated from the data. Creatives nest in advertisers and query-ad pairs
in creatives; every other level is crossed with them. What one much-shown ad says of its advertiser or
query is discounted, since most of it may be that ad's own doing.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

CREATIVE, PAIR, ADVERTISER, VINTAGE = "creative", "query_ad", "advertiser", "vintage"

Ids = dict[str, np.ndarray]
"""For each level, each row's id as a number from 0. An id never seen may be any number beyond, or -1."""

_FIRST_RATE = 0.03
_FIRST_VARIANCE = 0.15
_SWEEPS = 3
_MOST_GROUPS = 30_000


class Level(NamedTuple):
    """Evidence by id. The last entry is for ids never seen."""

    ec: np.ndarray
    clicks: np.ndarray  # discounted, as is expected
    expected: np.ndarray
    variance: float

    def coec(self, ids: np.ndarray) -> np.ndarray:
        rows = self.rows(ids)
        return (1 + self.variance * self.clicks[rows]) / (1 + self.variance * self.expected[rows])

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return np.minimum(ids, len(self.ec) - 1)


class Hierarchy(NamedTuple):
    rate: float
    levels: dict[str, Level]

    def features(self, ids: Ids) -> dict[str, np.ndarray]:
        """`rate` is the shrunk click rate at the top position, and `uncertainty` its relative deviation."""
        count = len(next(iter(ids.values())))
        rate, variance = np.full(count, self.rate), np.zeros(count)
        features: dict[str, np.ndarray] = {}
        for name, level in self.levels.items():
            rows, coec = level.rows(ids[name]), level.coec(ids[name])
            rate *= coec
            if name in (CREATIVE, PAIR):
                # An ad's own clicks make up for what is not known of its parents.
                variance /= (1 + level.variance * level.expected[rows]) ** 2
            variance += level.variance / (1 + level.variance * level.clicks[rows])
            features |= {f"{name}_ec": level.ec[rows], f"{name}_coec": coec}
        features = {"rate": np.clip(rate, 1e-6, 0.95), "uncertainty": np.sqrt(variance)} | features
        return {name: values.astype(np.float32) for name, values in features.items()}

    def to_arrays(self) -> dict[str, np.ndarray]:
        parts = {
            f"{part}:{name}": value
            for name, level in self.levels.items()
            for part, value in level._asdict().items()
        }
        return {name: np.atleast_1d(value) for name, value in ({"rate": self.rate} | parts).items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Hierarchy":
        def level(name: str) -> Level:
            ec, clicks, expected, variance = (arrays[f"{part}:{name}"] for part in Level._fields)
            return Level(ec, clicks, expected, float(variance[0]))

        names = [key.removeprefix("variance:") for key in arrays if key.startswith("variance:")]
        return cls(float(arrays["rate"][0]), {name: level(name) for name in names})


def fit(ids: Ids, ec: np.ndarray, clicks: np.ndarray) -> Hierarchy:
    """From rows of evidence: position-weighted impressions, and clicks."""
    crossed = [name for name in ids if name not in (CREATIVE, PAIR)]
    variances = dict.fromkeys(ids, _FIRST_VARIANCE)
    factors = {name: np.ones(len(ec)) for name in crossed}
    rate = (clicks.sum() + 1) / (ec.sum() + 1 / _FIRST_RATE)
    expected = ec * rate
    levels: dict[str, Level] = {}

    def discount(name: str, variance: float, evidence: np.ndarray) -> np.ndarray:
        if name not in ids:
            return np.ones(len(ec))
        return 1 / (1 + variance * np.bincount(ids[name], evidence)[ids[name]])

    def estimate(name: str, weights: np.ndarray | float, before: np.ndarray) -> np.ndarray:
        size = ids[name].max(initial=-1) + 2
        levels.pop(name, None)  # a level of pairs is too large to hold twice
        evidence = ec, weights * clicks, weights * before
        sums = [np.bincount(ids[name], values, size).astype(float, copy=False) for values in evidence]
        if name != PAIR or CREATIVE not in ids:
            variances[name] = _variance(sums[1], sums[2])
        levels[name] = Level(sums[0], sums[1], sums[2], variances[name])
        return levels[name].coec(ids[name])

    for _ in range(_SWEEPS):
        of_pair, of_creative = variances.get(PAIR, 0), variances.get(CREATIVE, 0)
        by_creative = discount(PAIR, of_pair, expected)
        by_creative = by_creative * discount(CREATIVE, of_creative, by_creative * expected)
        by_pair = discount(PAIR, of_pair + of_creative, expected)
        correction = (np.sum(by_creative * clicks) + 1) / (np.sum(by_creative * expected) + 1)
        rate, expected = rate * correction, expected * correction
        for name in crossed:
            expected = expected / factors[name]
            factors[name] = estimate(
                name, by_creative if name in (ADVERTISER, VINTAGE) else by_pair, expected
            )
            expected = expected * factors[name]
        own = np.ones(len(ec))
        if CREATIVE in ids:
            if CREATIVE in levels:
                own = levels[CREATIVE].coec(ids[CREATIVE])
            weights = discount(PAIR, of_pair, expected * own)
            own = estimate(CREATIVE, weights, expected)
            if PAIR in ids:
                variances[PAIR] = _pair_variance(ids, levels[CREATIVE], weights, expected, clicks)
        if PAIR in ids:
            estimate(PAIR, 1.0, expected * own)
    return Hierarchy(float(rate), levels)


def _pair_variance(
    ids: Ids, creative: Level, weights: np.ndarray, expected: np.ndarray, clicks: np.ndarray
) -> float:
    """Judges each pair by its creative's other pairs: a factor fitted to it would hide its spread."""
    pairs = _sample(np.bincount(ids[PAIR], expected))
    rows = np.flatnonzero(np.isin(ids[PAIR], pairs))
    pair = pairs.searchsorted(ids[PAIR][rows])
    pair_clicks, pair_expected = np.bincount(pair, clicks[rows]), np.bincount(pair, expected[rows])
    parent, weight = np.zeros(len(pairs), int), np.zeros(len(pairs))
    parent[pair], weight[pair] = ids[CREATIVE][rows], weights[rows]
    shape = 1 / creative.variance + creative.clicks[parent] - weight * pair_clicks
    scale = 1 / creative.variance + creative.expected[parent] - weight * pair_expected
    return _variance(pair_clicks, pair_expected * shape / scale, 1 / shape)


def _sample(expected: np.ndarray) -> np.ndarray:
    """Enough of the groups with evidence to estimate a variance from."""
    groups = np.flatnonzero(expected > 0)
    return groups[:: len(groups) // _MOST_GROUPS + 1].copy()


def _variance(clicks: np.ndarray, expected: np.ndarray, explained: np.ndarray | None = None) -> float:
    """The most likely variance of the factors, beyond any `explained`, under the negative binomial."""
    groups = _sample(expected)
    clicks, expected = clicks[groups], expected[groups]
    known = np.zeros(len(groups)) if explained is None else explained[groups]
    some = np.flatnonzero(clicks)

    def loss(log_variance: float) -> float:
        shape = 1 / (np.exp(log_variance) * (1 + known) + known)
        spread = np.log1p(expected / shape)
        k, c = shape[some], clicks[some]
        likelihood = np.sum(gammaln(k + c) - gammaln(k) - c * (np.log(k) + spread[some])) - np.sum(
            shape * spread
        )
        # A weak prior, which decides only when there is next to no data.
        return (log_variance - np.log(_FIRST_VARIANCE)) ** 2 / 4 - likelihood

    return float(np.exp(minimize_scalar(loss, bounds=(-7, 1.5), options={"xatol": 0.1}).x))
