"""Day after day in memory: score, replay, learn."""

from collections.abc import Iterator

from exploration.records import Totals
from exploration.replay.controls import plan_day
from exploration.replay.day import replay_day
from exploration.replay.plan import Scores, score
from exploration.replay.traffic import Traffic
from exploration.replay.warmup import WarmedUp


def run_days(
    warmed: WarmedUp, traffic: Traffic, *, threads: int = 1, paired: bool = False
) -> Iterator[tuple[int, Totals]]:
    spec, catalog = warmed.spec, traffic.catalog
    learnings = {scope: warmed.learnings[scope.model] for scope in spec.scopes}
    for day in range(1, spec.days + 1):
        scores: dict[str, Scores] = {}
        for scope, learning in learnings.items():
            scores |= dict.fromkeys(
                scope.serves, score(catalog, traffic.pairs(day), learning.counters, learning.model)
            )
        totals = replay_day(
            spec, traffic, day, plan_day(spec, traffic, day, scores), threads=threads, paired=paired
        )
        yield day, totals
        for scope, learning in learnings.items() if day < spec.days else ():
            learning, holdout = learning.observe(
                catalog, totals, scope.learns_from, spec.auction.position_weights
            )
            learnings[scope], _ = learning.retrain(holdout, spec.report.n_th)
