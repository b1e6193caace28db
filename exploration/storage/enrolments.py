"""The calendar of each experiment with `daily = true`."""

from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection

from exploration.storage.database import execute, lock

# Specs are read in SQL, so that one which no longer loads fails in its own run and not here.
_ENROLLED = """
    SELECT id, name, day, (spec->>'days')::integer AS days, created_at::date AS created,
           spec->'traffic'->>'watch' IS NOT NULL AS live
    FROM experiments WHERE (spec->>'daily')::boolean"""
# An experiment that left, or reached the end it had, starts a new calendar if it comes back.
_FORGET = f"""
    DELETE FROM enrolments WHERE NOT EXISTS (
        SELECT FROM ({_ENROLLED}) enrolled WHERE id = experiment_id AND day < last_day AND day < days
    )"""
# A new experiment has been waiting since the first midnight after it was made. Any other starts today.
_ENROL = f"""
    INSERT INTO enrolments (experiment_id, first_day, first_date, last_day)
    SELECT id, day + 1, CASE WHEN day = 0 THEN least(created + 1, :today) ELSE :today END, days
    FROM ({_ENROLLED}) enrolled WHERE day < days
    ON CONFLICT (experiment_id) DO UPDATE SET last_day = excluded.last_day"""
# A live test is paced by its data, so it goes as far as that allows.
_DUE = f"""
    SELECT name, due, last_run
    FROM ({_ENROLLED}) enrolled JOIN enrolments ON experiment_id = id,
         least(days, CASE WHEN live THEN days ELSE first_day + (:today - first_date) END) AS due
    WHERE day < due ORDER BY name"""


class Due(NamedTuple):
    name: str
    day: int
    """The day that the experiment should have finished."""
    last_run: str | None


def due(connection: Connection, today: date) -> list[Due]:
    lock(connection, "enrolments")
    execute(connection, _FORGET)
    execute(connection, _ENROL, today=today)
    return [Due(*row) for row in execute(connection, _DUE, today=today)]


def set_run(connection: Connection, name: str, run: str) -> None:
    sql = "UPDATE enrolments SET last_run = :run FROM experiments WHERE id = experiment_id AND name = :name"
    execute(connection, sql, name=name, run=run)
