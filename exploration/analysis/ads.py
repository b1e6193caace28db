"""Running totals for each ad, and the counts that depend on how cold an ad was on the day."""

from typing import Any

import numpy as np
import pyarrow as pa

from exploration.analysis.study import Study
from exploration.records import AD_MEASURES, MICROS

FATES = ("impressions", "filtered", "under_reserve", "outranked", "out_of_budget")
FUNNEL = ("eligible", "boosts", "cleared", "boosted", "boosted_clicks")
BY_COLDNESS = ("matches", "predicted", "clicks", "squared_error", "squared_prediction")
# Where the bins of n meet, as multiples of n_th. The first bin holds only ads that were never shown.
EDGES = np.array([1e-12, 0.02, 0.1, 0.4, 1, 4, 20])

_COMMON = (
    "prior_ec",  # n when the experiment began, in millionths
    "known_days",  # from its first match to day 1
    "seen_days",  # those of them on which it was matched
    "matched_days",  # since day 1
    "cohort",  # 1 if it was cold and persistent when the experiment began
)
_SUMMED = ("ec", "matches", "impressions", "clicks", "boosted")
_EACH_ARM = (*_SUMMED, "even_ec", "first_pctr", "cold_days")


class AdTally:
    """`common` holds a number for each ad, and `each` one for each arm and ad."""

    def __init__(self, study: Study) -> None:
        self.study = study
        arms, bins = len(study.arms), len(EDGES) + 1
        self.common = {name: np.zeros(0, np.int64) for name in _COMMON}
        self.each = {name: np.zeros((arms, 0), np.int64) for name in _EACH_ARM}
        self.counts = {
            "cold_fates": np.zeros((arms, len(FATES))),
            "funnel": np.zeros((arms, len(FUNNEL))),
            "by_coldness": np.zeros((arms, len(BY_COLDNESS), bins)),
            "cold": np.zeros((arms, 0)),  # of the cohort, after each day
            "own_cold": np.zeros((arms, 0)),
        }

    @property
    def threshold(self) -> float:
        return self.study.settings.n_th * MICROS

    @property
    def cohort(self) -> np.ndarray:
        return self.common["cohort"] > 0

    def n(self) -> np.ndarray:
        """As each arm's ad server sees it, in millionths."""
        ec = self.each["ec"]
        return self.common["prior_ec"] + (ec if self.study.isolated else np.broadcast_to(ec.sum(0), ec.shape))

    def own_n(self) -> np.ndarray:
        """As if each arm had an equal share of the traffic and only its own impressions counted."""
        return self.common["prior_ec"] + self.each["even_ec"]

    def add(self, day: int, totals: pa.Table) -> None:
        rows = {name: totals[name].to_numpy() for name in ("arm", "ad", *AD_MEASURES)}
        self._grow(int(rows["ad"].max(initial=-1)) + 1)
        matched = np.zeros(len(self.cohort), bool)
        matched[rows["ad"][rows["matches"] > 0]] = True
        if not self.counts["cold"].size:
            self._watch(matched, opening=day > 0)
        if day <= 0:
            np.add.at(self.common["prior_ec"], rows["ad"], rows["ec"])
            return
        self.common["matched_days"] += matched
        n = self.n()
        for arm in range(len(self.study.arms)):
            mine = np.flatnonzero(rows["arm"] == arm)
            mine = mine[np.argsort(rows["ad"][mine])]
            own = {name: column[mine] for name, column in rows.items()}
            self._count(arm, own, n[arm, own["ad"]])
            self._accumulate(arm, day, own)
        self._close_day()

    def tables(self) -> tuple[pa.Table, dict[str, Any]]:
        each = {f"{name} {arm}": row for name, rows in self.each.items() for arm, row in enumerate(rows)}
        return pa.table(self.common | each), {name: counts.tolist() for name, counts in self.counts.items()}

    def restore(self, table: pa.Table, counts: dict[str, Any]) -> None:
        arms = range(len(self.study.arms))
        self.common = {name: table[name].to_numpy().copy() for name in _COMMON}
        self.each = {
            name: np.stack([table[f"{name} {arm}"].to_numpy() for arm in arms]) for name in _EACH_ARM
        }
        self.counts = {name: np.array(values, float) for name, values in counts.items()}

    def _grow(self, ads: int) -> None:
        if (more := ads - len(self.cohort)) > 0:
            self.common = {name: np.pad(values, (0, more)) for name, values in self.common.items()}
            self.each = {name: np.pad(values, ((0, 0), (0, more))) for name, values in self.each.items()}

    def _watch(self, matched: np.ndarray, opening: bool) -> None:
        """Persistent ads are matched on day 1, and on half or more of the days since their first match."""
        ads = self.common
        ads["seen_days"] += matched
        ads["known_days"] += ads["seen_days"] > 0
        if opening:
            persistent = matched & (2 * ads["seen_days"] >= ads["known_days"])
            ads["cohort"][persistent & (ads["prior_ec"] < self.threshold)] = 1

    def _count(self, arm: int, rows: dict[str, np.ndarray], n: np.ndarray) -> None:
        self.counts["cold_fates"][arm] += [rows[fate][n < self.threshold].sum() for fate in FATES]
        self.counts["funnel"][arm] += [rows[stage].sum() for stage in FUNNEL]
        predicted, clicks = rows["predicted"] / MICROS, rows["clicks"]
        # Clicks are close to Poisson, so taking them off the square leaves the model's own error.
        error = (clicks - predicted) ** 2 - clicks
        bins = np.searchsorted(EDGES * self.threshold, n, side="right")
        self.counts["by_coldness"][arm] += [
            np.bincount(bins, weights, len(EDGES) + 1)
            for weights in (rows["matches"], predicted, clicks, error, predicted**2)
        ]

    def _accumulate(self, arm: int, day: int, rows: dict[str, np.ndarray]) -> None:
        ad = rows["ad"]
        first = (self.each["matches"][arm, ad] == 0) & (rows["matches"] > 0)
        self.each["first_pctr"][arm, ad[first]] = rows["matched_pctr"][first] // rows["matches"][first]
        for name in _SUMMED:
            self.each[name][arm, ad] += rows[name]
        self.each["even_ec"][arm, ad] += self._evened(arm, day, rows)

    def _evened(self, arm: int, day: int, rows: dict[str, np.ndarray]) -> np.ndarray:
        """The day's EC at an equal split of the traffic.

        Scaling alone would leave a small arm noisier, and noise carries ads over a threshold. So every
        arm is first thinned to the smallest one's share.
        """
        shares = np.array(list(self.study.shares.values()))
        if shares.min() == shares.max():
            return rows["ec"]
        kept = np.random.default_rng([day, arm]).binomial(rows["impressions"], shares.min() / shares[arm])
        return (rows["ec"] * (kept / rows["impressions"].clip(min=1)) * shares.mean() / shares.min()).astype(
            int
        )

    def _close_day(self) -> None:
        own_cold = (self.own_n() < self.threshold) & self.cohort
        self.each["cold_days"] += own_cold
        for name, cold in ("cold", (self.n() < self.threshold) & self.cohort), ("own_cold", own_cold):
            self.counts[name] = np.column_stack([self.counts[name], cold.sum(axis=1)])
