"""Each day's finished report, whole and as one long table."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE reports (
            experiment_id integer NOT NULL REFERENCES experiments ON DELETE CASCADE,
            day integer NOT NULL,
            report json NOT NULL,
            PRIMARY KEY (experiment_id, day)
        );

        CREATE TABLE results (
            experiment_id integer NOT NULL,
            day integer NOT NULL,
            arm text NOT NULL,
            scope text NOT NULL,
            device text,
            metric text NOT NULL,
            searches bigint NOT NULL,
            users bigint NOT NULL,
            value float8,
            lift float8,
            se float8,
            low float8,
            high float8,
            reason text,
            verdict text,
            FOREIGN KEY (experiment_id, day) REFERENCES reports ON DELETE CASCADE
        );
        CREATE INDEX ON results (experiment_id, day);

        CREATE VIEW exploration.results AS
        SELECT e.name AS experiment, e.evidence, r.day,
               r.day = (SELECT max(day) FROM reports WHERE experiment_id = e.id) AS latest,
               arm, scope, device, metric, searches, users, value, lift, se, low, high, reason, verdict
        FROM results r JOIN experiments e ON e.id = r.experiment_id;
        COMMENT ON VIEW exploration.results IS 'The report as it stood after each day, one row a metric';
        COMMENT ON COLUMN exploration.results.scope IS
            'overall: days 1 to this one; device: the same for one device; day: this day alone';
        COMMENT ON COLUMN exploration.results.lift IS 'Relative to control; where null, reason says why';
    """)
