"""Which explored ads turned out good, and what finding them cost."""

import numpy as np
from scipy import special

from exploration.analysis.ads import AdTally
from exploration.analysis.coldness import warmed
from exploration.analysis.study import Report
from exploration.records import MICROS

DELTA = 0.001
MATCHES = 100
CERTAINTY = 0.9
_BEST = 10


def paper_classes(first: np.ndarray, clicks: np.ndarray, impressions: np.ndarray) -> dict[str, np.ndarray]:
    gap = (clicks / impressions - first).round(12)
    return {"good": gap > DELTA, "bad": gap < -DELTA, "neutral": abs(gap) <= DELTA}


def posterior(first: np.ndarray, clicks: np.ndarray, ec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and rate of each ad's top-position CTR, from a gamma prior around its first prediction.

    The prior is as wide as these ads' clicks are scattered beyond chance.
    """
    expected = first * ec
    spread = (((clicks - expected) ** 2 - clicks) / (1 + expected)).sum()
    weight = (expected**2 / (1 + expected)).sum()
    shape = 1 / np.clip(spread / weight, 0.02, 1) if weight else 1.0
    return shape + clicks, shape / first + ec


def posterior_classes(first: np.ndarray, shape: np.ndarray, rate: np.ndarray) -> dict[str, np.ndarray]:
    good = special.gammaincc(shape, rate * (first + DELTA))
    bad = special.gammainc(shape, rate * (first - DELTA).clip(min=0))
    classes = {"good": good >= CERTAINTY, "bad": bad >= CERTAINTY, "neutral": 1 - good - bad >= CERTAINTY}
    return classes | {"undecided": ~np.any(list(classes.values()), axis=0)}


def discoveries(ads: AdTally, arm: int) -> Report:
    if reason := ads.study.lacks("boosted", "matched_pctr"):
        return {
            "explored": None,
            "paper": None,
            "posterior": None,
            "good_in_control": None,
            "best": [],
            "reason": reason,
        }
    each = {name: values[arm] for name, values in ads.each.items()}
    explored = np.flatnonzero(
        (each["boosted"] > 0) & (each["matches"] >= MATCHES) & (ads.common["matched_days"] > 1)
    )
    first, ec = each["first_pctr"][explored].clip(min=1) / MICROS, each["ec"][explored] / MICROS
    clicks, impressions = each["clicks"][explored], each["impressions"][explored]
    shape, rate = posterior(first, clicks, ec)
    classes = posterior_classes(first, shape, rate)
    good = np.flatnonzero(classes["good"])
    control = {name: ads.each[name][ads.study.baseline, explored] for name in ("clicks", "ec")}
    anyway = posterior_classes(first, *posterior(first, control["clicks"], control["ec"] / MICROS))["good"]
    floor = special.gammaincinv(shape[good], 1 - CERTAINTY) / rate[good]
    best = [
        ads.study.ad_names(int(explored[row]))
        | {
            "first_pctr": float(first[row]),
            "ctr": float(shape[row] / rate[row]),
            "low": float(special.gammaincinv(shape[row], 0.05) / rate[row]),
            "high": float(special.gammaincinv(shape[row], 0.95) / rate[row]),
            "impressions": int(impressions[row]),
            "clicks": int(clicks[row]),
            "good_in_control": bool(anyway[row]),
        }
        for row in good[np.argsort(first[good] - floor, kind="stable")[:_BEST]]
    ]
    return {
        "explored": len(explored),
        "paper": _sizes(paper_classes(first, clicks, impressions)),
        "posterior": _sizes(classes),
        "good_in_control": int(anyway[good].sum()),
        "best": best,
    }


def cost(ads: AdTally, arm: int, entry: Report) -> Report:
    """Revenue given up against control, for the arm whose entry in the report this is. A gain is negative."""
    rpm, found = entry["metrics"]["rpm"], entry["discoveries"]["posterior"]
    counts = {
        "ads_warmed": warmed(ads, arm) - warmed(ads, ads.study.baseline),
        "good_ads": found and found["good"],
    }
    keys = ("revenue", "low", "high", "per_ad_warmed", "per_good_ad")
    if rpm["lift"] is None or not rpm["value"]:
        return counts | dict.fromkeys(keys) | {"reason": rpm.get("reason", "This arm has no revenue.")}
    at_control = rpm["value"] / (1 + rpm["lift"]) * entry["searches"] / 1000
    revenue, low, high = (-rpm[key] * at_control for key in ("lift", "high", "low"))
    each = [revenue / count if count and count > 0 else None for count in counts.values()]
    reason = {"reason": "There is no such ad to divide by."} if None in each else {}
    return counts | dict(zip(keys, (revenue, low, high, *each), strict=True)) | reason


def _sizes(classes: dict[str, np.ndarray]) -> dict[str, int]:
    return {name: int(members.sum()) for name, members in classes.items()}
