"""A replay's control beside what its log says really happened."""

from collections import Counter
from collections.abc import Iterable, Mapping

from exploration.analysis.metrics import METRICS
from exploration.analysis.study import Report

TOTALS = ("searches", "impressions", "clicks", "revenue")


def logged_metrics(days: Iterable[Mapping[str, int]]) -> dict[str, float]:
    """Those that the log's totals give. One without prices has no revenue."""
    totals = sum(map(Counter, days), Counter[str]())
    return {
        key: metric.scale * totals[metric.numerator] / totals[metric.denominator]
        for key, metric in METRICS.items()
        if metric.numerator in totals and metric.denominator in totals
    }


def note(logged: dict[str, float], control: Report) -> str:
    gaps = [
        f"{METRICS[key].label} {value / logged[key] - 1:+.0%}"
        for key in logged
        if (value := control["metrics"][key]["value"]) is not None
    ]
    return (
        f"Control differs from what the log shows for the same days by: {', '.join(gaps)}. "
        "The wider these gaps, the less the lifts say of the real system."
    )
