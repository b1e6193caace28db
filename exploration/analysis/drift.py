"""Learning noise: how far arms that learn on their own drift apart by chance.

It has two parts. An ad that is lucky in one arm changes that arm's pages for its queries, which shows in
how the arms differ from query to query. And a refit moves all of an arm's predictions at once, which shows
only in how they differ from day to day. docs/statistics.md has the reasoning and the evidence.
"""

from collections.abc import Sequence
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from exploration.analysis.ledger import Ledger, union
from exploration.analysis.lifts import Moments, comparable, sampling_variance
from exploration.analysis.metrics import COLUMNS, METRICS

# A shift in a model fades by about a fifth a day. So most of its variance stays in the mean of two weeks,
# and only longer runs average it away.
_LASTING_SHARE, _LASTING_DAYS = 0.8, 14
# These hold no click noise, so they show a shift far more precisely than the others do.
_MARKERS = ("nfp", "ad_load")
_LARGEST_LEVERAGE = 0.5
_ENOUGH_QUERIES = 10
_SEARCHES, _BOOSTED = COLUMNS.index("searches"), COLUMNS.index("boosted")

Variances = dict[str, float]
"""Of the log ratio of an arm to control, by metric."""


class Gap(NamedTuple):
    """One metric of one arm against control, on one day."""

    day: int
    weight: float
    log_ratio: float
    sampling: float  # its variance, with the user as the unit
    exploring: float  # how many more boosted ads the arm showed to a search


Gaps = dict[str, list[Gap]]
"""By metric."""


def gaps_of(day: int, arm: Moments, control: Moments) -> dict[str, Gap]:
    gaps = {}
    exploring = (arm.value(METRICS["boosted"]) or 0) - (control.value(METRICS["boosted"]) or 0)
    for key, metric in METRICS.items():
        if comparable(metric, arm, control):
            (above, below), (base_above, base_below) = (
                each.totals[metric.columns] for each in (arm, control)
            )
            log_ratio = log(above / below / (base_above / base_below))
            sampling = sampling_variance(metric, arm, control)
            gaps[key] = Gap(day, below + base_below, log_ratio, sampling, exploring * (key != "boosted"))
    return gaps


def variances(arm: Ledger, control: Ledger, gaps: Gaps, since: int = 1) -> Variances:
    """What learning adds to sampling error, given the arms' totals by query from day `since` on."""
    across, shifts = _across_queries(arm, control), _shifts(gaps)
    return {
        key: max(across[key] - _sampling([gap for gap in days if gap.day >= since]), 0) + shifts[key]
        for key, days in gaps.items()
    }


def _across_queries(arm: Ledger, control: Ledger) -> Variances:
    """The jackknife's variance, leaving out one query at a time. It includes sampling error."""
    keys = union([arm.keys, control.keys])
    sums = [each.at(keys) for each in (arm, control)]
    mine, theirs = (each / each.sum(axis=0).clip(min=1) for each in sums)
    shares, exploring, found = (mine + theirs) / 2, _exploring(*sums), {}
    for key, metric in METRICS.items():
        above, below = metric.columns
        pull = mine[:, above] - mine[:, below] - theirs[:, above] + theirs[:, below]
        if exploring is not None and key != "boosted":
            # What boosts really do to a query depends on how many it got, and on how much room it had.
            effects = np.column_stack([shares[:, _SEARCHES], shares[:, above], exploring])
            pull, _ = _unexplained(pull, effects, 1 / shares[:, _SEARCHES])
        found[key] = float(((pull / (1 - shares[:, above].clip(max=_LARGEST_LEVERAGE))) ** 2).sum())
    return found


def _exploring(arm: np.ndarray, control: np.ndarray) -> np.ndarray | None:
    """Each query's part in the gap in boosted ads a search, unless that gap could itself be noise."""
    mine, theirs = (each[:, _BOOSTED] / max(each[:, _SEARCHES].sum(), 1) for each in (arm, control))
    less, more = sorted([mine.sum(), theirs.sum()])
    return mine - theirs if more > 2 * less and len(arm) >= _ENOUGH_QUERIES else None


def _unexplained(values: np.ndarray, effects: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """The residuals of a weighted regression, and their degrees of freedom."""
    scale = np.sqrt(weights)
    fit, _, rank, _ = np.linalg.lstsq(effects * scale[:, None], values * scale)
    return values - effects @ fit, len(values) - int(rank)


def _sampling(days: Sequence[Gap]) -> float:
    total = sum(gap.weight for gap in days)
    return sum((gap.weight / total) ** 2 * gap.sampling for gap in days)


def _shifts(gaps: Gaps) -> Variances:
    """Where clicks make a metric's scatter uncertain, it is believed only as far as a marker bears it out."""
    scatters = {key: _scatter(days) for key, days in gaps.items()}
    marked = max(
        (excess - 1.5 * error for key, (excess, error) in scatters.items() if key in _MARKERS), default=0
    )
    return {key: max(min(excess, marked), excess - 3 * error, 0) for key, (excess, error) in scatters.items()}


def _scatter(days: Sequence[Gap]) -> tuple[float, float]:
    """What the gaps' scatter beyond sampling error adds to their mean's variance, and the error of that.

    Real effects are taken out first: what is learned grows with time, and what boosts do on the day follows
    how many were shown.
    """
    day, weight, log_ratio, sampling, exploring = np.array(days).T
    residuals, freedom = _unexplained(
        log_ratio, np.column_stack([np.ones(len(days)), day, exploring]), weight
    )
    if freedom < 1:
        return 0, 0
    scatter = np.average(residuals**2, weights=weight) * len(days) / freedom
    chance, lasting = np.average(sampling, weights=weight), _LASTING_SHARE * min(1, _LASTING_DAYS / len(days))
    return float((scatter - chance) * lasting), float(chance * sqrt(2 / freedom) * lasting)
