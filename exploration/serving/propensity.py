"""The chance of what a policy did on a search: its coin, and the set of ads that it boosted."""

import numpy as np

from exploration.serving.compiled import compiled, inlined
from exploration.serving.policy import Policy
from exploration.serving.ucb import Ucb

_GRID_STEP = 0.2


def propensities(
    policy: Policy, coin: np.ndarray, offsets: np.ndarray, weights: np.ndarray, boosted: np.ndarray
) -> np.ndarray:
    """By search. `weights` are the bids of eligible ads, and 0 for the others.

    Only `Ucb` samples a set. For any other policy this is the chance of the coin alone.
    """
    chances = np.where(coin, policy.epsilon, 1.0 - policy.epsilon)
    if isinstance(policy, Ucb) and policy.alpha:
        searches = np.flatnonzero(coin)
        chances[searches] *= set_chances(
            offsets, weights, boosted, searches, policy.r_max, policy.replacement
        )
    return chances


@compiled
def set_chances(
    offsets: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    searches: np.ndarray,
    r_max: int,
    replacement: bool,
) -> np.ndarray:
    """For each search listed, the chance that sampling in proportion to weight picks just the chosen ads."""
    chances = np.zeros(len(searches))
    for at, search in enumerate(searches):
        own, picked = (
            weights[offsets[search] : offsets[search + 1]],
            chosen[offsets[search] : offsets[search + 1]],
        )
        draws, inside, rest = min(np.sum(own > 0), r_max), own[picked], own[~picked].sum()
        if not len(inside):
            chances[at] = draws == 0
        elif inside.min() > 0 and replacement:
            chances[at] = _with_replacement(inside / own.sum(), draws)
        elif inside.min() > 0 and len(inside) == draws:
            chances[at] = _drawn_first(inside / rest) if rest else 1.0
    return np.minimum(chances, 1)


@inlined
def _drawn_first(rates: np.ndarray) -> float:
    """That exponential clocks of these rates all ring before one of rate 1."""
    if len(rates) == 1:
        return rates[0] / (1 + rates[0])
    if len(rates) == 2:
        a, b = rates
        return a * b / (1 + a + b) * (1 / (1 + a) + 1 / (1 + b))
    total = 0.0
    for time in np.exp(np.arange(-25, 5.5, _GRID_STEP)):
        density = time * np.exp(-time)
        for rate in rates:
            density *= -np.expm1(-rate * time)
        total += density
    return total * _GRID_STEP


@inlined
def _with_replacement(shares: np.ndarray, draws: int) -> float:
    """That every draw falls on these shares, and on each at least once."""
    ways = np.zeros(draws + 1)  # by the number of draws that the ads so far have taken
    ways[0] = 1
    for share in shares:
        for taken in range(draws, -1, -1):
            term, ways[taken] = 1.0, 0.0
            for own in range(1, taken + 1):
                term *= share * (taken - own + 1) / own
                ways[taken] += ways[taken - own] * term
    return ways[draws]
