"""The calendar of experiments that advance once a day."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE enrolments (
            experiment_id integer PRIMARY KEY REFERENCES experiments ON DELETE CASCADE,
            first_day integer NOT NULL,
            first_date date NOT NULL,
            last_day integer NOT NULL,
            last_run text
        );
        COMMENT ON TABLE enrolments IS 'first_day is due on first_date, and one more day on each later date';
    """)
