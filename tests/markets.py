"""Small specs and market tables."""

import csv

from exploration.config.spec import Spec
from exploration.pipeline.connection import connect
from exploration.storage.database import execute

ARMS = {"control": {"policy": "none"}, "explore": {"policy": "ucb", "epsilon": 0.2}}
COLUMNS = ["query", "query_weight", "ad_id", "advertiser_id", "bid", "true_ctr", "match_rate", "first_day"]


def small(name="small", traffic=None, **changes):
    traffic = {"searches_per_day": 6000, "ads": 600, "warmup_days": 3} | (traffic or {})
    return Spec.parse({"name": name, "days": 2, "traffic": traffic, "arms": ARMS} | changes)


def write_market(path, rows, more_columns=()):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[*COLUMNS, *more_columns], *rows])
    return str(path)


def sql(query, database=None, **parameters):
    with (database or connect()).transaction() as connection:
        return [tuple(row) for row in execute(connection, query, **parameters)]


def fingerprint(name, database=None):
    """A digest of every row that an analyst can see, by view."""
    views = ("searches", "impressions", "candidates", "ad_days")
    row = "(to_jsonb(v) - 'experiment')::text"
    digest = f"SELECT count(*), md5(string_agg({row}, '' ORDER BY {row}))"
    return {
        view: sql(f"{digest} FROM exploration.{view} v WHERE experiment = :name", database, name=name)
        for view in views
    }


def ordered(totals):
    return {
        name: table.sort_by([(c, "ascending") for c in table.column_names]) for name, table in totals.items()
    }
