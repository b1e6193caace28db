"""Which days of the experiments with `daily = true` are due on a date."""

from datetime import date

from exploration.pipeline.connection import connect
from exploration.storage import enrolments


def due(today: date) -> list[enrolments.Due]:
    with connect().transaction() as connection:
        return enrolments.due(connection, today)


def hand_over(name: str, run: str) -> None:
    """Notes which run is bringing the experiment up to date."""
    with connect().transaction() as connection:
        enrolments.set_run(connection, name, run)
