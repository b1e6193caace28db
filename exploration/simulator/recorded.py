"""A log's own searches, with clicks from true CTRs fitted to it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exploration.click_model import hierarchy
from exploration.click_model.counters import ID_LEVELS
from exploration.config.spec import Spec
from exploration.records import Catalog, Matches, Searches, Totals
from exploration.replay.recording import Auctions, Recording
from exploration.serving.draws import Purpose, stream
from exploration.simulator import people
from exploration.simulator.posterior import draw_true_ctr

_DEVICE_PRIOR_CLICKS = 50


class Truth(NamedTuple):
    true_ctr: np.ndarray
    """By pair."""
    device_factors: np.ndarray


def draw_truth(
    catalog: Catalog, pair: np.ndarray, device: np.ndarray, ec: np.ndarray, clicks: np.ndarray, spec: Spec
) -> Truth:
    """From rows of evidence: position-weighted impressions and clicks of a pair on a device."""
    pairs, ad = np.arange(len(catalog.pair_ad)), catalog.pair_ad
    ids = dict(zip(ID_LEVELS, (catalog.pair_query, catalog.ad_advertiser[ad], ad, pairs), strict=True))
    pair_ec, pair_clicks = (np.bincount(pair, values, len(pairs)) for values in (ec, clicks))
    shown = pair_ec > 0
    rates = hierarchy.fit(
        {level: values[shown] for level, values in ids.items()}, pair_ec[shown], pair_clicks[shown]
    )
    expected = ec * rates.features(ids)["rate"][pair]
    seen, due = (
        np.bincount(device, values, len(catalog.devices)) + _DEVICE_PRIOR_CLICKS
        for values in (clicks, expected * clicks.sum() / expected.sum())
    )
    factors = seen / due
    exposure = np.bincount(pair, ec * factors[device], len(pairs))
    rng = np.random.default_rng(spec.seed)
    return Truth(draw_true_ctr(ids, exposure, pair_clicks, rng, spec.traffic.pessimism), factors)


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
