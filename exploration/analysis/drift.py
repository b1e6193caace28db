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
from exploration.analysis.metrics import METRICS

# About how long a shift in a model lasts: within this span, more days do not average it away.
_LASTING_DAYS = 14
# These hold no click noise, so they show a shift far more precisely than the others do.
_MARKERS = ("nfp", "ad_load")
_LARGEST_LEVERAGE = 0.5

Variances = dict[str, float]
"""Of the log ratio of an arm to control, by metric."""


class Gap(NamedTuple):
    """One metric of one arm against control, on one day."""

    day: int
    weight: float
    log_ratio: float
    sampling: float  # its variance, with the user as the unit


Gaps = dict[str, list[Gap]]
"""By metric."""


def gaps_of(day: int, arm: Moments, control: Moments) -> dict[str, Gap]:
    gaps = {}
    for key, metric in METRICS.items():
        if comparable(metric, arm, control):
            (above, below), (base_above, base_below) = (
                each.totals[metric.columns] for each in (arm, control)
            )
            log_ratio = log(above / below / (base_above / base_below))
            gaps[key] = Gap(day, below + base_below, log_ratio, sampling_variance(metric, arm, control))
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
    mine, theirs = (each.at(keys) / each.sums.sum(axis=0).clip(min=1) for each in (arm, control))
    found = {}
    for key, metric in METRICS.items():
        above, below = metric.columns
        pull = mine[:, above] - mine[:, below] - theirs[:, above] + theirs[:, below]
        leverage = ((mine[:, above] + theirs[:, above]) / 2).clip(max=_LARGEST_LEVERAGE)
        found[key] = float(((pull / (1 - leverage)) ** 2).sum())
    return found


def _sampling(days: Sequence[Gap]) -> float:
    total = sum(gap.weight for gap in days)
    return sum((gap.weight / total) ** 2 * gap.sampling for gap in days)


def _shifts(gaps: Gaps) -> Variances:
    """Where clicks make a metric's scatter uncertain, it is believed only as far as a marker bears it out."""
    scatters = {key: _scatter(days) for key, days in gaps.items()}
    marked = max((scatters[key][0] for key in _MARKERS if key in scatters), default=0)
    return {key: max(min(excess, marked), excess - 3 * error, 0) for key, (excess, error) in scatters.items()}


def _scatter(days: Sequence[Gap]) -> tuple[float, float]:
    """The daily gaps' variance beyond sampling error, and the standard error of that.

    It is taken around a straight line, because a real effect of learning grows with time.
    """
    if (freedom := len(days) - 2) < 1:
        return 0, 0
    day, weight, log_ratio, sampling = np.array(days).T
    residuals = log_ratio - np.polyval(np.polyfit(day, log_ratio, 1, w=np.sqrt(weight)), day)
    scatter = np.average(residuals**2, weights=weight) * len(days) / freedom
    chance, lasting = np.average(sampling, weights=weight), min(1, _LASTING_DAYS / len(days))
    return float((scatter - chance) * lasting), float(chance * sqrt(2 / freedom) * lasting)
