"""Boosts where what is learned is worth most. docs/policies.md gives the reasoning.

Values are in bids of clicked ads. An ad's rivals are the scores that would fill the page without it, and
its worth is what it adds to that page.
"""

from bisect import bisect_left
from collections.abc import Callable
from math import erfc
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from exploration.errors import UserError
from exploration.serving.allowance import papers_boosts
from exploration.serving.auction import kept_score
from exploration.serving.compiled import compiled, inlined
from exploration.serving.draws import uniform
from exploration.serving.policy import Candidates, Policy
from exploration.serving.ucb import Ucb

_SHARE_OF_PAPER = 0.42
_FEWEST_BOOSTS = 1.0
_CLEAR = 1 + 1e-6  # so that rounding cannot leave a boosted ad just under the filter
_USUAL_UNCERTAINTY = 0.55  # of an ad never shown
_EASING = 0.1
_OUT_OF_REACH = 3.0  # standard deviations


class Voi(Policy):
    """Ranks uncertain ads by their score plus what an impression would teach, where that gains enough."""

    uses_posterior = True
    ranges: ClassVar = {
        "epsilon": (0.05, 1.0),
        "boosts": (2.0, 1000.0),
        "horizon": (1.0, 30.0),
        "caution": (1.0, 10.0),
        "dose": (0.1, 3.0),
        "settled": (0.1, 0.4),
    }

    epsilon: float = Field(0.5, ge=0, le=1)
    """The share of searches on which the policy may act."""
    boosts: float | None = Field(None, gt=0, le=1000)
    """Boosted impressions to spend per 1,000 searches. Unless set, 42% of what the paper's policy would."""
    paper_alpha: float | None = Field(None, ge=0)
    """The alpha of the paper's policy that `boosts` is measured against. Unless set, as for its "auto"."""
    horizon: float = Field(7, gt=0, le=1000)
    """Days of the gain from knowing an ad's CTR that are credited to halving its variance."""
    caution: float = Field(4, ge=1, le=1000)
    """How many times over the loss from pushing a better ad down is counted."""
    dose: float = Field(0.4, gt=0, le=100)
    """An ad's impressions a day, in units of those that would halve its variance."""
    settled: float = Field(0.2, ge=0)
    """Ads whose uncertainty is lower are left alone."""
    min_gain: float | None = Field(None, ge=0)
    """What a boosted impression must be worth. Unless set, it is set each day to keep to `boosts`."""

    def boost(self, candidates: Candidates, searches: np.ndarray, pctrs: np.ndarray) -> None:
        _take(self._offers(candidates, searches), candidates.offsets, candidates.keys, pctrs)

    def boost_probabilities(self, candidates: Candidates, searches: np.ndarray) -> np.ndarray:
        offers, chances = self._offers(candidates, searches), np.zeros(len(candidates.bids), np.float32)
        chances[offers.ad] = offers.chance
        return chances

    def fitted(self, candidates: Candidates) -> Self:
        if self.paper_alpha is not None:
            return self
        return self.model_copy(update={"paper_alpha": Ucb().fitted(candidates).alpha})

    def for_day(self, day: int, rehearsal: Callable[[], Candidates]) -> Self:
        if self.min_gain is not None:
            return self
        candidates = rehearsal()
        searches = np.arange(len(candidates.keys))
        offers = self.model_copy(update={"min_gain": 0.0})._offers(candidates, searches)
        boosts = self.boosts or max(
            _SHARE_OF_PAPER * papers_boosts(candidates, self.paper_alpha, day), _FEWEST_BOOSTS
        )

        def affordable(min_gain: float) -> bool:
            spent = self.epsilon * np.sum(offers.chance * _eased(offers.gain, min_gain))
            return spent <= boosts / 1000 * len(searches)

        bars = offers.gain.max(initial=0) * np.append(0, np.geomspace(1e-9, 1, 100_000))
        return self.model_copy(update={"min_gain": float(bars[bisect_left(bars, True, key=affordable)])})

    def _offers(self, c: Candidates, searches: np.ndarray) -> "_Offers":
        if self.min_gain is None:
            raise UserError("To serve with voi outside an experiment, give min_gain, as an export does.")
        auction = c.auction
        weights = np.array([*auction.position_weights[: auction.slots], 0])
        settings = vars(auction) | vars(self)
        rules = _Rules._make(float(settings[name]) for name in _Rules._fields)
        inputs = c.offsets, c.bids, c.pctrs, c.blacklisted, c.uncertainty, c.volume
        search, ad, gain, pctr, chance = _offers(inputs, searches, weights, rules).T.copy()
        return _Offers(search.astype(int), ad.astype(int), gain, pctr, chance * _eased(gain, self.min_gain))


def _eased(gains: np.ndarray, min_gain: float) -> np.ndarray | float:
    """Boosts that only just beat the bar are made less often. Else many equal ones would be all or none."""
    return np.clip((gains / min_gain - 1) / _EASING, 0, 1) if min_gain else 1.0


class _Rules(NamedTuple):
    aqf: float
    reserve: float
    north_reserve: float
    north_slots: float
    epsilon: float
    horizon: float
    caution: float
    dose: float
    settled: float
    min_gain: float


class _Offers(NamedTuple):
    """Boosts worth making. Each is made with its `chance`, whatever becomes of the others."""

    search: np.ndarray
    ad: np.ndarray
    gain: np.ndarray
    pctr: np.ndarray
    chance: np.ndarray


