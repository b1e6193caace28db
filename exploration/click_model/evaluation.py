"""How good predictions are, on all ads and by how cold they are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy


class Scored(NamedTuple):
    """Rows of impressions with their predictions, at the position shown."""

    pctr: np.ndarray
    impressions: np.ndarray
    clicks: np.ndarray
    n: np.ndarray
    """The ad's position-weighted impressions, as known when it was scored."""

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored(*(column[rows] for column in self))

    def log_loss(self) -> float:
        p = np.clip(self.pctr, 1e-9, 1 - 1e-9)
        return -float(
            np.sum(xlogy(self.clicks, p) + xlogy(self.impressions - self.clicks, 1 - p))
            / self.impressions.sum()
        )

    def calibration(self) -> float:
        """Predicted over actual clicks."""
        return float(np.sum(self.pctr * self.impressions) / self.clicks.sum())

    def auc(self) -> float:
        _, tie = np.unique(self.pctr, return_inverse=True)
        hits, misses = np.bincount(tie, self.clicks), np.bincount(tie, self.impressions - self.clicks)
        return float(np.sum(hits * (np.cumsum(misses) - misses / 2)) / (hits.sum() * misses.sum()))

    def segments(self, n_th: float) -> Iterator[tuple[str, "Scored"]]:
        """Frozen ads have no history, and count as cold too. Segments with one outcome are left out."""
        masks = {"all": self.n >= 0, "frozen": self.n == 0, "cold": self.n < n_th, "warm": self.n >= n_th}
        for name, rows in masks.items():
            if 0 < self.clicks[rows].sum() < self.impressions[rows].sum():
                yield name, self.take(rows)

    def binned(self, bins: np.ndarray) -> tuple[np.ndarray, ...]:
        """Impressions, predicted clicks and clicks of each bin."""
        return tuple(
            np.bincount(bins, v) for v in (self.impressions, self.pctr * self.impressions, self.clicks)
        )


def metrics(scored: Scored, n_th: float) -> dict[str, float]:
    """Named the same wherever a model is judged: `log_loss`, `auc_cold`, `calibration_frozen` and so on."""
    found: dict[str, float] = {}
    for segment, rows in scored.segments(n_th):
        values = {
            "log_loss": rows.log_loss(),
            "auc": rows.auc(),
            "calibration": rows.calibration(),
            "impressions": float(rows.impressions.sum()),
        }
        found |= {name if segment == "all" else f"{name}_{segment}": value for name, value in values.items()}
    return found
