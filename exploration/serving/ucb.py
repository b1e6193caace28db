"""The paper's Algorithm 1."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from exploration.errors import UserError
from exploration.serving.compiled import compiled, inlined
from exploration.serving.policy import Candidates, Policy
from exploration.serving.sampling import draw, inclusion

CLEARING_SHARE = 0.8


class Ucb(Policy):
    """Boosts a few cold ads that the filter would drop, sampled in proportion to their bids."""

    ranges: ClassVar = {
        "epsilon": (0.01, 1.0),
        "p_th": (0.01, 0.2),
        "n_th": (50, 3000),
        "r_max": (1, 6),
        "alpha": (1.0, 100.0),
        "beta": (10.0, 1000.0),
    }

    p_th: float = Field(0.02, ge=0, le=1)
    """Only ads with a lower pCTR are boosted."""
    n_th: float = Field(500, gt=0)
    """Only ads with fewer position-weighted impressions are boosted."""
    r_max: int = Field(2, ge=0, le=100)
    """The most ads boosted on one search."""
    alpha: Annotated[float, Field(ge=0)] | Literal["auto"] = "auto"
    """The boost's size; "auto" makes 80% of boosted ads clear the filter on pre-experiment traffic."""
    beta: float = Field(100, gt=0)
    """Bounds the boost of an ad with no impressions."""
    replacement: bool = False
    """Whether to sample with replacement, as the paper's pseudo-code does."""

    @field_validator("alpha", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(f'should be a number from 0 up, or "auto", got {value!r:.70}') from None

    def boost(self, candidates: Candidates, searches: np.ndarray, pctrs: np.ndarray) -> None:
        if self.alpha == "auto":
            raise UserError(
                'alpha = "auto" is worked out from an experiment\'s warm-up. To serve, give a number, '
                "as in Ucb(alpha=30)."
            )
        if len(searches):
            _boost(*self._sampling(candidates), searches, candidates.keys, self.alpha, self.beta, pctrs)

    def boost_probabilities(self, candidates: Candidates, searches: np.ndarray) -> np.ndarray:
        return _probabilities(*self._sampling(candidates), searches)

    def fitted(self, candidates: Candidates) -> Self:
        if self.alpha != "auto":
            return self
        chances = self.boost_probabilities(candidates, np.arange(len(candidates.keys)))
        sampled = (chances > 0) & (candidates.pctrs > 0)
        if not sampled.any():
            # With nothing to go by, take the boost that doubles the pCTR of an ad with no history.
            return self.model_copy(update={"alpha": self.beta**0.5})
        shortfall = np.maximum(candidates.auction.aqf / candidates.pctrs[sampled] - 1, 0)
        needed = shortfall * np.sqrt(self.beta + candidates.impressions[sampled])
        alpha = np.quantile(needed, CLEARING_SHARE, weights=chances[sampled], method="inverted_cdf")
        # Rounded up, so that the ad at the quantile clears too.
        return self.model_copy(update={"alpha": float(np.floor(alpha * 100) + 1) / 100})

    def _sampling(self, c: Candidates) -> tuple[Any, ...]:
        inputs = c.offsets, c.bids, c.pctrs, c.impressions, c.blacklisted
        return inputs, (self.p_th, float(self.n_th), self.r_max, self.replacement)


@inlined
def _eligible(inputs: tuple, rules: tuple, search: int, ads: np.ndarray, weights: np.ndarray) -> int:
    """Lists the search's eligible ads and their bids, and returns how many there are."""
    offsets, bids, pctrs, impressions, blacklisted = inputs
    p_th, n_th, _, _ = rules
    count = np.uint64(0)
    for ad in range(np.uint64(offsets[search]), np.uint64(offsets[search + 1])):
        ads[count], weights[count] = ad, bids[ad]
        count += np.uint64(
            (pctrs[ad] < p_th) & (impressions[ad] < n_th) & (bids[ad] > 0) & (not blacklisted[ad])
        )
    return int(np.int64(count))


@inlined
def _room(offsets: np.ndarray, searches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    longest = 0
    for search in searches:
        longest = max(longest, offsets[search + 1] - offsets[search])
    return np.empty(longest, np.int64), np.empty(longest)


@compiled
def _boost(
    inputs: tuple,
    rules: tuple,
    searches: np.ndarray,
    keys: np.ndarray,
    alpha: float,
    beta: float,
    boosted: np.ndarray,
) -> None:
    offsets, _, pctrs, impressions, _ = inputs
    ads, weights = _room(offsets, searches)
    _, _, r_max, replacement = rules
    for search in searches:
        count = _eligible(inputs, rules, search, ads, weights)
        for turn in range(1, min(count, r_max) + 1):
            chosen = draw(weights[:count], keys[search], turn)
            if not replacement:
                weights[chosen] = 0
            ad = ads[chosen]
            boosted[ad] = min(pctrs[ad] * (1 + alpha / np.sqrt(beta + impressions[ad])), 1.0)


@compiled
def _probabilities(inputs: tuple, rules: tuple, searches: np.ndarray) -> np.ndarray:
    offsets = inputs[0]
    _, _, r_max, replacement = rules
    (ads, weights), chances = _room(offsets, searches), np.zeros(offsets[-1], np.float32)
    for search in searches:
        count = _eligible(inputs, rules, search, ads, weights)
        if count:
            for i, chance in enumerate(inclusion(weights[:count], min(count, r_max), replacement)):
                chances[ads[i]] = chance
    return chances
