"""What another epsilon or sampling rule would have done to the metrics of logged searches."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
from scipy import special

from exploration.analysis import estimators
from exploration.analysis.actions import Logged
from exploration.analysis.estimators import Estimate
from exploration.analysis.intervals import studentised
from exploration.analysis.metrics import METRICS, Metric
from exploration.analysis.study import Report
from exploration.errors import UserError

LEAVES_OUT = (
    "These estimates leave out learning: they hold pCTRs, n and bids as they were logged, so they show what "
    "exploring costs on the day, and not what it teaches for later days."
)
LEAST_SEARCHES = 100
_CRITICAL = float(special.ndtri(0.975))
_ROUNDING = 1e-4
_ALARM = 5  # standard errors


def logged_epsilon(logged: Logged) -> np.ndarray:
    """By search: the chance of the coin on its day, which the searches where it did not come up tell."""
    if bad := np.sum(~(logged.propensity > 0)):
        raise UserError(f"{bad:,} search(es) have an empty propensity, or 0, so they cannot be weighed.")
    epsilon = np.ones(len(logged.coin))
    for day in np.unique(logged.day):
        if len(tails := logged.propensity[(logged.day == day) & ~logged.coin]):
            if np.ptp(tails) > _ROUNDING:
                raise UserError(
                    "Where the coin did not come up, the propensity should be 1 - epsilon, but on one day "
                    f"it runs from {tails.min():g} to {tails.max():g}."
                )
            epsilon[logged.day == day] = 1 - tails[0]
    due, spread = epsilon.sum(), np.sqrt(epsilon @ (1 - epsilon))
    if abs(logged.coin.sum() - due) > _ALARM * spread + 1 or not epsilon[logged.coin].all():
        raise UserError(
            f"The coin came up on {logged.coin.sum():,} searches, where the propensities lead to expect "
            f"{due:,.0f}. Either they are wrong, or the log is not a fair sample of the searches."
        )
    return epsilon


def weights_for(logged: Logged, old: np.ndarray, epsilon: float | None, r_max: int | None) -> np.ndarray:
    """`r_max` is the new sampling rule's, or None if the logged rule stays. Refuses without support."""
    new = old if epsilon is None else np.full(len(old), epsilon)
    if new.any() and not (old.all() and logged.boosts.any()):
        refuse("the arm never explored, at least on some day, so nothing shows what exploring does")
    if (new < 1)[old == 1].any():
        refuse("the coin always came up, so nothing shows a search on which it does not")
    coin = logged.coin
    weights = np.divide(1 - new, logged.propensity, where=~coin, out=np.zeros(len(coin)))
    if r_max is None:
        weights[coin] = new[coin] / old[coin]
    else:
        _check_sampling(logged, old, r_max)
        weights[coin] = (new * logged.chance / logged.propensity)[coin]
    needed = {
        "the coin came up": coin if new.any() else None,
        "the coin did not come up": ~coin if (new < 1).any() else None,
        "ads were sampled": coin & (logged.eligible > r_max) if r_max and new.any() else None,
    }
    for what, rows in needed.items():
        if rows is not None and (size := estimators.effective_sample_size(weights[rows])) < LEAST_SEARCHES:
            refuse(
                f"the searches on which {what} have an effective sample size of {size:.0f}, "
                f"and {LEAST_SEARCHES} are needed"
            )
    return weights


def _check_sampling(logged: Logged, old: np.ndarray, r_max: int) -> None:
    coin, most = logged.coin, int(logged.boosts.max())
    sampled = coin & (logged.boosts < logged.eligible)
    if (logged.boosts > logged.eligible).any():
        refuse("some boosted ads have no boost_probability, so it does not say which ads were eligible")
    if sampled.any() and np.mean(logged.propensity[sampled] > old[sampled] * (1 - _ROUNDING)) > 0.5:
        refuse("its propensities are those of the coin alone, and say nothing of how ads were sampled")
    # Only sampling with replacement ever gives a smaller set than it could.
    fewest = 1 if (logged.boosts < np.minimum(logged.eligible, most))[coin].any() else most
    if not fewest <= r_max <= most and (logged.eligible[coin] > min(r_max, most)).any():
        refuse(f"it never boosts just {r_max} ad(s) where more are eligible")


def refuse(reason: str) -> NoReturn:
    raise UserError(f"The log has no support for this question: {reason}.")


def estimates(logged: Logged, weights: np.ndarray, unsupported: dict[str, str]) -> Report:
    _, users = np.unique(logged.user, return_inverse=True)
    if (count := int(users.max()) + 1) < LEAST_SEARCHES:
        refuse(f"it has {count} user(s), and intervals need {LEAST_SEARCHES}")
    rewards, baseline, critical = logged.rewards, logged.baseline, studentised(_CRITICAL, count - 1)
    methods: dict[str, Callable[[str], Estimate]] = {
        "ips": lambda name: estimators.ips(weights, rewards[name]),
        "snips": lambda name: estimators.snips(weights, rewards[name]),
        "dr": lambda name: estimators.doubly_robust(weights, rewards[name], baseline[name], baseline[name]),
    }

    def bounds(estimate: Estimate, scale: float = 1, shift: float = 0) -> Report:
        value, se = estimate.value * scale + shift, estimate.standard_error(users) * scale
        return {"value": value, "se": se, "low": value - critical * se, "high": value + critical * se}

    def entry(metric: Metric) -> Report:
        lack = unsupported.get(metric.numerator) or unsupported.get(metric.denominator)
        before = None if lack else _ratio(metric, lambda name: estimators.mean(rewards[name]))
        after = {name: before and _ratio(metric, method) for name, method in methods.items()}
        if not (before and before.value and all(after.values())):
            reason = lack or f"The searches have no {metric.numerator}, or no {metric.denominator}."
            return dict.fromkeys(("logged", *methods)) | {"reason": reason}
        return {"logged": before.value * metric.scale} | {
            name: bounds(each, metric.scale) | {"lift": bounds(each.over(before), shift=-1)}
            for name, each in after.items()
            if each
        }

    return {
        "searches": len(users),
        "users": count,
        "explored": int(logged.coin.sum()),
        "effective_sample_size": estimators.effective_sample_size(weights),
        "largest_weight": float(weights.max()),
        "metrics": {key: entry(metric) for key, metric in METRICS.items()},
    }


def _ratio(metric: Metric, estimate: Callable[[str], Estimate]) -> Estimate | None:
    if metric.denominator == "searches":  # no policy changes their number
        return estimate(metric.numerator)
    denominator = estimate(metric.denominator)
    return estimate(metric.numerator).over(denominator) if denominator.value > 0 else None
