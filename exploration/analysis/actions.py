"""Logged searches as actions and rewards, for off-policy estimates."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from exploration.config.auction import Auction
from exploration.records import MICROS, Served
from exploration.serving.auction import hold
from exploration.serving.propensity import set_chances

SAMPLING: dict[str, Callable[[Served], np.ndarray]] = {
    "bid": lambda served: served.matches.bid,
    "uniform": lambda served: np.ones(len(served.pctr)),
    "pctr": lambda served: served.pctr,
    "score": lambda served: served.matches.bid * served.pctr,
}
"""What a rule samples eligible ads in proportion to."""

Measures = dict[str, np.ndarray]


class Logged(NamedTuple):
    """One entry a search, but for `rewards` and `baseline`, which have such an array for each measure."""

    user: np.ndarray
    day: np.ndarray
    coin: np.ndarray
    propensity: np.ndarray
    eligible: np.ndarray
    """How many ads; `boosts` likewise."""
    boosts: np.ndarray
    chance: np.ndarray
    """Of the logged set of boosted ads, under the new sampling rule."""
    rewards: Measures
    baseline: Measures
    """What the pCTRs expect of the page with no boost."""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        def join(columns: Any) -> Any:
            if isinstance(columns[0], dict):
                return {name: join([column[name] for column in columns]) for name in columns[0]}
            return np.concatenate(columns)

        return cls(*map(join, zip(*parts, strict=True)))


def actions_of(
    day: int,
    served: Served,
    propensity: np.ndarray,
    auction: Auction,
    sampling: str,
    r_max: int | None,
) -> Logged:
    offsets, bids, count = served.matches.offsets, np.nan_to_num(served.matches.bid), len(served.coin)
    search, pctrs = np.repeat(np.arange(count), np.diff(offsets)), np.nan_to_num(served.pctr)
    eligible, boosted = served.boost_probability > 0, served.boosted_pctr > served.pctr
    chance, explored = np.zeros(count), np.flatnonzero(served.coin)
    if r_max is not None:
        weights = np.nan_to_num(SAMPLING[sampling](served)) * eligible
        chance[explored] = set_chances(offsets, weights, boosted, explored, r_max, False)
    looks = np.array([0, *auction.position_weights])

    def measures(
        positions: np.ndarray, clicks: np.ndarray, prices: np.ndarray, boosts: np.ndarray
    ) -> Measures:
        shown = np.flatnonzero(positions)
        north, click = positions[shown] <= auction.north_slots, clicks[shown]
        amounts = {
            "impressions": None,
            "north": north,
            "north_ec": north * looks[positions[shown]] * MICROS,
            "north_clicks": north * click,
            "clicks": click,
            "revenue": click * np.nan_to_num(prices[shown]) * MICROS,
            "value": click * bids[shown] * MICROS,
            "boosted": boosts[shown],
        }
        return {
            name: np.bincount(search[shown], each, count).astype(np.float32) for name, each in amounts.items()
        }

    positions, prices = hold(offsets, bids, pctrs, auction)
    return Logged(
        user=served.searches.user,
        day=np.full(count, day, np.int16),
        coin=served.coin,
        propensity=propensity,
        eligible=np.bincount(search[eligible], minlength=count),
        boosts=np.bincount(search[boosted], minlength=count),
        chance=chance,
        rewards=measures(served.position, served.click, served.price, boosted),
        baseline=measures(positions, pctrs * looks[positions], prices, np.zeros(len(bids))),
    )
