"""Drops an experiment's old raw rows. Reports and retraining read only totals, so they are unaffected."""

from exploration.errors import UserError
from exploration.pipeline.experiments import alone
from exploration.records import ROWS
from exploration.storage import days, experiments


def prune(name: str, keep_days: int) -> str:
    if keep_days < 0:
        raise UserError(f"--keep-days should be 0 or more, not {keep_days}.")
    with alone(name) as connection:
        experiment = experiments.get(connection, name)
        last = experiment.day - keep_days
        old = [p for p in days.partitions(connection, experiment.id) if p.table in ROWS and p.day <= last]
        days.drop(connection, old)
    if not old:
        return f"{name} has no raw rows that old."
    return f"Dropped the searches, impressions and special log of {name} up to day {last}."