@compiled
def _offers(inputs: tuple, searches: np.ndarray, weights: np.ndarray, rules: _Rules) -> np.ndarray:
    """A row an offer, with the columns of `_Offers`."""
    offsets, bids, pctrs, blacklisted, uncertainty, volume = inputs
    found, count, slots = np.empty((len(bids), 5)), 0, len(weights) - 1
    best, rivals = np.empty(slots + 1), np.empty(slots)
    for search in searches:
        best[:] = 0
        for ad in range(offsets[search], offsets[search + 1]):
            _insert(best, kept_score(bids[ad], pctrs[ad], rules.aqf, rules.reserve))
        for ad in range(offsets[search], offsets[search + 1]):
            if blacklisted[ad] or uncertainty[ad] <= rules.settled or bids[ad] * pctrs[ad] * volume[ad] <= 0:
                continue
            # Most ads could not make the page even if their CTR were far higher.
            if bids[ad] * pctrs[ad] * (1 + _OUT_OF_REACH * uncertainty[ad]) < best[slots - 1]:
                continue
            own = kept_score(bids[ad], pctrs[ad], rules.aqf, rules.reserve)
            _fill_rivals(rivals, best, own, rules)
            gain, pctr, chance = _offer(
                bids[ad], pctrs[ad], uncertainty[ad], volume[ad], own, rivals, weights, rules
            )
            if gain > rules.min_gain:
                found[count] = float(search), float(ad), gain, pctr, chance
                count += 1
    return found[:count]


@inlined
def _insert(best: np.ndarray, score: float) -> None:
    for rank in range(len(best)):
        best[rank], score = max(best[rank], score), min(best[rank], score)


@inlined
def _fill_rivals(rivals: np.ndarray, best: np.ndarray, own: float, rules: _Rules) -> None:
    """The score to beat for each slot. The north reserve stands in for a north slot's missing ad."""
    rank = 0
    for slot in range(len(rivals)):
        rival = best[rank + (own >= best[rank])]
        vacant = slot < rules.north_slots and rival < rules.north_reserve
        rivals[slot] = rules.north_reserve if vacant else rival
        rank += not vacant


@inlined
def _offer(
    bid: float,
    pctr: float,
    uncertainty: float,
    volume: float,
    own: float,
    rivals: np.ndarray,
    weights: np.ndarray,
    rules: _Rules,
) -> tuple[float, float, float]:
    """The gain from boosting the ad once, the pCTR to give it, and how often to do so."""
    score, lowest = bid * pctr, max(bid * rules.aqf, rules.reserve)
    unaided = _slot(own, rivals)
    # In position-weighted impressions: those that would halve the ad's variance.
    enough = 1 / (uncertainty**2 * pctr)
    lacking = rules.dose * enough - weights[unaided] * volume
    # Much of what is unknown of a very uncertain ad is its advertiser's or its query's, so others gain too.
    spillover = (uncertainty / _USUAL_UNCERTAINTY) ** 3
    # The later searches whose gain is credited to one impression.
    searches = rules.horizon * volume * spillover / enough * lacking / (rules.dose * enough)
    if lacking <= 0 or (searches + 1) * score <= rules.min_gain:
        return 0.0, 0.0, 0.0
    width = np.sqrt(np.log1p(uncertainty**2))
    knowing = _expected_worth(score, lowest, width, rivals, weights) - _worth(score, unaided, rivals, weights)
    learning = searches * knowing
    wanted = max(score + learning / rules.caution, lowest * _CLEAR)
    boosted = min(_tempered(wanted, max(rivals[0], lowest)), bid)
    slot = _slot(boosted, rivals)
    added = weights[slot] - weights[unaided]
    if learning <= 0 or added <= 0 or boosted < lowest:
        return 0.0, 0.0, 0.0
    gain = added * learning
    for each in range(slot, unaided):
        ahead = score - rivals[each]
        gain += (weights[each] - weights[each + 1]) * min(ahead, rules.caution * ahead)
    return gain, boosted / bid, min(1.0, lacking / (rules.epsilon * volume * added))


@inlined
def _tempered(score: float, top: float) -> float:
    """Keeps scores in order but under twice the top one, since a higher pCTR only lowers the ad's price."""
    return score if score <= top else top * (2 - top / score)


@inlined
def _slot(score: float, rivals: np.ndarray) -> int:
    """From 0; one past the last if the ad is not shown."""
    slot = len(rivals)
    while slot and score > rivals[slot - 1]:
        slot -= 1
    return slot


@inlined
def _worth(score: float, slot: int, rivals: np.ndarray, weights: np.ndarray) -> float:
    """What an ad adds to the page in that slot, less what the ads that it pushes down lose."""
    worth = 0.0
    for each in range(slot, len(rivals)):
        worth += (weights[each] - weights[each + 1]) * (score - rivals[each])
    return worth


@inlined
def _expected_worth(
    score: float, lowest: float, width: float, rivals: np.ndarray, weights: np.ndarray
) -> float:
    """Once its score has moved log-normally by `width`, and it is shown only if that reaches `lowest`."""
    worth = 0.0
    for slot in range(len(rivals) - 1, -1, -1):
        gap = np.log(max(rivals[slot], lowest, 1e-300) / score) / width
        if gap > _OUT_OF_REACH:
            break
        ahead = score * _above(gap - width / 2) - rivals[slot] * _above(gap + width / 2)
        worth += (weights[slot] - weights[slot + 1]) * ahead
    return worth


@inlined
def _above(z: float) -> float:
    return erfc(z / np.sqrt(2)) / 2


@compiled
def _take(offers: _Offers, offsets: np.ndarray, keys: np.ndarray, pctrs: np.ndarray) -> None:
    for i, ad in enumerate(offers.ad):
        search = offers.search[i]
        if uniform(keys[search], 1 + ad - offsets[search]) < offers.chance[i]:
            pctrs[ad] = offers.pctr[i]
