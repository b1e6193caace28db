"""Thompson sampling, the alternative that the paper considered and turned down."""

from math import erfc
from typing import ClassVar

import numpy as np
from pydantic import Field

from exploration.serving.compiled import compiled, inlined
from exploration.serving.draws import normal
from exploration.serving.policy import Candidates, Policy


class Thompson(Policy):
    """Every cold ad enters the auction with a draw from its posterior, which may be lower than its pCTR."""

    uses_posterior = True
    ranges: ClassVar = {"epsilon": (0.01, 1.0), "n_th": (50, 3000), "spread": (0.2, 3.0)}

    n_th: float = Field(500, gt=0)
    """Only ads with fewer position-weighted impressions are drawn for."""
    spread: float = Field(1, gt=0, le=10)
    """Scales the posterior's width."""

    def boost(self, candidates: Candidates, searches: np.ndarray, pctrs: np.ndarray) -> None:
        _draw(self._inputs(candidates), searches, candidates.keys, pctrs)

    def boost_probabilities(self, candidates: Candidates, searches: np.ndarray) -> np.ndarray:
        return _chances_of_a_rise(self._inputs(candidates), searches)

    def _inputs(self, c: Candidates) -> tuple:
        return c.offsets, c.impressions, c.blacklisted, c.uncertainty, float(self.n_th), float(self.spread)


@inlined
def _width(inputs: tuple, ad: int) -> float:
    """Of the log-normal that has the posterior's mean and variance; 0 for an ad that is left alone."""
    _, impressions, blacklisted, uncertainty, n_th, spread = inputs
    return (
        spread * np.sqrt(np.log1p(uncertainty[ad] ** 2))
        if impressions[ad] < n_th and not blacklisted[ad]
        else 0.0
    )


@compiled
def _draw(inputs: tuple, searches: np.ndarray, keys: np.ndarray, pctrs: np.ndarray) -> None:
    offsets = inputs[0]
    for search in searches:
        for ad in range(offsets[search], offsets[search + 1]):
            width = _width(inputs, ad)
            if width > 0:
                pctrs[ad] *= np.exp(width * normal(keys[search], 1 + ad - offsets[search]) - width**2 / 2)


@compiled
def _chances_of_a_rise(inputs: tuple, searches: np.ndarray) -> np.ndarray:
    offsets = inputs[0]
    chances = np.zeros(offsets[-1], np.float32)
    for search in searches:
        for ad in range(offsets[search], offsets[search + 1]):
            width = _width(inputs, ad)
            if width > 0:
                chances[ad] = erfc(width / np.sqrt(8)) / 2
    return chances
