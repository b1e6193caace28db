"""Drawing a few ads in proportion to their weights, and each ad's chance of being drawn."""

import numpy as np

from exploration.serving.compiled import compiled, inlined
from exploration.serving.draws import uniform

_GRID_STEP = 0.25


@inlined
def draw(weights: np.ndarray, key: int, turn: int) -> int:
    """The index of one entry. Some weight must be above 0."""
    left, last = uniform(key, turn) * weights.sum(), 0
    for i in range(len(weights)):
        if weights[i] > 0:
            left, last = left - weights[i], i
            if left < 0:
                break
    return last


@compiled
def inclusion(weights: np.ndarray, draws: int, replacement: bool) -> np.ndarray:
    """Each entry's chance of being among that many draws. All weights are above 0."""
    shares = weights / weights.sum()
    if replacement or draws <= 1:
        return 1 - (1 - shares) ** draws
    if draws >= len(shares):
        return np.ones(len(shares))
    if draws == 2 and shares.max() < 1 - 1e-6:
        odds = shares / (1 - shares)
        return shares * (1 + odds.sum() - odds)
    return _inclusion_by_race(shares, draws)


@compiled
def _inclusion_by_race(shares: np.ndarray, draws: int) -> np.ndarray:
    """Drawing without replacement is a race of exponential clocks; this integrates over an ad's log time."""
    count = len(shares)
    chances = np.zeros(count)
    # ahead[i, k] is the chance that exactly k of the clocks before i have rung; behind, of those from i on.
    ahead, behind = np.zeros((count + 1, draws)), np.zeros((count + 1, draws))
    ahead[0, 0] = behind[count, 0] = 1
    for time in np.exp(np.arange(-18, np.log(20 / shares.min()), _GRID_STEP)):
        waiting = np.exp(-shares * time)
        for i in range(count):
            _add_clock(ahead[i], waiting[i], ahead[i + 1])
            _add_clock(behind[count - i], waiting[count - i - 1], behind[count - i - 1])
        for i in range(count):
            in_time = at_most = 0.0
            for k in range(draws):
                at_most += behind[i + 1, k]
                in_time += ahead[i, draws - 1 - k] * at_most
            chances[i] += in_time * shares[i] * time * waiting[i] * _GRID_STEP
    return np.minimum(chances, 1)


@inlined
def _add_clock(before: np.ndarray, waiting: float, after: np.ndarray) -> None:
    after[0] = before[0] * waiting
    for k in range(1, len(before)):
        after[k] = before[k] * waiting + before[k - 1] * (1 - waiting)
