"""A person's say in which model an experiment serves next."""

from sqlalchemy import Connection

from exploration.click_model.learning import KEPT, PROMOTED
from exploration.errors import UserError, suggestion
from exploration.pipeline.experiments import alone
from exploration.pipeline.training import crown
from exploration.storage import experiments, snapshots, trainings
from exploration.storage.experiments import Experiment
from exploration.storage.trainings import Training


def reject(name: str, day: int) -> str:
    """Undoes the promotions of that day's retraining."""
    with alone(name) as connection:
        experiment = experiments.get(connection, name)
        if day != _open_day(connection, experiment):
            raise UserError(f"The models trained after day {day} are not the ones that {name!r} serves next.")
        before = trainings.of_day(connection, experiment.id, day - 1)
        changed = [
            training._replace(
                champion=before[arm].champion, decision=KEPT, reason="a person rejected the challenger"
            )
            for arm, training in trainings.of_day(connection, experiment.id, day).items()
            if training.decision == PROMOTED
        ]
        return _apply(connection, experiment, day, changed)


def roll_back(name: str, arm: str | None = None, version: int | None = None) -> str:
    """To `version`, or else to the version served before the current one; for one arm, or for all."""
    with alone(name) as connection:
        experiment = experiments.get(connection, name)
        if arm is not None and arm not in experiment.spec.arms:
            raise UserError(f"{name!r} has no arm {arm!r}. {suggestion(arm, experiment.spec.arms)}")
        day, history = _open_day(connection, experiment), trainings.history(connection, experiment.id)
        latest = trainings.of_day(connection, experiment.id, day)
        # Arms that share a model go back together.
        wanted = [t for t in latest.values() if arm is None or t.registered == latest[arm].registered]
        changed = [_rolled_back(training, history, version) for training in wanted]
        trainings.remember_rollbacks(connection, experiment.id, changed)
        return _apply(connection, experiment, day, changed)


def _rolled_back(current: Training, history: list[Training], version: int | None) -> Training:
    own = [training for training in history if training.arm == current.arm]
    if version is None:
        earlier = [t.champion for t in own if t.champion < current.champion]
        if not earlier:
            raise UserError(f"Arm {current.arm!r} serves its first model, so there is none to go back to.")
        version = max(earlier)
    elif version not in (known := [t.challenger for t in own if t.challenger]):
        raise UserError(
            f"Arm {current.arm!r} has no version {version}. It has: {', '.join(map(str, known))}."
        )
    return current._replace(
        champion=version, decision="rolled back", reason=f"a person rolled back to version {version}"
    )


def _open_day(connection: Connection, experiment: Experiment) -> int:
    """The last day trained on, provided that its models have not begun to serve."""
    day = trainings.history(connection, experiment.id)[-1].day
    if experiments.done(connection, experiment.id, day + 1):
        raise UserError(
            f"Day {day + 1} of {experiment.name!r} is being served. Let it finish, then try again."
        )
    return day


def _apply(connection: Connection, experiment: Experiment, day: int, changed: list[Training]) -> str:
    for training in changed:
        trainings.save(connection, experiment.id, training)
    for scope in experiment.spec.scopes:
        snapshots.discard_before(connection, experiment.id, f"scores {scope.name}", day + 2)
    crown(connection, experiment, day)
    served = ", ".join(
        f"version {t.champion} for {t.arm}" for t in trainings.of_day(connection, experiment.id, day).values()
    )
    return f"Day {day + 1} of {experiment.name} will serve {served}."
