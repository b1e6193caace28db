"""One arm against control: the delta method with the user as the unit, and CUPED."""

from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np

from exploration.analysis.intervals import interval, studentised
from exploration.analysis.ledger import Ledger
from exploration.analysis.metrics import COLUMNS, Metric
from exploration.analysis.study import Report

# With fewer in an arm, neither a regression nor a verdict can be trusted.
ENOUGH_USERS = 30
# A few large queries and a few days carry the estimate of learning noise.
_NOISE_FREEDOM = 12
_WIDTH = len(COLUMNS)
_USERS_AT_ONCE = 2**16
_ROUNDING = 1e-12


class Moments(NamedTuple):
    """Of users' totals: COLUMNS during the experiment, then COLUMNS in the pre-period."""

    users: int
    totals: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, users: Ledger, before: Ledger) -> "Moments":
        count = len(users.keys)
        totals, products = np.zeros(2 * _WIDTH), np.zeros((2 * _WIDTH, 2 * _WIDTH))
        width = 2 * _WIDTH if len(before.keys) else _WIDTH
        for start in range(0, count, _USERS_AT_ONCE):
            rows = slice(start, start + _USERS_AT_ONCE)
            sums = users.sums[rows]
            if len(before.keys):
                sums = np.hstack([sums, before.at(users.keys[rows])])
            totals[:width] += sums.sum(axis=0)
            products[:width, :width] += sums.T @ sums
        return cls(count, totals, (products - np.outer(totals, totals) / max(count, 1)) / max(count - 1, 1))

    def total(self, column: str) -> int:
        return int(self.totals[COLUMNS.index(column)])

    def value(self, metric: Metric) -> float | None:
        above, below = self.totals[metric.columns]
        return float(above / below * metric.scale) if below else None

    def gradient(self, metric: Metric) -> np.ndarray:
        """Of the logarithm of the metric, with respect to the users' means."""
        gradient = np.zeros(2 * _WIDTH)
        gradient[metric.columns] = self.users / self.totals[metric.columns] * (1, -1)
        return gradient

    def variance(self, weights: np.ndarray) -> float:
        """Of a weighted sum of the users' means. What is only rounding error counts as none."""
        variance = weights @ self.covariance @ weights
        size = weights**2 @ (self.covariance.diagonal() + (self.totals / self.users) ** 2)
        return float(variance / self.users) if variance > _ROUNDING * size else 0.0


def sampling_variance(metric: Metric, arm: Moments, control: Moments) -> float:
    """Of the logarithm of the arm's metric over control's."""
    return arm.variance(arm.gradient(metric)) + control.variance(control.gradient(metric))


def comparable(metric: Metric, *arms: Moments) -> bool:
    return all(arm.users > 1 and arm.totals[metric.columns].all() for arm in arms)


def compare(metric: Metric, arm: Moments, control: Moments, critical: float, noise: float = 0) -> Report:
    """The arm's entry for a metric. `noise` is the variance that learning adds to the log ratio."""
    value, baseline = arm.value(metric), control.value(metric)
    if value is None:
        return undefined(None, missing(metric, arm))
    if min(arm.users, control.users) < 2:
        return undefined(value, "Not enough data: a lift needs two users in each arm.")
    if not baseline:
        return undefined(value, f"Control has no {_noun(metric, baseline)}.")
    if value:
        shift, explained = _cuped(metric, arm, control)
        ratio, variance = value / baseline * exp(-shift), sampling_variance(metric, arm, control) - explained
    else:
        # An arm of zeros shows no spread of its own, so it is given control's.
        ratio, variance = 0.0, control.variance(control.gradient(metric)) * (1 + control.users / arm.users)
    variance = max(variance, 0) + noise
    # Satterthwaite's rule: the more of the variance is learning noise, the less surely it is known.
    freedom = min(
        arm.users - 1, control.users - 1, _NOISE_FREEDOM * (variance / noise) ** 2 if noise else inf
    )
    entry = estimate(value, ratio - 1, (ratio or 1) * sqrt(variance), studentised(critical, freedom))
    return entry | {"raw_lift": value / baseline - 1}


def estimate(value: float, lift: float, se: float, critical: float) -> Report:
    low, high = interval(lift, se, critical)
    return {"value": value, "lift": lift, "se": se, "low": low, "high": high}


def undefined(value: float | None, reason: str) -> Report:
    return {"value": value, "lift": None, "se": None, "low": None, "high": None, "reason": reason}


def missing(metric: Metric, arm: Moments) -> str:
    return f"This arm has no {_noun(metric, None)}." if arm.users else "Not enough data: no users."


def _noun(metric: Metric, value: float | None) -> str:
    column = metric.denominator if value is None else metric.numerator
    nouns = {"north": "north ads", "north_ec": "north ads", "boosted": "boosted ads", "value": "clicks"}
    return nouns.get(column, column.replace("_", " "))


def _cuped(metric: Metric, arm: Moments, control: Moments) -> tuple[float, float]:
    """How much of the log ratio, and of its variance, the same users' pre-period explains."""
    columns = [_WIDTH + column for column in metric.columns]
    pooled = (arm.totals + control.totals)[columns]
    if not pooled.all() or min(arm.users, control.users) < ENOUGH_USERS:
        return 0, 0
    covariate = np.zeros(2 * _WIDTH)
    covariate[columns] = (1, -1) / pooled
    variance = arm.variance(covariate) + control.variance(covariate)
    if not variance:
        return 0, 0
    covariance = sum(
        each.gradient(metric) @ each.covariance @ covariate / each.users for each in (arm, control)
    )
    imbalance = covariate @ (arm.totals / arm.users - control.totals / control.users)
    return float(covariance / variance * imbalance), float(covariance**2 / variance)
