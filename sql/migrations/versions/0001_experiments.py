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
        pair integer NOT NULL, device smallint NOT NULL, arm smallint NOT NULL, position smallint NOT NULL,
        impressions bigint NOT NULL, clicks bigint NOT NULL""",
}

# Views show finished days only, so a day that is being logged shard by shard is never seen in part.
VIEWS = """
    CREATE VIEW exploration.experiments AS
    SELECT name AS experiment, evidence, day, (spec ->> 'days')::integer AS days, created_at, spec
    FROM experiments;

    CREATE VIEW named_searches AS
    SELECT e.name AS experiment, s.experiment_id, s.day, s.search, s.second * interval '1 second' AS time,
           s.user_key, arms.name AS arm, queries.name AS query, devices.name AS device, s.coin
    FROM searches s
    JOIN experiments e ON e.id = s.experiment_id AND s.day <= e.day
    JOIN arms USING (experiment_id, arm)
    JOIN queries USING (experiment_id, query)
    JOIN devices USING (experiment_id, device);

    CREATE VIEW named_ads AS
    SELECT experiment_id, ad, ads.name AS ad_id, advertisers.name AS advertiser_id
    FROM ads JOIN advertisers USING (experiment_id, advertiser);

    CREATE VIEW exploration.searches AS
    SELECT experiment, day, search, time, user_key, arm, query, device, coin FROM named_searches;

    CREATE VIEW exploration.impressions AS
    SELECT experiment, day, search, arm, query, device, ad_id, advertiser_id, position,
           bid, pctr, boosted_pctr, price, click
    FROM impressions
    JOIN named_searches USING (experiment_id, day, search)
    JOIN named_ads USING (experiment_id, ad);

    CREATE VIEW exploration.clicks AS SELECT * FROM exploration.impressions WHERE click;

    CREATE VIEW exploration.candidates AS
    SELECT s.experiment, c.day, c.search, s.arm, s.query, s.device, s.coin, a.ad_id, a.advertiser_id,
           m.bid, m.pctr, m.boosted_pctr, m.boost_probability, m.n,
           (ARRAY['shown', 'filtered', 'under_reserve', 'outranked', 'out_of_budget'])[m.fate + 1] AS fate
    FROM candidates c
    JOIN named_searches s USING (experiment_id, day, search)
    CROSS JOIN unnest(c.ad, c.bid, c.pctr, c.boosted_pctr, c.boost_probability, c.n, c.fate)
        AS m (ad, bid, pctr, boosted_pctr, boost_probability, n, fate)
    JOIN named_ads a ON a.experiment_id = c.experiment_id AND a.ad = m.ad;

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
        CREATE INDEX ON queries (experiment_id);
        CREATE INDEX ON advertisers (experiment_id);
        CREATE INDEX ON ads (experiment_id);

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
    for table, columns in DAILY.items():
        op.execute(f"""
            CREATE TABLE {table} (
                experiment_id integer NOT NULL, day smallint NOT NULL, shard smallint NOT NULL, {columns}
            ) PARTITION BY RANGE (experiment_id, day, shard)
        """)
    op.execute(VIEWS)
