"""A report from paired reruns, whose intervals come from how the lifts differ between seeds."""

from collections.abc import Sequence

import numpy as np

from exploration.analysis import verdict
from exploration.analysis.intervals import critical_value, studentised
from exploration.analysis.lifts import estimate, undefined
from exploration.analysis.study import Report, Study


def over_seeds(study: Study, runs: Sequence[Report], oracle: str | None = None) -> Report:
    """Each run is one seed's report. Only its values are used, never its own errors."""
    settings = study.settings.model_copy(update={"sequential": False})
    critical = studentised(critical_value(settings, 1, len(study.arms) - 1), max(len(runs) - 1, 1))
    arms = {name: _arm(study, runs, name, critical) for name in runs[0]["arms"]}
    notes = [
        f"Intervals are {settings.confidence:.0%}, from {len(runs)} seeds. "
        "Every arm saw all of the same searches and click draws, and learned on its own."
    ]
    if oracle:
        notes += _regret(arms, study.control, oracle)
    return {
        "name": study.name,
        "evidence": study.evidence,
        "control": study.control,
        "days": runs[0]["days"],
        "seeds": len(runs),
        "srm_p": None,
        "srm_p_reason": "Users are not split: every arm serves them all.",
        "notes": [*notes, *study.notes],
        "assumptions": list(study.assumptions),
        "arms": arms,
    }


def _arm(study: Study, runs: Sequence[Report], name: str, critical: float) -> Report:
    mine, control = ([run["arms"][arm] for run in runs] for arm in (name, study.control))
    metrics = {
        key: _metric(
            [arm["metrics"][key] for arm in mine], [arm["metrics"][key] for arm in control], critical
        )
        for key in mine[0]["metrics"]
    }
    sizes = {size: round(np.mean([arm[size] for arm in mine])) for size in ("searches", "users")}
    curves = [arm["cold_fraction"] for arm in mine if arm["cold_fraction"]]
    entry = sizes | {"metrics": metrics, "cold_fraction": np.mean(curves, 0).tolist() if curves else None}
    if not curves:
        entry["cold_fraction_reason"] = mine[0]["cold_fraction_reason"]
    if name == study.control:
        reason = "This is the control arm."
        metrics |= {
            key: undefined(m["value"], reason) for key, m in metrics.items() if m["value"] is not None
        }
        return entry | {"verdict": None, "reason": reason, "notes": []}
    decision, reason = verdict.judge(metrics, study.settings, [], sizes["users"])
    return entry | {
        "verdict": decision,
        "reason": reason,
        "notes": [*filter(None, [verdict.ad_load_note(metrics)])],
    }


def _metric(mine: list[Report], control: list[Report], critical: float) -> Report:
    if lacking := next((entry for entry in mine if entry["value"] is None), None):
        return undefined(None, lacking["reason"])
    values = np.array([entry["value"] for entry in mine])
    baseline = np.array([entry["value"] or 0 for entry in control])
    if not baseline.all():
        return undefined(float(values.mean()), "Control has none.")
    ratio = values.sum() / baseline.sum()
    if len(values) < 2:
        return undefined(float(values.mean()), "An interval needs two seeds.") | {"lift": float(ratio - 1)}
    se = (values - ratio * baseline).std(ddof=1) / np.sqrt(len(values)) / baseline.mean()
    entry = estimate(float(values.mean()), float(ratio - 1), float(se), critical)
    return entry | {"by_seed": (values / baseline - 1).tolist()}


def _regret(arms: dict[str, Report], control: str, oracle: str) -> list[str]:
    """Adds each arm's `regret`: the value per 1,000 searches that it forgoes by not knowing the true CTR."""
    values = {name: arm["metrics"]["value"]["value"] for name, arm in arms.items()}
    for name, arm in arms.items():
        arm["regret"] = values[oracle] - values[name]
    if (most := arms[control]["regret"]) <= 0:
        return []
    shares = [
        f"{name} {1 - arm['regret'] / most:.0%}"
        for name, arm in arms.items()
        if name not in (control, oracle)
    ]
    note = f"Control's regret is {most:.3g} in value per 1,000 searches."
    return [f"{note} Share of it won back: {', '.join(shares)}." if shares else note]
