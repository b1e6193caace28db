"""Exploration, then the auction: the one path that both `serve` and replay take."""

from typing import NamedTuple

import numpy as np

from exploration.errors import UserError
from exploration.serving.auction import hold
from exploration.serving.compiled import compiled
from exploration.serving.policy import Candidates, Policy, toss


class Page(NamedTuple):
    """One entry a candidate."""

    positions: np.ndarray
    """From 1; 0 is not shown."""
    prices: np.ndarray
    """What a click would cost."""
    pctrs: np.ndarray
    """After boosting."""
    explored: np.ndarray
    """The searches whose coin came up, by their place in the batch."""


def decide(candidates: Candidates, policy: Policy) -> Page:
    explored = toss(candidates.keys, policy.epsilon)
    pctrs = candidates.pctrs.copy()
    if policy.epsilon:
        policy.boost(candidates, explored, pctrs)
    if len(explored) and not _enforce(
        candidates.offsets, candidates.pctrs, candidates.blacklisted, explored, pctrs
    ):
        raise UserError(f"The policy {type(policy).__name__} gave a pCTR that is negative or not a number.")
    return Page(*hold(candidates.offsets, candidates.bids, pctrs, candidates.auction), pctrs, explored)


@compiled
def _enforce(
    offsets: np.ndarray, raw: np.ndarray, blacklisted: np.ndarray, searches: np.ndarray, pctrs: np.ndarray
) -> bool:
    """Whoever wrote the policy, blacklisted ads are not boosted and no pCTR exceeds 1."""
    valid = True
    for search in searches:
        for ad in range(np.uint64(offsets[search]), np.uint64(offsets[search + 1])):
            valid &= blacklisted[ad] | (pctrs[ad] >= 0)
            pctrs[ad] = raw[ad] if blacklisted[ad] else min(pctrs[ad], 1.0)
    return valid
