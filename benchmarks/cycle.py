"""A day of 1 M searches: beside Vowpal Wabbit, its log step beside COPY, its replay on one core and two."""

import io
import os

import numpy as np

from benchmarks.days import ARMS, described, seconds_of, spec_of, timed
from benchmarks.peers import VowpalWabbit
from exploration.pipeline import experiments, replaying, steps
from exploration.pipeline.connection import connect
from exploration.records import SCHEMAS
from exploration.storage import bulk, days
from exploration.storage.database import execute

SEARCHES = 1_000_000
SPEC = spec_of("cycle", 3, searches_per_day=SEARCHES)


def whole_day(spec):
    last = timed(spec)[spec.days]
    rate, peer = SEARCHES / sum(last.values()), VowpalWabbit(np.random.default_rng(0)).searches_per_second()
    print(f"a whole day of {spec.arms['explore'].policy}: {described(last)}")
    print(f"{rate:,.0f} searches a second; Vowpal Wabbit {peer:,.0f}; ratio {rate / peer:.0f}")


def replay_on_cores(experiment, day):
    allowed, seconds = sorted(os.sched_getaffinity(0)), {1: [], 2: []}
    for count in (1, 2) * 3:
        os.sched_setaffinity(0, allowed[:count])
        with connect().transaction() as connection:
            seconds[count].append(seconds_of(lambda: replaying.replay(connection, experiment, day, 0)))
    os.sched_setaffinity(0, allowed)
    one, two = min(seconds[1]), min(seconds[2])
    print(f"the replay step: {one:.2f} s on one core, {two:.2f} s on two; ratio {one / two:.2f}")


def log_beside_copy(experiment, day):
    steps.replay(experiment.name, day)
    files = replaying.handoff(experiment, day, 0)
    encoded = {name: b"".join(bulk.encode(schema, files.batches(name))) for name, schema in SCHEMAS.items()}

    def copy():
        with connect().transaction() as connection, connection.connection.cursor() as cursor:
            for name, schema in SCHEMAS.items():
                cursor.execute(
                    f"CREATE TABLE raw_{name} AS SELECT {', '.join(schema.names)} FROM {name} LIMIT 0"
                )
                cursor.copy_expert(
                    f"COPY raw_{name} FROM STDIN (FORMAT binary)", io.BytesIO(encoded[name]), 2**20
                )

    limit = seconds_of(copy)
    with connect().transaction() as connection:
        execute(connection, f"DROP TABLE {', '.join(f'raw_{name}' for name in SCHEMAS)}")
    ours = seconds_of(lambda: steps.log(experiment.name, day))
    print(f"the log step: {ours:.2f} s; COPY of its encoded rows: {limit:.2f} s; ratio {limit / ours:.2f}")


def disk(experiment, day):
    with connect().transaction() as connection:
        sizes = {
            p.table: execute(connection, "SELECT pg_total_relation_size(:name)", name=p.name).scalar_one()
            for p in days.partitions(connection, experiment.id)
            if p.day == day
        }
        query = "SELECT sum(length(content)) FROM snapshots WHERE experiment_id = :id AND day = :day"
        sizes["snapshots"] = execute(connection, query, id=experiment.id, day=day).scalar_one()
    listed = ", ".join(f"{name} {size / 1e6:.0f}" for name, size in sizes.items())
    print(f"disk for the day: {sum(sizes.values()) / 1e6:.0f} MB ({listed})")


def main():
    whole_day(SPEC)
    experiment = experiments.start(SPEC.changed(days=SPEC.days + 1))
    replay_on_cores(experiment, SPEC.days + 1)
    log_beside_copy(experiment, SPEC.days + 1)
    disk(experiment, SPEC.days)
    experiments.delete(SPEC.name)
    whole_day(SPEC.changed(arms=ARMS | {"explore": {"policy": "voi"}}))
    disk(experiments.get(SPEC.name), SPEC.days)
    experiments.delete(SPEC.name)


if __name__ == "__main__":
    main()
