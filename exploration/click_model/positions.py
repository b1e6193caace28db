"""Position weights from a log, allowing for better ads being ranked higher."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize

# How far, as a standard deviation of log weights, finer strata are expected to move an estimate.
_LEEWAY = 0.1


def estimate_weights(
    strata: Iterable[np.ndarray], position: np.ndarray, impressions: np.ndarray, clicks: np.ndarray
) -> np.ndarray:
    """The weight of each position from 1 to the deepest shown, relative to the first.

    Only rows of one stratum (an ad, then that ad on one query, then on one day) are compared with each
    other. `strata` go from coarse to fine, and each refines the last estimate as far as its clicks allow.
    """
    depth = int(position.max(initial=1))
    logs = -0.5 * np.arange(depth)
    for stratum, leeway in ((np.zeros(len(position), int), 1.0), *((ids, _LEEWAY) for ids in strata)):
        clicked = np.bincount(stratum, clicks) > 0
        rows = clicked[stratum]
        cell = (np.cumsum(clicked) - 1)[stratum[rows]] * depth + position[rows] - 1
        shown, won = (
            np.bincount(cell, v[rows], clicked.sum() * depth).reshape(-1, depth)
            for v in (impressions, clicks)
        )
        logs = _refine(logs, leeway, shown, won)
    return np.exp(logs - logs[0])


def _refine(prior: np.ndarray, leeway: float, shown: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Given a stratum's clicks in all, where they fall depends on the weights alone."""
    by_stratum, by_position = clicks.sum(1), clicks.sum(0)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        exposure, moved = shown @ np.exp(logs), (logs - prior) / leeway
        value = by_stratum @ np.log(exposure) - by_position @ logs + moved @ moved / 2
        return value, (by_stratum / exposure) @ shown * np.exp(logs) - by_position + moved / leeway

    return minimize(loss, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-13}).x
