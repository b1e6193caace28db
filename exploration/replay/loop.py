"""Day after day in memory: score, replay, learn."""

from collections.abc import Iterator, Mapping

from exploration.records import Totals
from exploration.replay.controls import plan_day
from exploration.replay.day import replay_day
from exploration.replay.plan import Scores, score
from exploration.replay.traffic import Traffic
from exploration.replay.warmup import WarmedUp


def run_days(
    warmed: WarmedUp,
    traffic: Traffic,
    *,
    threads: int = 1,
    paired: bool = False,
    given: Mapping[str, Scores] | None = None,
) -> Iterator[tuple[int, Totals]]:
    """An arm in `given` serves with those scores in place of its model's, and so trains none."""
    spec, catalog, given = warmed.spec, traffic.catalog, given or {}
    learnings = {scope: warmed.learnings[scope.model] for scope in spec.scopes}
    for day in range(1, spec.days + 1):
        scores = {}
        for scope, learning in learnings.items():
            learned = score(catalog, traffic.pairs(day), learning.counters, learning.model)
            for arm in scope.serves:
                scores[arm] = learned | given.get(arm, {})
        plans = plan_day(spec, traffic, day, scores)
        totals = replay_day(spec, traffic, day, plans, threads=threads, paired=paired)
        yield day, totals
        for scope, learning in learnings.items():
            if day < spec.days and not given.keys() >= set(scope.serves):
                weights = spec.auction.position_weights
                learning, holdout = learning.observe(catalog, totals, scope.learns_from, weights)
                learnings[scope], _ = learning.retrain(holdout, spec.report.n_th)
