"""Experiments, their catalogs, and each day's rows and totals."""

from alembic import op

revision = "0001"
down_revision = None

MEASURES = """
    impressions bigint NOT NULL, north bigint NOT NULL, north_ec bigint NOT NULL,
    north_clicks bigint NOT NULL, clicks bigint NOT NULL, revenue bigint NOT NULL,
    value bigint NOT NULL, boosted bigint NOT NULL"""

DAILY = {
    "searches": """
        search bigint NOT NULL, user_key bigint NOT NULL, second integer NOT NULL, query integer NOT NULL,
        device smallint NOT NULL, arm smallint NOT NULL, coin boolean NOT NULL""",
    "impressions": """
        search bigint NOT NULL, bid float8, pctr float8, boosted_pctr float8, price float8,
        ad integer NOT NULL, position smallint NOT NULL, click boolean NOT NULL""",
    "candidates": """
        search bigint NOT NULL, ad integer[], bid float8[], pctr float8[], boosted_pctr float8[],
        boost_probability real[], n real[], fate smallint[]""",
    "user_totals": f"""
        user_key bigint NOT NULL, searches bigint NOT NULL, {MEASURES},
        arm smallint NOT NULL, device smallint NOT NULL""",
    "query_totals": f"query integer NOT NULL, arm smallint NOT NULL, searches bigint NOT NULL, {MEASURES}",
    "ad_totals": f"""
        ad integer NOT NULL, arm smallint NOT NULL, matches bigint NOT NULL, matched_pctr bigint NOT NULL,
        filtered bigint NOT NULL, under_reserve bigint NOT NULL, outranked bigint NOT NULL,
        out_of_budget bigint NOT NULL, eligible bigint NOT NULL, boosts bigint NOT NULL,
        cleared bigint NOT NULL, boosted_clicks bigint NOT NULL, ec bigint NOT NULL,
        predicted bigint NOT NULL, {MEASURES}""",
    "outcomes": """
        pair integer NOT NULL, device smallint NOT NULL, arm smallint NOT NULL,
        impressions bigint NOT NULL, ec bigint NOT NULL, clicks bigint NOT NULL""",
}


def upgrade() -> None:
    op.execute("""
        CREATE SCHEMA IF NOT EXISTS exploration;

        CREATE TABLE experiments (
            id serial PRIMARY KEY,
            name text NOT NULL UNIQUE,
            token uuid NOT NULL DEFAULT gen_random_uuid(),
            created_at timestamptz NOT NULL DEFAULT now(),
            day integer,
            evidence text NOT NULL,
            assumptions jsonb NOT NULL,
            requested json NOT NULL,
            spec json NOT NULL,
            models json NOT NULL
        );
        COMMENT ON COLUMN experiments.day IS 'The last finished day; null until the warm-up is done';

        CREATE TABLE steps (
            experiment_id integer NOT NULL REFERENCES experiments ON DELETE CASCADE,
            day integer NOT NULL,
            step text NOT NULL,
            shard integer NOT NULL,
            finished_at timestamptz NOT NULL DEFAULT now(),
            PRIMARY KEY (experiment_id, day, step, shard)
        );

        -- Catalog rows are numbered from 0 within an experiment.
        CREATE TABLE arms (experiment_id integer NOT NULL, arm integer NOT NULL, name text NOT NULL);
        CREATE TABLE devices (experiment_id integer NOT NULL, device integer NOT NULL, name text NOT NULL);
        CREATE TABLE queries (experiment_id integer NOT NULL, query integer NOT NULL, name text NOT NULL);
        CREATE TABLE advertisers (
            experiment_id integer NOT NULL, advertiser integer NOT NULL, name text NOT NULL
        );
        CREATE TABLE ads (
            experiment_id integer NOT NULL, ad integer NOT NULL, name text NOT NULL,
            advertiser integer NOT NULL
        );
        CREATE TABLE pairs (
            experiment_id integer NOT NULL, pair integer NOT NULL, query integer NOT NULL, ad integer NOT NULL
        );
        CREATE INDEX ON queries (experiment_id);
        CREATE INDEX ON advertisers (experiment_id);
        CREATE INDEX ON ads (experiment_id);
        CREATE INDEX ON pairs (experiment_id);

        -- Arrow tables that only the program reads, as Parquet cut into pieces.
        CREATE TABLE snapshots (
            experiment_id integer NOT NULL REFERENCES experiments ON DELETE CASCADE,
            name text NOT NULL,
            day integer NOT NULL,
            piece integer NOT NULL,
            content bytea NOT NULL,
            PRIMARY KEY (experiment_id, name, day, piece)
        );
        ALTER TABLE snapshots ALTER content SET STORAGE EXTERNAL;

        -- One row for each arm and day: the training after that day, and what the next day serves.
        CREATE TABLE trainings (
            experiment_id integer NOT NULL REFERENCES experiments ON DELETE CASCADE,
            day integer NOT NULL,
            arm text NOT NULL,
            model text NOT NULL,
            run_id text,
            challenger integer,
            champion integer NOT NULL,
            decision text NOT NULL,
            reason text NOT NULL,
            PRIMARY KEY (experiment_id, day, arm)
        );
    """)
    for table, columns in DAILY.items():
        op.execute(f"""
            CREATE TABLE {table} (
                experiment_id integer NOT NULL, day smallint NOT NULL, shard smallint NOT NULL, {columns}
            ) PARTITION BY RANGE (experiment_id, day, shard)
        """)
