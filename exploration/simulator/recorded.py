"""A log's own searches, with clicks from true CTRs fitted to it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from exploration.click_model import hierarchy
from exploration.click_model.counters import DEVICE_PRIOR_CLICKS, ID_LEVELS
from exploration.config.spec import Spec
from exploration.records import Catalog, Matches, Searches, Totals
from exploration.replay.recording import Auctions, Recording
from exploration.serving.draws import Purpose, stream
from exploration.simulator import people
from exploration.simulator.posterior import HIGHEST_CTR, draw_true_ctr

_LOWEST_PCTR = 1e-4


class Truth(NamedTuple):
    true_ctr: np.ndarray
    """By pair."""
    device_factors: np.ndarray


class Seen(NamedTuple):
    """Rows of position-weighted impressions and clicks, each of one pair on one device."""

    pair: np.ndarray
    device: np.ndarray
    ec: np.ndarray
    clicks: np.ndarray


def draw_truth(catalog: Catalog, seen: Seen, start: np.ndarray, spec: Spec) -> Truth:
    """`start` is each pair's CTR relative to the others before any click is counted."""
    pairs, ad = np.arange(len(catalog.pair_ad)), catalog.pair_ad
    ids = dict(zip(ID_LEVELS, (catalog.pair_query, catalog.ad_advertiser[ad], ad, pairs), strict=True))
    ec = seen.ec * start[seen.pair]
    pair_ec, pair_clicks = (np.bincount(seen.pair, values, len(pairs)) for values in (ec, seen.clicks))
    shown = pair_ec > 0
    rates = hierarchy.fit(
        {level: values[shown] for level, values in ids.items()}, pair_ec[shown], pair_clicks[shown]
    )
    expected = ec * rates.features(ids)["rate"][seen.pair]
    actual, due = (
        np.bincount(seen.device, values, len(catalog.devices)) + DEVICE_PRIOR_CLICKS
        for values in (seen.clicks, expected * seen.clicks.sum() / expected.sum())
    )
    factors = actual / due
    exposure = np.bincount(seen.pair, ec * factors[seen.device], len(pairs))
    drawn = draw_true_ctr(
        ids, exposure, pair_clicks, np.random.default_rng(spec.seed), spec.traffic.pessimism
    )
    return Truth(np.minimum(start * drawn, HIGHEST_CTR), factors)


def starting_points(first_pctr: np.ndarray, seen: Seen) -> tuple[np.ndarray, float]:
    """Each pair's first logged pCTR, to the power that fits the log's clicks best; and that power.

    The ads that a system showed are better than those it passed over, for reasons that it learned before the
    log began. Its pCTRs are the only trace of those reasons. A pair without one (NaN) starts as the average.
    """
    logs = np.log(np.maximum(first_pctr, _LOWEST_PCTR))
    if np.isnan(logs).all():
        return np.ones(len(logs)), 0.0
    logs = np.nan_to_num(logs - np.nanmean(logs))

    def loss(power: float) -> float:
        exponents = power * logs[seen.pair]
        poisson = seen.clicks.sum() * np.log(seen.ec @ np.exp(exponents)) - seen.clicks @ exponents
        return poisson + (power - 1) ** 2  # a weak prior, for pCTRs that hardly differ

    power = float(minimize_scalar(loss, bounds=(0, 1.5)).x)
    start = np.exp(power * logs)
    return start / np.average(start[seen.pair], weights=seen.ec), power


class RecordedTraffic(Recording):
    def __init__(
        self,
        spec: Spec,
        truth: Truth,
        catalog: Catalog,
        read: Callable[[int], Auctions | None],
        history: Callable[[int], Totals | None] = lambda _: None,
    ) -> None:
        super().__init__(catalog, read, history)
        self.true_ctr, self.device_factors = truth
        self._seed, self._weights = spec.seed, np.array(spec.auction.position_weights)

    def clicks(self, day: int, searches: Searches, matches: Matches, positions: np.ndarray) -> np.ndarray:
        keys = stream(self._seed, day, Purpose.CLICK), stream(self._seed, 0, Purpose.HABIT)
        return people.draw_clicks(
            *keys, searches, matches, positions, self.true_ctr, self._weights, self.device_factors
        )
