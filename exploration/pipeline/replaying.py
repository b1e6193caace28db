"""The replay and log steps: from traffic to Parquet files, and from those to Postgres."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
from sqlalchemy import Connection

from exploration.config.environment import cores
from exploration.pipeline import live, sources
from exploration.pipeline.connection import connect
from exploration.records import SCHEMAS, Catalog, Served, Totals
from exploration.replay.controls import plan_day
from exploration.replay.day import piece, replay_day
from exploration.replay.plan import Plan, Scores, score
from exploration.replay.rows import rows
from exploration.replay.traffic import Traffic
from exploration.storage import days, snapshots, trainings
from exploration.storage.database import lock
from exploration.storage.experiments import Experiment
from exploration.storage.handoff import Damaged, Handoff

NORTH_RESERVES = "north reserves"


def replay(connection: Connection, experiment: Experiment, day: int, shard: int) -> str:
    spec, files = experiment.spec, handoff(experiment, day, shard)

    @contextmanager
    def recorder(thread: int) -> Iterator[Callable[[Served], None]]:
        with files.part(thread) as write:
            yield lambda served: write(rows(served, log_all=spec.special_log == "all"))

    if spec.traffic.watch:
        with files.writing():
            with recorder(0) as record:
                totals = live.observe(connection, experiment, day, record)
            files.finish(totals, 1)
        return f"Observed {_about(totals, day)}"
    traffic = sources.traffic_of(connection, experiment)
    searches, plans = piece(range(traffic.count(day)), shard, spec.shards), plans_of(experiment, traffic, day)
    if shard == 0:
        reserves = {arm: plan.auction.north_reserve for arm, plan in plans.items()}
        snapshots.save_json(connection, experiment.id, NORTH_RESERVES, day, reserves)
    with files.writing():
        totals = replay_day(spec, traffic, day, plans, shard=searches, threads=cores(), recorder=recorder)
        files.finish(totals, cores())
    return f"Replayed {_about(totals, day)}"


def _about(totals: Totals, day: int) -> str:
    searches, boosts = totals["query_totals"]["searches"], totals["ad_totals"]["boosts"]
    return f"{searches.to_numpy().sum():,} searches of day {day}, with {boosts.to_numpy().sum():,} boosts."


def log(connection: Connection, experiment: Experiment, day: int, shard: int) -> str:
    files = handoff(experiment, day, shard)
    partitions = [days.Partition(table, experiment.id, day, shard) for table in SCHEMAS]

    def fill() -> dict[str, int]:
        with connection.begin_nested():
            return {p.table: days.fill(connection, p, files.batches(p.table)) for p in partitions}

    try:
        counts = fill()
    except Damaged:
        # Replay is repeatable, and a retry of this step alone could never succeed.
        replay(connection, experiment, day, shard)
        counts = fill()
    days.attach(connection, partitions)
    return (
        f"Logged {counts['searches']:,} searches and {counts['impressions']:,} impressions of day {day}, "
        f"and every matched ad of {counts['candidates']:,} searches."
    )


def handoff(experiment: Experiment, day: int, shard: int) -> Handoff:
    return Handoff(experiment.token, f"day-{day}", f"shard-{shard}")


def plans_of(experiment: Experiment, traffic: Traffic, day: int) -> dict[str, Plan]:
    """The first shard to get here scores the day's pairs, and the others read its scores."""
    spec = experiment.spec
    if spec.shards == 1:
        with connect().transaction() as connection:
            scores = scores_of(connection, experiment, traffic.catalog, traffic.pairs(day), day)
    else:
        scores = _shared_scores(experiment, traffic, day)
    return plan_day(
        spec, traffic, day, {arm: scores[scope.name] for scope in spec.scopes for arm in scope.serves}
    )


def _shared_scores(experiment: Experiment, traffic: Traffic, day: int) -> dict[str, Scores]:
    names = [scope.name for scope in experiment.spec.scopes]
    with connect().transaction() as connection:
        lock(connection, f"scores {experiment.id}")
        stored = {
            name: snapshots.load_arrays(connection, experiment.id, f"scores {name}", day) or {}
            for name in names
        }
        if all(stored.values()):
            return stored
        scores = scores_of(connection, experiment, traffic.catalog, traffic.pairs(day), day)
        for name in names:
            snapshots.save_arrays(connection, experiment.id, f"scores {name}", day, scores[name])
            snapshots.discard_before(connection, experiment.id, f"scores {name}", day)
        return scores


def scores_of(
    connection: Connection, experiment: Experiment, catalog: Catalog, pairs: np.ndarray, day: int
) -> dict[str, Scores]:
    """By scope. With the very version that Postgres names, whatever MLflow's alias says by now."""
    from exploration.pipeline.training import counters_after
    from exploration.tracking.workspace import load_model

    scopes, trained = experiment.spec.scopes, trainings.of_day(connection, experiment.id, day - 1)
    # Generators, so that one scope is read while the one before is scored.
    counters = (counters_after(connection, experiment, scope, day - 1) for scope in scopes)
    models = (load_model(each.registered, each.champion) for each in (trained[s.serves[0]] for s in scopes))
    with ThreadPoolExecutor(cores()) as pool:
        scores = pool.map(partial(score, catalog, pairs), counters, models)
        return {scope.name: found for scope, found in zip(scopes, scores, strict=True)}
