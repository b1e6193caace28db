"""The running totals that a report is made from. Adding a day costs the same however many came before."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import pyarrow as pa

from exploration.analysis import drift
from exploration.analysis.ads import AdTally
from exploration.analysis.intervals import critical_value
from exploration.analysis.ledger import Ledger, ledgers, merged
from exploration.analysis.lifts import Moments, comparable, compare, missing, undefined
from exploration.analysis.metrics import METRICS
from exploration.analysis.study import Report, Study
from exploration.records import Totals

TABLES = ("user_totals", "query_totals", "ad_totals")
"""Those of a day's totals that a tally reads."""


class Tally:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.day = 0
        self.before = Ledger.empty()
        self.users: dict[tuple[int, ...], Ledger] = defaultdict(Ledger.empty)  # by arm and device
        self.queries: dict[tuple[int, ...], Ledger] = defaultdict(Ledger.empty)  # by arm
        self.ads = AdTally(study)
        self.days: list[list[Report]] = [[] for _ in study.arms]
        self.scatter: list[list[Report]] = [[] for _ in study.arms]

    @classmethod
    def of(cls, study: Study, days: Iterable[tuple[int, Totals]]) -> Self:
        tally = cls(study)
        for day, totals in days:
            tally.add(day, totals)
        return tally

    def add(self, day: int, totals: Totals) -> None:
        """Days come in order, and those up to 0 are the pre-period."""
        if self.day and day <= self.day:
            raise ValueError(f"day {day} cannot follow day {self.day}")
        self.ads.add(day, totals["ad_totals"])
        users = ledgers(totals["user_totals"], "user_key", ("arm", "device"))
        if day <= 0:
            if self.study.settings.cuped:
                self.before = merged([self.before, *users.values()])
            return
        self.day = day
        queries = ledgers(totals["query_totals"], "query", ("arm",)) if self.study.isolated else {}
        for running, today in (self.users, users), (self.queries, queries):
            for key, ledger in today.items():
                running[key] = merged([running[key], ledger])
        self._record_day(users, queries)

    def drift(self, arm: int) -> dict[str, float]:
        """The variance that learning noise adds to each metric's log ratio."""
        if not self.study.isolated:
            return {}
        across = drift.query_variances(self.queries[arm,], self.queries[self.study.baseline,])
        return {
            key: drift.variance(across[key], [day[key] for day in self.scatter[arm] if key in day])
            for key in METRICS
        }

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Everything, for `restore`."""
        ads, counts = self.ads.tables()
        rest = {"day": self.day, "days": self.days, "scatter": self.scatter, "counts": counts}
        yield "rest", pa.table({"json": [json.dumps(rest)]})
        yield "ads", ads
        yield "before", self.before.table()
        for kind, running in ("users", self.users), ("queries", self.queries):
            for key, ledger in running.items():
                yield " ".join([kind, *map(str, key)]), ledger.table()

    @classmethod
    def restore(cls, study: Study, tables: Iterable[tuple[str, pa.Table]]) -> Self:
        tally = cls(study)
        for name, table in tables:
            kind, *key = name.split()
            if kind == "rest":
                rest = json.loads(table["json"][0].as_py())
            elif kind == "ads":
                ads = table
            elif kind == "before":
                tally.before = Ledger.restore(table)
            else:
                getattr(tally, kind)[tuple(map(int, key))] = Ledger.restore(table)
        tally.day, tally.days, tally.scatter = rest["day"], rest["days"], rest["scatter"]
        tally.ads.restore(ads, rest["counts"])
        return tally

    def _record_day(
        self, users: dict[tuple[int, ...], Ledger], queries: dict[tuple[int, ...], Ledger]
    ) -> None:
        study, none = self.study, Ledger.empty()
        moments = [Moments.of(of_arm(users, arm), none) for arm in range(len(study.arms))]
        control = moments[study.baseline]
        critical = critical_value(
            study.settings.model_copy(update={"sequential": False}), 1, len(moments) - 1
        )
        for arm, mine in enumerate(moments):
            noise = {}
            if study.isolated and arm != study.baseline:
                across = drift.query_variances(
                    queries.get((arm,), none), queries.get((study.baseline,), none)
                )
                today = {
                    key: drift.Day.of(metric, mine, control, across[key])
                    for key, metric in METRICS.items()
                    if comparable(metric, mine, control)
                }
                self.scatter[arm].append(today)
                noise = {key: drift.variance(day.across, [day]) for key, day in today.items()}
            self.days[arm].append({"day": self.day} | segment(study, arm, moments, critical, noise))


def of_arm(users: Mapping[tuple[int, ...], Ledger], arm: int) -> Ledger:
    return merged(ledger for key, ledger in users.items() if key[0] == arm)


def segment(
    study: Study, arm: int, moments: Sequence[Moments], critical: float, drifts: Mapping[str, float]
) -> Report:
    """An arm's size and metrics in one slice of the traffic, given every arm's moments there."""
    mine, metrics = moments[arm], {}
    for key, metric in METRICS.items():
        if lack := study.lacks(metric.numerator, metric.denominator):
            metrics[key] = undefined(None, lack)
        elif arm == study.baseline:
            value = mine.value(metric)
            metrics[key] = undefined(
                value, missing(metric, mine) if value is None else "This is the control arm."
            )
        else:
            metrics[key] = compare(metric, mine, moments[study.baseline], critical, drifts.get(key, 0))
    return {"searches": mine.total("searches"), "users": mine.users, "metrics": metrics}
