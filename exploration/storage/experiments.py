"""Experiments, their day counters, and which steps of the current day are done."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from exploration.errors import UserError, suggestion
from exploration.storage.database import execute

if TYPE_CHECKING:
    from exploration.config.models import ModelSpec
    from exploration.config.spec import Spec
    from exploration.records import Evidence

_SELECT = """
    SELECT e.id, name, token::text, installation.id::text, created_at, day, evidence, assumptions,
           requested, files, spec, models
    FROM experiments e, installation"""


@dataclass(frozen=True)
class Experiment:
    id: int
    name: str
    token: str
    """Unlike the name and the id, it is unique across databases and deletions."""
    installation: str
    created_at: datetime
    day: int
    """The last finished day."""
    evidence: "Evidence"
    assumptions: list[str]
    requested: dict[str, Any]
    """The spec as the user gave it."""
    files: dict[str, str]
    """The digests of the files that it names."""
    resolved: dict[str, Any]
    declared_models: dict[str, Any]

    # Parsed only when asked for, since that imports the policies: listing needs neither them nor numba.
    @cached_property
    def spec(self) -> "Spec":
        from exploration.config.spec import Spec

        return Spec.parse(self.resolved, f"The stored spec of {self.name!r}")

    @cached_property
    def models(self) -> "dict[str, ModelSpec]":
        from exploration.config.models import ModelSpec

        return {name: ModelSpec.parse(model) for name, model in self.declared_models.items()}


def find(connection: Connection, name: str) -> Experiment | None:
    row = execute(connection, f"{_SELECT} WHERE name = :name", name=name).first()
    return Experiment(*row) if row else None


def get(connection: Connection, name: str) -> Experiment:
    if experiment := find(connection, name):
        return experiment
    names = execute(connection, "SELECT name FROM experiments").scalars()
    raise UserError(f"There is no experiment named {name!r}. {suggestion(name, names)}")


def installation(connection: Connection) -> str:
    return execute(connection, "SELECT id::text FROM installation").scalar_one()


def listed(connection: Connection) -> list[Experiment]:
    return [Experiment(*row) for row in execute(connection, f"{_SELECT} ORDER BY created_at DESC")]


def insert(connection: Connection, name: str, evidence: str, **documents: Any) -> Experiment:
    execute(
        connection,
        """INSERT INTO experiments (name, evidence, assumptions, requested, files, spec, models)
           VALUES (:name, :evidence, :assumptions, :requested, :files, :spec, :models)""",
        name=name,
        evidence=evidence,
        **{column: json.dumps(document) for column, document in documents.items()},
    )
    return get(connection, name)


def update_spec(connection: Connection, experiment: Experiment, requested: Any, resolved: Any) -> Experiment:
    query = "UPDATE experiments SET requested = :requested, spec = :resolved WHERE id = :id"
    execute(
        connection, query, id=experiment.id, requested=json.dumps(requested), resolved=json.dumps(resolved)
    )
    return get(connection, experiment.name)


def set_day(connection: Connection, experiment_id: int, day: int) -> None:
    execute(connection, "UPDATE experiments SET day = :day WHERE id = :id", id=experiment_id, day=day)


def rewind(connection: Connection, experiment_id: int, day: int, keep: list[str]) -> None:
    """Back to before `day` began, but for the snapshots named in `keep`. Day 0 is the warm-up."""
    later = "experiment_id = :id AND (day >= :day OR :day = 0)"
    for table in ("steps", "trainings", "reports"):
        execute(connection, f"DELETE FROM {table} WHERE {later}", id=experiment_id, day=day)
    query = f"DELETE FROM snapshots WHERE {later} AND name != ALL(:keep)"
    execute(connection, query, id=experiment_id, day=day, keep=keep)
    set_day(connection, experiment_id, max(day - 1, 0))


def delete(connection: Connection, experiment_id: int) -> None:
    execute(connection, "DELETE FROM experiments WHERE id = :id", id=experiment_id)


def done(connection: Connection, experiment_id: int, day: int) -> set[tuple[str, int]]:
    """The day's finished steps, each with its shard."""
    query = "SELECT step, shard FROM steps WHERE experiment_id = :id AND day = :day"
    return {(step, shard) for step, shard in execute(connection, query, id=experiment_id, day=day)}


def mark_done(connection: Connection, experiment_id: int, day: int, step: str, shard: int) -> None:
    query = "INSERT INTO steps (experiment_id, day, step, shard) VALUES (:id, :day, :step, :shard)"
    execute(connection, query, id=experiment_id, day=day, step=step, shard=shard)
