"""How many standard errors wide an interval must be."""

from math import exp, inf, log, sqrt

from scipy import special

from exploration.config.report import ReportSettings

_LARGEST_EXPONENT = 30


def critical_value(settings: ReportSettings, day: int, comparisons: int) -> float:
    """For a report on `day` that compares this many arms with control (Bonferroni's correction)."""
    alpha = (1 - settings.confidence) / max(comparisons, 1)
    if not settings.sequential:
        return float(-special.ndtri(alpha / 2))
    # Robbins' normal mixture, with the mixing variance that makes it tightest on the horizon.
    tightest = -special.lambertw(-(alpha**2) / exp(1), -1).real - 1
    information = tightest * max(day, 1) / settings.horizon_days
    return sqrt((1 + 1 / information) * log((1 + information) / alpha**2))


def studentised(critical: float, freedom: float = inf) -> float:
    """Widened for a standard error that was itself estimated from few units."""
    return float(-special.stdtrit(freedom, special.ndtr(-critical)))


def interval(lift: float, se: float, critical: float) -> tuple[float, float]:
    """Symmetric in the logarithm of the ratio, which keeps its coverage when clicks are few."""
    ratio = 1 + lift
    if ratio <= 0:
        return -1.0, lift + critical * se
    factor = exp(min(critical * se / ratio, _LARGEST_EXPONENT))
    return ratio / factor - 1, ratio * factor - 1
