"""Learning noise: how far arms that learn on their own drift apart by chance."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from exploration.analysis.ledger import Ledger, union
from exploration.analysis.lifts import Moments, sampling_variance
from exploration.analysis.metrics import METRICS, Metric


def query_variances(arm: Ledger, control: Ledger) -> dict[str, float]:
    """The variance of each metric's log ratio, judged by how the two arms differ from query to query."""
    keys = union([arm.keys, control.keys])
    gaps = _shares(arm, keys) - _shares(control, keys)
    products = gaps.T @ gaps
    signs = np.array([1, -1])
    return {
        key: float(signs @ products[np.ix_(metric.columns, metric.columns)] @ signs)
        for key, metric in METRICS.items()
    }


def _shares(queries: Ledger, keys: np.ndarray) -> np.ndarray:
    return queries.at(keys) / queries.sums.sum(axis=0).clip(min=1)


class Day(NamedTuple):
    """One metric of one arm against control, on one day."""

    weight: float
    log_ratio: float
    sampling: float  # its variance with users as the unit
    across: float  # and with queries

    @classmethod
    def of(cls, metric: Metric, arm: Moments, control: Moments, across: float) -> "Day":
        (above, below), (base_above, base_below) = arm.totals[metric.columns], control.totals[metric.columns]
        log_ratio = log(above / below / (base_above / base_below))
        return cls(float(below + base_below), log_ratio, sampling_variance(metric, arm, control), across)


def variance(across: float, days: Sequence[Sequence[float]]) -> float:
    if not days:
        return 0.0
    weight, _, sampling, _ = np.array(days).T
    weight = weight / weight.sum()
    return max(across - float(weight**2 @ sampling), 0.0)
