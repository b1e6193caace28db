"""Imported logs: their files, days and rows."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE logs (
            id serial PRIMARY KEY,
            name text NOT NULL UNIQUE,
            format text NOT NULL,
            imported_at timestamptz NOT NULL DEFAULT now(),
            revision integer NOT NULL DEFAULT 0,
            columns text[] NOT NULL DEFAULT '{}',
            further text[] NOT NULL DEFAULT '{}',
            last_row bigint NOT NULL DEFAULT 0,
            duplicates bigint NOT NULL DEFAULT 0,
            set_aside bigint NOT NULL DEFAULT 0,
            ads bigint NOT NULL DEFAULT 0,
            cold_ads bigint NOT NULL DEFAULT 0,
            users_in_two_arms bigint NOT NULL DEFAULT 0
        );

        CREATE TABLE log_files (
            log_id integer NOT NULL REFERENCES logs ON DELETE CASCADE,
            digest text NOT NULL,
            path text NOT NULL,
            rows bigint NOT NULL,
            imported_at timestamptz NOT NULL DEFAULT now(),
            PRIMARY KEY (log_id, digest)
        );

        -- A log without times has the one date 1970-01-01.
        CREATE TABLE log_days (
            log_id integer NOT NULL REFERENCES logs ON DELETE CASCADE,
            date date NOT NULL,
            revision integer NOT NULL,
            counts jsonb NOT NULL,
            PRIMARY KEY (log_id, date)
        );
        COMMENT ON COLUMN log_days.revision IS 'The revision of the log that last changed this day';

        -- One partition for each log and date. `further` holds the values of the columns in logs.further.
        CREATE TABLE log_rows (
            log_id integer NOT NULL, date date NOT NULL, row bigint NOT NULL, time timestamptz,
            bid float8, pctr float8, boosted_pctr float8, price float8,
            n float8, boost_probability float8, propensity float8, north_reserve float8,
            position integer, click integer, impressions integer, coin boolean, blacklisted boolean,
            search_id text, user_id text, query text, arm text, device text, ad_id text, advertiser_id text,
            further text[]
        ) PARTITION BY RANGE (log_id, date);

        CREATE VIEW exploration.log_days AS
        SELECT logs.name AS log, nullif(date, '1970-01-01') AS date,
            (counts ->> 'rows')::bigint AS rows,
            nullif((counts ->> 'searches')::bigint, 0) AS searches,
            (counts ->> 'impressions')::bigint AS impressions,
            (counts ->> 'clicks')::bigint AS clicks,
            CASE WHEN 'price' = ANY (columns) THEN round((counts ->> 'revenue')::numeric / 1e6, 6) END
                AS revenue
        FROM log_days JOIN logs ON logs.id = log_id;
        COMMENT ON VIEW exploration.log_days IS
            'Totals for each imported log and UTC date, to check against billing. Null is unknown.';

        CREATE VIEW exploration.log_files AS
        SELECT logs.name AS log, path, digest AS sha256, rows, log_files.imported_at
        FROM log_files JOIN logs ON logs.id = log_id;
        COMMENT ON VIEW exploration.log_files IS 'The files of each imported log, with their good rows.';

        CREATE VIEW exploration.log_rows AS
        SELECT logs.name AS log, nullif(date, '1970-01-01') AS date, row, search_id, time, user_id, query,
            arm, device, ad_id, advertiser_id, bid, pctr, boosted_pctr, position,
            CASE WHEN position > 0 THEN coalesce(impressions, 1) ELSE 0 END AS impressions,
            coalesce(click, 0) AS clicks, price, coin, n, boost_probability, propensity, blacklisted,
            north_reserve,
            jsonb_object(logs.further[1 : cardinality(log_rows.further)], log_rows.further) AS further
        FROM log_rows JOIN logs ON logs.id = log_id;
        COMMENT ON VIEW exploration.log_rows IS
            'One row for each matched ad of an imported log, without duplicates. A null position is not '
            'shown; a null ad_id is a search with no ad. Filter on log and date to read less.';
        COMMENT ON COLUMN exploration.log_rows.row IS 'Rises in the order of the files';
        COMMENT ON COLUMN exploration.log_rows.further IS 'The further id and category columns, by name';
    """)
