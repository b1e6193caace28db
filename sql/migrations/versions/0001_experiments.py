"""Experiments, their catalogs, and each day's rows and totals."""

from alembic import op

revision = "0001"
down_revision = None

MEASURES = """
    impressions bigint NOT NULL, north bigint NOT NULL, north_ec bigint NOT NULL,
    north_clicks bigint NOT NULL, clicks bigint NOT NULL, revenue bigint NOT NULL,
    value bigint NOT NULL, boosted bigint NOT NULL"""

# Numbered from 0 within an experiment.
NAMED = {"arms": "arm", "devices": "device", "queries": "query", "advertisers": "advertiser", "ads": "ad"}

# Repeated on every kind of row, so that no view has to join two large tables, which have no indexes.
CONTEXT = "query integer NOT NULL, device smallint NOT NULL, arm smallint NOT NULL"

DAILY = {
    "searches": f"""
        search bigint NOT NULL, user_key bigint NOT NULL, second integer NOT NULL, {CONTEXT},
        coin boolean NOT NULL""",
    "impressions": f"""
        search bigint NOT NULL, bid float8, pctr float8, boosted_pctr float8, price float8,
        ad integer NOT NULL, {CONTEXT}, position smallint NOT NULL, click boolean NOT NULL""",
    "candidates": f"""
        search bigint NOT NULL, {CONTEXT}, coin boolean NOT NULL, ad integer[], bid float8[],
        pctr float8[], boosted_pctr float8[], boost_probability real[], n real[], fate smallint[]""",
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
        pair integer NOT NULL, device smallint NOT NULL, arm smallint NOT NULL, position smallint NOT NULL,
        impressions bigint NOT NULL, clicks bigint NOT NULL""",
}


def _finished(table: str) -> str:
    """The table's rows as `t`, with their names. A day that is still being logged is never seen in part.

    The fence (OFFSET 0) makes Postgres filter by experiment and day first, and open only those partitions.
    """
    return f"""
        experiments e
        CROSS JOIN generate_series(1, e.day) d (day)
        CROSS JOIN LATERAL (SELECT * FROM {table} WHERE experiment_id = e.id AND day = d.day OFFSET 0) t
        LEFT JOIN arms USING (experiment_id, arm)
        LEFT JOIN queries USING (experiment_id, query)
        LEFT JOIN devices USING (experiment_id, device)"""


SEARCH = (
    "e.name AS experiment, d.day, search, arms.name AS arm, queries.name AS query, devices.name AS device"
)

VIEWS = f"""
    CREATE VIEW exploration.experiments AS
    SELECT name AS experiment, evidence, day, (spec ->> 'days')::integer AS days, created_at, spec
    FROM experiments;

    CREATE VIEW named_ads AS
    SELECT experiment_id, ad, ads.name AS ad_id, advertisers.name AS advertiser_id
    FROM ads LEFT JOIN advertisers USING (experiment_id, advertiser);

    CREATE VIEW exploration.searches AS
    SELECT {SEARCH}, second * interval '1 second' AS time, user_key, coin FROM {_finished("searches")};

    CREATE VIEW exploration.impressions AS
    SELECT {SEARCH}, ad_id, advertiser_id, position, bid, pctr, boosted_pctr, price, click
    FROM {_finished("impressions")}
    LEFT JOIN named_ads USING (experiment_id, ad);

    CREATE VIEW exploration.clicks AS SELECT * FROM exploration.impressions WHERE click;

    CREATE VIEW exploration.candidates AS
    SELECT {SEARCH}, coin, ad_id, advertiser_id, m.bid, m.pctr, m.boosted_pctr, m.boost_probability, m.n,
           (ARRAY['shown', 'filtered', 'under_reserve', 'outranked', 'out_of_budget'])[m.fate + 1] AS fate
    FROM {_finished("candidates")}
    CROSS JOIN unnest(t.ad, t.bid, t.pctr, t.boosted_pctr, t.boost_probability, t.n, t.fate)
        AS m (ad, bid, pctr, boosted_pctr, boost_probability, n, fate)
    LEFT JOIN named_ads a ON a.experiment_id = e.id AND a.ad = m.ad;

    CREATE VIEW exploration.ad_days AS
    SELECT e.name AS experiment, t.day, arms.name AS arm, ad_id, advertiser_id,
           sum(matches) AS matches, sum(impressions) AS shown, sum(filtered) AS filtered,
           sum(under_reserve) AS under_reserve, sum(outranked) AS outranked,
           sum(out_of_budget) AS out_of_budget, sum(eligible) AS eligible, sum(boosts) AS boosts,
           sum(boosted) AS boosted_shown, sum(ec) * 0.000001 AS ec, sum(clicks) AS clicks,
           sum(predicted) * 0.000001 AS predicted_clicks, sum(revenue) * 0.000001 AS revenue
    FROM ad_totals t
    JOIN experiments e ON e.id = t.experiment_id AND t.day <= e.day
    JOIN arms USING (experiment_id, arm)
    JOIN named_ads USING (experiment_id, ad)
    GROUP BY 1, 2, 3, 4, 5;

    CREATE VIEW exploration.trainings AS
    SELECT e.name AS experiment, t.day, arm, model, registered, run_id, challenger, champion, decision, reason
    FROM trainings t JOIN experiments e ON e.id = t.experiment_id;

    COMMENT ON VIEW exploration.experiments IS 'Each experiment, its last finished day and resolved spec';
    COMMENT ON VIEW exploration.searches IS 'Every search, with ads or without';
    COMMENT ON VIEW exploration.impressions IS 'Every ad shown; its price is paid only on a click';
    COMMENT ON VIEW exploration.clicks IS 'The impressions that were clicked';
    COMMENT ON VIEW exploration.candidates IS 'The special log: every matched ad of the searches it covers';
    COMMENT ON VIEW exploration.ad_days IS 'Exact totals over all matched ads; days up to 0 are the warm-up';
    COMMENT ON VIEW exploration.trainings IS 'The training after each day; its champion serves the next day';
"""


def upgrade() -> None:
    op.execute("""
        CREATE SCHEMA IF NOT EXISTS exploration;

        -- Tells this database's entries in a shared MLflow from anyone else's.
        CREATE TABLE installation AS SELECT gen_random_uuid() AS id;

        CREATE TABLE experiments (
            id serial PRIMARY KEY,
            name text NOT NULL UNIQUE,
            token uuid NOT NULL DEFAULT gen_random_uuid(),
            created_at timestamptz NOT NULL DEFAULT now(),
            day integer NOT NULL DEFAULT 0,
            evidence text NOT NULL,
            assumptions jsonb NOT NULL,
            requested json NOT NULL,
            files jsonb NOT NULL,
            spec json NOT NULL,
            models json NOT NULL
        );
        COMMENT ON COLUMN experiments.day IS 'The last finished day';

        CREATE TABLE steps (
            experiment_id integer NOT NULL REFERENCES experiments ON DELETE CASCADE,
            day integer NOT NULL,
            step text NOT NULL,
            shard integer NOT NULL,
            finished_at timestamptz NOT NULL DEFAULT clock_timestamp(),
            PRIMARY KEY (experiment_id, day, step, shard)
        );

        -- Arrow tables that only the program reads, in Arrow's file format, cut into pieces.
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
            registered text NOT NULL,
            mlflow_experiment text NOT NULL,
            run_id text NOT NULL,
            challenger integer,
            champion integer NOT NULL,
            decision text NOT NULL,
            reason text NOT NULL,
            PRIMARY KEY (experiment_id, day, arm)
        );
    """)
    for table, key in NAMED.items():
        op.execute(f"""
            CREATE TABLE {table} (
                experiment_id integer, {key} integer, name text NOT NULL, PRIMARY KEY (experiment_id, {key})
            )
        """)
    op.execute("ALTER TABLE ads ADD advertiser integer NOT NULL")
    for table, columns in DAILY.items():
        op.execute(f"""
            CREATE TABLE {table} (
                experiment_id integer NOT NULL, day smallint NOT NULL, shard smallint NOT NULL, {columns}
            ) PARTITION BY RANGE (experiment_id, day, shard)
        """)
    op.execute(VIEWS)
