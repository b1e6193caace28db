"""What was trained after each day, and so which model version each arm serves on the next."""

from typing import NamedTuple

from sqlalchemy import Connection

from exploration.storage import snapshots
from exploration.storage.database import execute


class Training(NamedTuple):
    day: int
    arm: str
    model: str
    registered: str
    """The model's name in MLflow's registry; `challenger` and `champion` are its versions."""
    mlflow_experiment: str
    run_id: str
    challenger: int | None
    champion: int
    decision: str
    reason: str


ROLLBACKS = "rollbacks"
_COLUMNS = ", ".join(Training._fields)


def save(connection: Connection, experiment_id: int, training: Training) -> None:
    execute(
        connection,
        f"""DELETE FROM trainings WHERE experiment_id = :id AND day = :day AND arm = :arm;
            INSERT INTO trainings (experiment_id, {_COLUMNS})
            VALUES (:id, :{", :".join(Training._fields)})""",
        id=experiment_id,
        **training._asdict(),
    )


def history(connection: Connection, experiment_id: int) -> list[Training]:
    query = f"SELECT {_COLUMNS} FROM trainings WHERE experiment_id = :id ORDER BY day, arm"
    return [Training(*row) for row in execute(connection, query, id=experiment_id)]


def of_day(connection: Connection, experiment_id: int, day: int) -> dict[str, Training]:
    """By arm."""
    return {training.arm: training for training in history(connection, experiment_id) if training.day == day}


def rollbacks(connection: Connection, experiment_id: int) -> list[Training]:
    """Kept apart from the history, which is discarded when a live day is restated."""
    return [Training(*row) for row in snapshots.load_json(connection, experiment_id, ROLLBACKS, 0) or ()]


def remember_rollbacks(connection: Connection, experiment_id: int, new: list[Training]) -> None:
    snapshots.save_json(connection, experiment_id, ROLLBACKS, 0, rollbacks(connection, experiment_id) + new)
