"""Starting, finding and deleting experiments."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from exploration.errors import UserError
from exploration.pipeline.connection import connect
from exploration.storage import experiments
from exploration.storage.database import lock
from exploration.storage.experiments import Experiment

if TYPE_CHECKING:
    from exploration.config.spec import Spec


def start(spec: "Spec", on_day: Callable[[int], None] = lambda _: None) -> Experiment:
    """Creates the experiment and runs its warm-up, all or nothing; or finds it, and extends it to `days`."""
    from exploration.pipeline import live, starting

    spec = live.with_defaults(spec) if spec.traffic.watch else spec
    with alone(spec.name) as connection:
        if existing := experiments.find(connection, spec.name):
            return starting.resume(connection, existing, spec)
        try:
            return starting.create(connection, spec, on_day)
        except UserError:
            live.forget(spec.name)
            raise


def refreshed(name: str) -> Experiment:
    """A live experiment takes in its folder's new files first, which may set it back some days."""
    experiment = get(name)
    if not experiment.spec.traffic.watch:
        return experiment
    from exploration.pipeline import starting

    with alone(name) as connection:
        return starting.refresh(connection, experiments.get(connection, name))


def get(name: str) -> Experiment:
    with connect().transaction() as connection:
        return experiments.get(connection, name)


def listed() -> list[Experiment]:
    with connect().transaction() as connection:
        return experiments.listed(connection)


def installation() -> str:
    """What marks this database's own records in MLflow."""
    with connect().transaction() as connection:
        return experiments.installation(connection)


def delete(name: str) -> None:
    """With its rows, models and files. It waits for a step that is under way."""
    from exploration.config.environment import Environment
    from exploration.pipeline import live
    from exploration.storage import catalog, days
    from exploration.storage.handoff import Handoff
    from exploration.tracking.workspace import workspace

    with alone(name) as connection:
        experiment = experiments.get(connection, name)
        with workspace(name, experiment.installation) as tracked:
            experiments.delete(connection, experiment.id)
            catalog.delete(connection, experiment.id)
            days.drop(connection, days.partitions(connection, experiment.id))
            tracked.delete()
        live.forget(name)
    Handoff(experiment.token).clear()
    (Environment().folder("reports") / f"{name}.html").unlink(missing_ok=True)


@contextmanager
def alone(name: str) -> Iterator[Connection]:
    """A transaction during which no step of this experiment runs."""
    with connect().transaction() as connection:
        lock(connection, f"experiment {name}")
        yield connection
