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

# A shift in a model fades by about a fifth a day. So most of its variance stays in the mean of two weeks,
# and only longer runs average it away.
_LASTING_SHARE, _LASTING_DAYS = 0.8, 14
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
    scale = np.sqrt(weight / weight.mean())
    effects = np.column_stack([np.ones(len(days)), day, exploring])
    fit, _, rank, _ = np.linalg.lstsq(effects * scale[:, None], log_ratio * scale)
    if (freedom := len(days) - rank) < 1:
        return 0, 0
    scatter = (((log_ratio - effects @ fit) * scale) ** 2).sum() / freedom
    chance, lasting = np.average(sampling, weights=weight), _LASTING_SHARE * min(1, _LASTING_DAYS / len(days))
    return float((scatter - chance) * lasting), float(chance * sqrt(2 / freedom) * lasting)
