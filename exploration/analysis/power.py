"""How many days a lift needs, from how a pilot's standard errors shrink."""

from collections.abc import Sequence
from math import expm1, log1p, sqrt
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from exploration.analysis.intervals import critical_value
from exploration.analysis.study import Report, Study

PLANNED = ("rpm", "ppc", "ctr", "cy", "nfp")
MAX_DAYS = 1000


class Forecast(NamedTuple):
    """The variance of a log ratio after t days is `daily / t + lasting`.

    What lasts is the habits of users who come back, and learning noise. More days do not remove it.
    """

    daily: float
    lasting: float

    @classmethod
    def fit(cls, variances: dict[int, float]) -> "Forecast":
        days, values = np.array(list(variances.items())).T
        scale = values.max() or 1
        (daily, lasting), _ = optimize.nnls(
            np.column_stack([np.ones(len(days)), days]), values * days / scale
        )
        return cls(float(daily * scale), float(lasting * scale))

    def se(self, day: int) -> float:
        return sqrt(self.daily / day + self.lasting)


def plan(study: Study, pilot: Sequence[Report], days: int, lift: float, power: float) -> Report:
    """From the pilot's report of each day: the days that `lift` needs, and the lift that `days` can show."""
    widths = [
        critical_value(study.settings, day, len(study.arms) - 1) + float(special.ndtri(power))
        for day in range(1, MAX_DAYS + 1)
    ]
    arms = {
        arm: {metric: _entry(_variances(pilot, arm, metric), widths, days, lift) for metric in PLANNED}
        for arm in study.arms
        if arm != study.control
    }
    asked = {"lift": lift, "power": power, "days": days, "pilot_days": len(pilot)}
    return {"name": study.name, "evidence": study.evidence, "control": study.control} | asked | {"arms": arms}


def _variances(pilot: Sequence[Report], arm: str, metric: str) -> dict[int, float]:
    entries = {report["days"]: report["arms"][arm]["metrics"][metric] for report in pilot}
    return {
        day: (entry["se"] / (1 + entry["lift"])) ** 2
        for day, entry in entries.items()
        if entry["value"] and entry["se"] is not None
    }


def _entry(variances: dict[int, float], widths: list[float], days: int, lift: float) -> Report:
    if len(variances) < 2:
        return {"days_needed": None, "detectable_lift": None, "reason": "The pilot has too little data."}
    forecast = Forecast.fit(variances)
    detectable = [width * forecast.se(day) for day, width in enumerate(widths, 1)]
    needed = next((day for day, gap in enumerate(detectable, 1) if gap <= abs(log1p(lift))), None)
    entry: Report = {"days_needed": needed, "detectable_lift": expm1(detectable[days - 1])}
    if needed is None:
        entry["reason"] = (
            f"It takes more traffic: no run of up to {MAX_DAYS:,} days shows a lift "
            f"under {expm1(min(detectable)):.1%}."
        )
    return entry
