"""Boosts where what is learned is worth most. docs/policies.md gives the reasoning.

Values are in bids of clicked ads. An ad's rivals are the scores that would fill the page without it, and
its worth is what it adds to that page.
"""

from collections.abc import Callable
from math import erfc
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from exploration.errors import UserError
from exploration.serving.auction import kept_score
from exploration.serving.compiled import compiled, inlined
from exploration.serving.draws import uniform
from exploration.serving.page import decide
from exploration.serving.policy import Candidates, Policy
from exploration.serving.ucb import Ucb

_SHARE_OF_PAPER = 0.38
_FEWEST_BOOSTS = 1.0
_OUT_OF_REACH = 3.0  # standard deviations


class Voi(Policy):
    """On each explored search, lifts at most one uncertain ad into the slot where it gains most."""

    uses_posterior = True
    ranges: ClassVar = {
        "epsilon": (0.05, 1.0),
        "boosts": (2.0, 500.0),
        "horizon": (1.0, 30.0),
        "dose": (0.3, 5.0),
    }

    epsilon: float = Field(0.25, ge=0, le=1)
    """The share of searches on which the policy may act."""
    boosts: float | None = Field(None, gt=0, le=1000)
    """Boosted impressions to spend per 1,000 searches. Unless set, 38% of what the paper's policy would."""
    paper_alpha: float | None = Field(None, ge=0)
    """The alpha of the paper's policy that `boosts` is measured against. Unless set, as for its "auto"."""
    horizon: float = Field(3, gt=0, le=1000)
    """How many days of the gain from knowing an ad's CTR are credited to one dose."""
    dose: float = Field(1, gt=0, le=100)
    """An ad's impressions a day, in units of those that would halve its variance."""
    settled: float = Field(0.2, ge=0)
    """Ads whose uncertainty is lower are left alone."""
    min_gain: float | None = Field(None, ge=0)
    """What a boosted impression must be worth. Unless set, it is set each day to keep to `boosts`."""

    def boost(self, candidates: Candidates, searches: np.ndarray, pctrs: np.ndarray) -> None:
        offers = self._offers(candidates, searches)
        _take_first(offers, candidates.offsets, candidates.keys, pctrs)

    def boost_probabilities(self, candidates: Candidates, searches: np.ndarray) -> np.ndarray:
        offers, chances = self._offers(candidates, searches), np.zeros(len(candidates.bids), np.float32)
        chances[offers.ad] = _chances_of_being_first(offers)
        return chances

    def fitted(self, candidates: Candidates) -> Self:
        if self.paper_alpha is not None:
            return self
        return self.model_copy(update={"paper_alpha": Ucb().fitted(candidates).alpha})

    def for_day(self, rehearsal: Callable[[], Candidates]) -> Self:
        if self.min_gain is not None:
            return self
        candidates = rehearsal()
        offers = self.model_copy(update={"min_gain": 0.0})._offers(
            candidates, np.arange(len(candidates.keys))
        )
        order = np.argsort(-offers.gain, kind="stable")
        spent = self.epsilon * np.cumsum(_chances_of_being_first(offers)[order])
        boosts = self.boosts or max(
            _SHARE_OF_PAPER * _papers_boosts(candidates, self.paper_alpha), _FEWEST_BOOSTS
        )
        beyond = order[spent > boosts / 1000 * len(candidates.keys)]
        return self.model_copy(update={"min_gain": float(offers.gain[beyond[0]]) if len(beyond) else 0.0})

    def _offers(self, c: Candidates, searches: np.ndarray) -> "_Offers":
        if self.min_gain is None:
            raise UserError("To serve with voi outside an experiment, give min_gain, as an export does.")
        auction = c.auction
        weights = np.array([*auction.position_weights[: auction.slots], 0])
        settings = vars(auction) | vars(self)
        rules = _Rules._make(float(settings[name]) for name in _Rules._fields)
        inputs = c.offsets, c.bids, c.pctrs, c.blacklisted, c.uncertainty, c.volume
        search, ad, *terms = _offers(inputs, searches, weights, rules).T.copy()
        return _Offers(search.astype(int), ad.astype(int), *terms)


