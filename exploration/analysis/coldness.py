"""How fast cold ads warm, and the paper's figures about them."""

from itertools import pairwise
from math import sqrt

import numpy as np

from exploration.analysis.ads import EDGES, FATES, FUNNEL, AdTally
from exploration.analysis.intervals import studentised
from exploration.analysis.lifts import estimate, undefined
from exploration.analysis.study import Report

_ENOUGH_CLICKS = 50
_NO_COHORT = "No ad was cold and persistent when the experiment began."


def cold_days(ads: AdTally, arm: int, critical: float) -> Report:
    """The area under f(t). Each ad is compared with itself in control, so the ad is the unit."""
    mine, control = ads.each["cold_days"][[arm, ads.study.baseline]][:, ads.cohort]
    if not len(mine):
        return undefined(None, _NO_COHORT)
    value, baseline = float(mine.mean()), float(control.mean())
    if arm == ads.study.baseline:
        return undefined(value, "This is the control arm.")
    if len(mine) < 2 or not baseline:
        return undefined(value, "Not enough data: too few ads stayed cold in control.")
    ratio = value / baseline
    # One more ad that differs by a day, so that seeing none differ does not read as certainty.
    se = sqrt((mine - ratio * control).var(ddof=1) * len(mine) + 1) / len(mine) / baseline
    return estimate(value, ratio - 1, se, studentised(critical, len(mine) - 1))


def cold_fractions(ads: AdTally, arm: int) -> Report:
    """f(t) from day 0."""
    if not (size := ads.cohort.sum()):
        return {"cold_fraction": None, "own_cold_fraction": None, "cold_fraction_reason": _NO_COHORT}
    return {
        f"{name}_fraction": [1.0, *(ads.counts[name][arm] / size).tolist()] for name in ("cold", "own_cold")
    }


def warmed(ads: AdTally, arm: int) -> int:
    """How many cold ads the arm's own impressions warmed, those that arrived since day 1 included."""
    return int(((ads.common["prior_ec"] < ads.threshold) & (ads.own_n()[arm] >= ads.threshold)).sum())


def by_coldness(ads: AdTally, arm: int) -> list[Report]:
    """Matches and the model's error, by the ad's n on the morning of the match."""
    edges = [0.0, 0.0, *(EDGES[1:] * ads.study.settings.n_th).tolist(), None]
    return [
        {"n_from": low, "n_to": high, "matches": int(matches), "clicks": int(clicks)}
        | _errors(predicted, clicks, squared / (scale or 1), ads.study.lacks("predicted"))
        for (low, high), (matches, predicted, clicks, squared, scale) in zip(
            pairwise(edges), ads.counts["by_coldness"][arm].T.tolist(), strict=True
        )
    ]


def persistence(ads: AdTally, days: int) -> list[int]:
    """How many cold ads were matched on exactly 1, 2, ... days."""
    matched_days = ads.common["matched_days"][ads.common["prior_ec"] < ads.threshold]
    return np.bincount(matched_days, minlength=days + 1)[1:].tolist()


def cold_fates(ads: AdTally, arm: int) -> Report:
    """What became of cold ads' matches."""
    if reason := ads.study.lacks("filtered", "under_reserve", "outranked"):
        return {"cold_fates": None, "cold_fates_reason": reason}
    names = ("shown", *FATES[1:])
    return {"cold_fates": dict(zip(names, map(int, ads.counts["cold_fates"][arm]), strict=True))}


def funnel(ads: AdTally, arm: int) -> Report:
    names = ("eligible", "boosted", "cleared", "shown", "clicked")
    stages: Report = {
        name: None if ads.study.lacks(column) else int(count)
        for name, column, count in zip(names, FUNNEL, ads.counts["funnel"][arm], strict=True)
    }
    return stages | ({"reason": reason} if (reason := ads.study.lacks(*FUNNEL)) else {})


def _errors(predicted: float, clicks: float, squared: float, lack: str | None) -> Report:
    if lack or min(predicted, clicks) < _ENOUGH_CLICKS:
        return {"bias": None, "error": None, "reason": lack or "Not enough data: too few clicks."}
    return {"bias": predicted / clicks - 1, "error": sqrt(max(squared, 0))}
