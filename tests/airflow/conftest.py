import os
import tempfile

import pytest

from exploration.pipeline.connection import connect
from exploration.storage.database import execute

# Importing Airflow writes into its home, which must not be the developer's own.
_SCRATCH = tempfile.TemporaryDirectory(prefix="airflow-")
os.environ["AIRFLOW_HOME"] = _SCRATCH.name

TABLES = ("searches", "impressions", "candidates", "ad_totals", "outcomes", "user_totals", "query_totals")
DIGEST = """
    SELECT count(*), sum(hashtextextended((to_jsonb(t) - 'experiment_id' - 'shard')::text, 0)) FROM {} t
    WHERE experiment_id = (SELECT id FROM experiments WHERE name = :name)"""


@pytest.fixture(scope="session")
def rows():
    """An experiment's rows in each of these tables, as a count and a digest."""

    def digest(name, tables=TABLES):
        with connect().transaction() as connection:
            found = {table: execute(connection, DIGEST.format(table), name=name).one() for table in tables}
        assert all(count for count, _ in found.values()), found
        return found

    return digest
