"""The four steps of a day, as the CLI and the DAGs call them. Each returns a line on what it did.

A step is one transaction, which also marks it done. So it can be retried, or met by another run of the
same experiment, and takes effect once. Steps import what they need, since each task is a new process.
"""

from collections.abc import Callable, Iterator

from sqlalchemy import Connection

from exploration.errors import UserError
from exploration.pipeline import allocator
from exploration.pipeline.connection import connect
from exploration.pipeline.experiments import refreshed
from exploration.storage import experiments
from exploration.storage.database import lock
from exploration.storage.experiments import Experiment

STEPS = ("replay", "log", "retrain", "report")


def replay(name: str, day: int, shard: int = 0) -> str:
    """A live experiment reads the day from its log, once any earlier day with late rows is done again."""
    from exploration.pipeline import replaying

    restated = _restate(name, day)
    return restated + _once(
        "replay", name, day, shard, lambda c, experiment: replaying.replay(c, experiment, day, shard)
    )


def log(name: str, day: int, shard: int = 0) -> str:
    from exploration.pipeline import replaying

    return _once("log", name, day, shard, lambda c, experiment: replaying.log(c, experiment, day, shard))


def retrain(name: str, day: int) -> str:
    from exploration.pipeline import training

    return _once("retrain", name, day, 0, lambda c, experiment: training.retrain(c, experiment, day))


def report(name: str, day: int) -> str:
    """Finishes the day."""
    from exploration.pipeline import reports
    from exploration.storage.handoff import Handoff

    def finish(connection: Connection, experiment: Experiment) -> str:
        summary = reports.summarise(connection, experiment, day)
        if experiment.spec.approve:
            from exploration.pipeline.training import crown

            crown(connection, experiment, day)
        Handoff(experiment.token).clear()
        experiments.set_day(connection, experiment.id, day)
        return summary

    return _once("report", name, day, 0, finish)


def run(experiment: Experiment) -> Iterator[tuple[int, str]]:
    """Does the remaining days, yielding the day and the step before each. May raise `NotYet`, if live."""
    experiment = refreshed(experiment.name)
    name, spec = experiment.name, experiment.spec
    for day in range(experiment.day + 1, spec.days + 1):
        for shard in range(spec.shards):
            for sharded in (replay, log):
                yield day, sharded.__name__
                sharded(name, day, shard)
        for step in (retrain, report):
            yield day, step.__name__
            step(name, day)


def _restate(name: str, day: int) -> str:
    """Does the days before `day` that a live experiment was set back by."""
    experiment = refreshed(name)
    earlier = range(experiment.day + 1, min(day, experiment.spec.days + 1))
    if not (earlier and experiment.spec.traffic.watch):
        return ""
    from exploration.pipeline import overruling

    for each in earlier:
        for step in (replay, log, retrain):
            step(name, each)
        if experiment.spec.approve:  # nobody was asked about these models
            overruling.reject(name, each)
        report(name, each)
    return f"Restated from day {earlier[0]}. "


def _once(step: str, name: str, day: int, shard: int, work: Callable[[Connection, Experiment], str]) -> str:
    with connect().transaction() as connection:
        lock(connection, f"experiment {name}", shared=True)
        lock(connection, f"shard {shard} of {name}")
        experiment = experiments.get(connection, name)
        done = experiments.done(connection, experiment.id, day)
        if day <= experiment.day or (step, shard) in done:
            return f"The {step} step of day {day} was already done, and is left as it is."
        _check_order(experiment, step, day, shard, done)
        allocator.release()
        summary = work(connection, experiment)
        experiments.mark_done(connection, experiment.id, day, step, shard)
        return summary


def _check_order(experiment: Experiment, step: str, day: int, shard: int, done: set[tuple[str, int]]) -> None:
    spec = experiment.spec
    if day > spec.days or not 0 <= shard < spec.shards:
        raise UserError(
            f"{spec.name!r} has {spec.days} days and {spec.shards} shards, so no shard {shard} of day {day}."
        )
    if day > experiment.day + 1:
        raise UserError(f"Days run in order: {spec.name!r} has yet to finish day {experiment.day + 1}.")
    needed = {
        "replay": [],
        "log": [("replay", shard)],
        "retrain": [("log", each) for each in range(spec.shards)],
        "report": [("retrain", 0)],
    }
    for earlier, each in needed[step]:
        if (earlier, each) not in done:
            raise UserError(
                f"Day {day} of {spec.name!r} needs its {earlier} step (shard {each}) before {step}."
            )
