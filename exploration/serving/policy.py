"""What a policy is: something that may raise pCTRs, on the searches whose coin came up."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from exploration.config.auction import Auction
from exploration.config.section import Section
from exploration.serving.compiled import compiled
from exploration.serving.draws import branch, uniform


class Candidates(NamedTuple):
    """All that a policy sees of a batch of searches. Search i has rows offsets[i]:offsets[i + 1]."""

    offsets: np.ndarray
    bids: np.ndarray
    pctrs: np.ndarray
    impressions: np.ndarray
    """Each ad's n: its position-weighted impressions so far."""
    blacklisted: np.ndarray
    keys: np.ndarray
    """One random key a search, for `draws.uniform`. Draw 0 is the coin's."""
    auction: Auction
    uncertainty: np.ndarray | None = None
    """The standard deviation of the true CTR relative to the pCTR, as the click model sees it."""
    volume: np.ndarray | None = None
    """How many times a day each ad is expected to enter this query's auction."""


class Policy(Section):
    """Subclass this, declare the parameters as fields, and implement `boost`."""

    uses_posterior: ClassVar[bool] = False
    """Whether `Candidates.uncertainty` and `Candidates.volume` are needed."""

    ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    """What `tune` searches, on a log scale. Bounds that are ints make a parameter a whole number."""

    epsilon: float = Field(0.05, ge=0, le=1)
    """The share of searches on which the policy may act."""

    def boost(self, candidates: Candidates, searches: np.ndarray, pctrs: np.ndarray) -> None:
        """Raises entries of `pctrs`, a copy of the candidates', within the searches listed."""
        raise NotImplementedError(f"{type(self).__name__} does not implement boost().")

    def boost_probabilities(self, candidates: Candidates, searches: np.ndarray) -> np.ndarray | None:
        """Each candidate's chance of a boost once the coin has come up, within the searches listed.

        None means that nothing is left to chance: an ad that was boosted was sure to be.
        """
        return None

    def fitted(self, candidates: Candidates) -> Self:
        """This policy with any automatic parameter worked out from pre-experiment traffic."""
        return self

    def for_day(self, day: int, rehearsal: Callable[[], Candidates]) -> Self:
        """This policy as it will serve that day. `rehearsal` gives searches like the day's, if they help."""
        return self


class NoPolicy(Policy):
    """Control: the coin is tossed and logged, and nothing is boosted."""

    def boost(self, candidates: Candidates, searches: np.ndarray, pctrs: np.ndarray) -> None:
        pass


@compiled
def search_keys(key: int, searches: np.ndarray) -> np.ndarray:
    keys = np.empty(len(searches), np.int64)
    for i in range(len(searches)):
        keys[i] = branch(key, searches[i])
    return keys


@compiled
def toss(keys: np.ndarray, epsilon: float) -> np.ndarray:
    """The searches whose coin comes up."""
    explored, count = np.empty(len(keys), np.int64), 0
    for search in range(len(keys)):
        explored[count] = search
        count += uniform(keys[search], 0) < epsilon
    return explored[:count]
