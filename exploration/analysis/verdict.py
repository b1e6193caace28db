"""The checks on the data, and the decision for each arm."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from exploration.analysis.lifts import ENOUGH_USERS
from exploration.analysis.metrics import COLD_DAYS, LABELS
from exploration.analysis.study import Check, Report, Study
from exploration.config.report import ReportSettings

SRM_ALARM = 0.001
MIXED_USERS_ALARM = 0.01


def sample_ratio_p(users: Sequence[int], shares: Sequence[float]) -> float | None:
    """Chi-squared over every planned arm, so an arm that got nobody counts."""
    if len(users) < 2 or not sum(users):
        return None
    expected = np.array(shares) / sum(shares) * sum(users)
    return float(special.chdtrc(len(users) - 1, ((users - expected) ** 2 / expected).sum()))


def checks(study: Study, users: Sequence[int], srm_p: float | None, mixed_users: int) -> list[Check]:
    found = []
    if srm_p is not None:
        seen = " : ".join(f"{count:,}" for count in users)
        planned = " : ".join(f"{share:g}" for share in study.shares.values())
        detail = f"Users split {seen} ({', '.join(study.arms)}) against planned shares of {planned}"
        found.append(Check("sample_ratio", srm_p >= SRM_ALARM, f"{detail} (p = {srm_p:.2g})."))
    detail = f"Users seen in more than one arm: {mixed_users:,}."
    if mixed_users:
        detail += " Each search counts for the arm that served it."
    found.append(Check("mixed_users", mixed_users <= MIXED_USERS_ALARM * sum(users), detail))
    return found


def judge(metrics: Report, settings: ReportSettings, checks: Sequence[Check], users: int) -> tuple[str, str]:
    """The verdict and its reason. `users` counts the smaller of the arm and control."""
    if failed := [check.detail for check in checks if not check.passed]:
        return "invalid", f"A data check failed. {' '.join(failed)}"
    if users < ENOUGH_USERS:
        return "continue", f"Not enough data: a verdict needs {ENOUGH_USERS} users in each arm."
    margins = settings.margins.model_dump()
    standings = {key: standing(key, metrics[key], margin) for key, margin in margins.items()}
    if beyond := [
        f"{_quoted(key, metrics[key])} is beyond its {margins[key] * 100:g}% margin"
        for key in margins
        if standings[key] == "beyond"
    ]:
        return "stop", f"{_listed(beyond)}."
    success, better = settings.success, is_better(settings.success, metrics[settings.success])
    unsettled = [
        LABELS[key] for key in margins if standings[key] == "open" and metrics[key]["se"] is not None
    ]
    unknown = [LABELS[key] for key in dict.fromkeys((success, *margins)) if metrics[key]["se"] is None]
    clauses = []
    if metrics[success]["se"] is not None:
        clauses.append(f"{_quoted(success, metrics[success])} is {'' if better else 'not yet '}shown better")
    if better and not unsettled and not unknown:
        return (
            "ship",
            f"{clauses[0]}, and {_listed([LABELS[key] for key in margins])} are within their margins.",
        )
    if unsettled:
        clauses.append(f"{_listed(unsettled)} may still be beyond the margin")
    if unknown:
        clauses.append(f"{_listed(unknown)} cannot be compared with control")
    return "continue", f"{'; '.join(clauses)}."


def standing(key: str, entry: Report, margin: float) -> str:
    """Whether a guardrail is shown `within` its margin, shown `beyond` it, or still `open`."""
    if entry["low"] is None:
        return "open"
    ceiling = margin if key == "nfp" else np.inf
    if entry["high"] < -margin or entry["low"] > ceiling:
        return "beyond"
    return "within" if entry["low"] >= -margin and entry["high"] <= ceiling else "open"


def is_better(key: str, entry: Report) -> bool:
    return entry["low"] is not None and (entry["high"] < 0 if key == COLD_DAYS else entry["low"] > 0)


def ad_load_note(metrics: Report) -> str | None:
    """Given when ad load accounts for a quarter or more of a rise in RPM, and either is beyond chance."""
    rpm = metrics["rpm"]["lift"]
    if rpm is None or rpm <= 0:
        return None
    more = [
        f"{metrics[key]['lift']:.1%} more {what}"
        for key, what in (("ad_load", "ads"), ("nfp", "north ads"))
        if (metrics[key]["lift"] or 0) >= rpm / 4
        and any(is_better(each, metrics[each]) for each in (key, "rpm"))
    ]
    if not more:
        return None
    return (
        f"Revenue rose at least in part because more ads were shown: RPM is up {rpm:.1%} with "
        f"{_listed(more)} a search, while revenue per ad shown moved {metrics['ecpm']['lift']:+.1%}."
    )


def _quoted(key: str, entry: Report) -> str:
    return f"{LABELS[key]} at {entry['lift']:+.2%} ({entry['low']:+.2%} to {entry['high']:+.2%})"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
