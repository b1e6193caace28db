"""The running totals that a report is made from. Adding a day costs the same however many came before."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import pyarrow as pa

from exploration.analysis import drift
from exploration.analysis.ads import AdTally
from exploration.analysis.intervals import critical_value
from exploration.analysis.ledger import Ledger, Ledgers, ledgers, merged
from exploration.analysis.lifts import Moments, compare, missing, undefined
from exploration.analysis.metrics import METRICS
from exploration.analysis.study import Report, Study
from exploration.records import Totals


class Tally:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.day = 0
        self.before = Ledger.empty()
        self.users: Ledgers = defaultdict(Ledger.empty)  # by arm and device
        self.queries: Ledgers = defaultdict(Ledger.empty)  # by arm
        self.ads = AdTally(study)
        self.days: list[list[Report]] = [[] for _ in study.arms]
        self.gaps: list[drift.Gaps] = [{} for _ in study.arms]

    @classmethod
    def of(cls, study: Study, days: Iterable[tuple[int, Totals]]) -> Self:
        tally = cls(study)
        for day, totals in days:
            tally.add(day, totals)
        return tally

    def add(self, day: int, totals: Totals) -> None:
        """Days come in order, and those up to 0 are the pre-period."""
        self.read(day, totals.__getitem__)

    def read(self, day: int, table: Callable[[str], pa.Table]) -> None:
        """As `add`, asking for each table of totals in its turn, so that only one is held at a time."""
        if self.day and day <= self.day:
            raise ValueError(f"day {day} cannot follow day {self.day}")
        self.ads.add(day, table("ad_totals"))
        users = ledgers(table("user_totals"), "user_key", ("arm", "device"))
        if day <= 0:
            if self.study.settings.cuped:
                self.before = merged([self.before, *users.values()])
            return
        self.day = day
        queries = ledgers(table("query_totals"), "query", ("arm",)) if self.study.isolated else {}
        for running, today in (self.users, users), (self.queries, queries):
            for key, ledger in today.items():
                running[key] = merged([running[key], ledger])
        self._record_day(users, queries)

    def learning_noise(self, arm: int) -> drift.Variances:
        return self._learning_noise(arm, self.queries, since=1)

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Everything, for `restore`."""
        ads, counts = self.ads.tables()
        rest = {"day": self.day, "days": self.days, "gaps": self.gaps, "counts": counts}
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
        tally.day, tally.days = rest["day"], rest["days"]
        tally.gaps = [
            {key: [drift.Gap(*gap) for gap in days] for key, days in arm.items()} for arm in rest["gaps"]
        ]
        tally.ads.restore(ads, rest["counts"])
        return tally

    def _record_day(self, users: Ledgers, queries: Ledgers) -> None:
        study = self.study
        moments = [Moments.of(of_arm(users, arm), Ledger.empty()) for arm in range(len(study.arms))]
        once = study.settings.model_copy(update={"sequential": False})
        critical = critical_value(once, self.day, len(moments) - 1)
        for arm, mine in enumerate(moments):
            if study.isolated and arm != study.baseline:
                for key, gap in drift.gaps_of(self.day, mine, moments[study.baseline]).items():
                    self.gaps[arm].setdefault(key, []).append(gap)
            noise = self._learning_noise(arm, queries, since=self.day)
            self.days[arm].append({"day": self.day} | segment(study, arm, moments, critical, noise))

    def _learning_noise(self, arm: int, queries: Ledgers, since: int) -> drift.Variances:
        if not self.gaps[arm]:
            return {}
        return drift.variances(
            of_arm(queries, arm), of_arm(queries, self.study.baseline), self.gaps[arm], since
        )


def of_arm(parts: Ledgers, arm: int) -> Ledger:
    return merged(ledger for key, ledger in parts.items() if key[0] == arm)


def segment(
    study: Study, arm: int, moments: Sequence[Moments], critical: float, noise: drift.Variances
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
            metrics[key] = compare(metric, mine, moments[study.baseline], critical, noise.get(key, 0))
    return {"searches": mine.total("searches"), "users": mine.users, "metrics": metrics}
