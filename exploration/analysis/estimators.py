"""Off-policy estimates of a mean reward. A weight is a logged action's new chance over its old one."""

from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    value: float
    influence: np.ndarray
    """What each row adds to the estimate's error, to first order."""

    def over(self, other: "Estimate") -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, (self.influence - ratio * other.influence) / other.value)

    def standard_error(self, users: np.ndarray) -> float:
        """With the user as the unit. `users` numbers each row's from 0."""
        sums = np.bincount(users, self.influence)
        return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)))


def mean(values: np.ndarray) -> Estimate:
    value = float(values.mean(dtype=float))
    return Estimate(value, (values - np.float64(value)) / len(values))


def ips(weights: np.ndarray, rewards: np.ndarray) -> Estimate:
    return mean(weights * rewards)


def snips(weights: np.ndarray, rewards: np.ndarray) -> Estimate:
    return ips(weights, rewards).over(mean(weights))


def doubly_robust(
    weights: np.ndarray, rewards: np.ndarray, predicted: np.ndarray, expected: np.ndarray
) -> Estimate:
    """A model gives `predicted` for the logged action, and `expected` over the new policy's actions."""
    return mean(expected + weights * (rewards - predicted))


def effective_sample_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