def _papers_boosts(candidates: Candidates, alpha: float | None) -> float:
    """The boosted impressions per 1,000 of these searches under the paper's settings."""
    page = decide(candidates, Ucb(epsilon=1, alpha="auto" if alpha is None else alpha).fitted(candidates))
    shown = np.count_nonzero(page.positions[page.pctrs > candidates.pctrs])
    return 1000 * Ucb().epsilon * shown / max(len(candidates.keys), 1)


class _Rules(NamedTuple):
    aqf: float
    reserve: float
    north_reserve: float
    north_slots: float
    epsilon: float
    horizon: float
    dose: float
    settled: float
    min_gain: float


class _Offers(NamedTuple):
    """Boosts worth making, by search and then the best first. Each is on offer only with its `chance`."""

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
        first, best[:] = count, 0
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
                _add_offer(found, first, count, (float(search), float(ad), gain, pctr, chance))
                count += 1
    return found[:count]


@inlined
def _add_offer(found: np.ndarray, first: int, place: int, offer: tuple[float, ...]) -> None:
    """Among this search's offers, which begin at `first`, after those that gain as much or more."""
    while place > first and found[place - 1, 2] < offer[2]:
        for column in range(len(offer)):
            found[place, column] = found[place - 1, column]
        place -= 1
    for column in range(len(offer)):
        found[place, column] = offer[column]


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
    """The gain from one impression in the ad's best slot, the pCTR that wins it, and how often to do so."""
    score, lowest = bid * pctr, max(bid * rules.aqf, rules.reserve)
    unaided, worth_now = len(rivals), 0.0
    for slot in range(len(rivals) - 1, -1, -1):
        if own > rivals[slot]:
            unaided, worth_now = (
                slot,
                worth_now + (weights[slot] - weights[slot + 1]) * (score - rivals[slot]),
            )
    # In position-weighted impressions. Only ads that do well get more doses, so one prices the whole answer.
    dose = rules.dose / (uncertainty**2 * pctr)
    lacking = dose - weights[unaided] * volume
    width = np.sqrt(np.log1p(uncertainty**2))
    if lacking <= 0 or rules.horizon * volume * score / dose + score <= rules.min_gain:
        return 0.0, 0.0, 0.0
    learning = (
        rules.horizon * volume * (_expected_worth(score, lowest, width, rivals, weights) - worth_now) / dose
    )
    if learning <= 0:
        return 0.0, 0.0, 0.0
    learning *= lacking / dose

    offer, worth = (0.0, 0.0, 0.0), 0.0
    for slot in range(len(rivals) - 1, -1, -1):
        worth += (weights[slot] - weights[slot + 1]) * (score - rivals[slot])
        floor = max(rivals[slot], lowest)
        ceiling = min(rivals[slot - 1] if slot else 1.5 * floor, bid)
        added = weights[slot] - weights[unaided]
        gain = added * learning + worth - worth_now
        if slot < unaided and floor < ceiling and added > 0 and gain > offer[0]:
            # Midway between its neighbours, so that no price is pushed up to a bid.
            offer = gain, np.sqrt(floor * ceiling) / bid, min(1.0, lacking / (rules.epsilon * volume * added))
    return offer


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
def _take_first(offers: _Offers, offsets: np.ndarray, keys: np.ndarray, pctrs: np.ndarray) -> None:
    taken = -1
    for i, (search, ad) in enumerate(zip(offers.search, offers.ad)):  # noqa: B905 (numba has no `strict`)
        if search != taken and uniform(keys[search], 1 + ad - offsets[search]) < offers.chance[i]:
            pctrs[ad], taken = offers.pctr[i], search


@compiled
def _chances_of_being_first(offers: _Offers) -> np.ndarray:
    chances, untaken = np.empty(len(offers.ad)), 1.0
    for i in range(len(chances)):
        if i and offers.search[i] != offers.search[i - 1]:
            untaken = 1.0
        chances[i] = untaken * offers.chance[i]
        untaken -= chances[i]
    return chances
