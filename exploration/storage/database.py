"""Connecting to Postgres and keeping its schema current."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg2
from sqlalchemy import Connection, CursorResult, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from exploration.config.bundled import bundled
from exploration.errors import UserError

SCHEMA = "exploration_store"


class DatabaseUnavailable(UserError):
    """Postgres could not be reached or could not go on. Trying again later may work."""


class Database:
    """Tables live in the schema `exploration_store`, and the views for analysts in `exploration`."""

    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            parsed = None
        if parsed is None or parsed.get_backend_name() not in ("postgresql", "postgres"):
            raise UserError("EXPLORATION_DATABASE_URL should look like postgresql://user:password@host/db.")
        self.address = parsed.difference_update_query(["password"]).render_as_string(hide_password=True)
        self.engine = create_engine(
            parsed.set(drivername="postgresql+psycopg2"),
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": 10, "client_encoding": "utf8"},
        )
        self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(f"SET LOCAL search_path = {SCHEMA}; SET LOCAL TimeZone = UTC")
                yield connection
        except (DBAPIError, psycopg2.Error) as error:
            cause = getattr(error, "orig", error)
            fixable = (
                psycopg2.OperationalError,
                psycopg2.InterfaceError,
                psycopg2.errors.InsufficientPrivilege,
            )
            if not isinstance(cause, fixable):
                raise
            reason = str(cause).strip().partition("\n")[0]
            if isinstance(cause, psycopg2.errors.DiskFull):
                reason = f"No space left on its disk ({reason})"
            raise DatabaseUnavailable(f"Cannot use the database at {self.address}: {reason}") from None

    def _migrate(self) -> None:
        known = sorted(path.name[:4] for path in (bundled("sql") / "migrations/versions").glob("0*.py"))
        with self.transaction() as connection:
            if _revision(connection) == known[-1]:
                return
            lock(connection, "migration")
            if (found := _revision(connection)) not in (None, *known):
                raise UserError(
                    f"The database at {self.address} was written by a newer release (schema {found}; this "
                    f"one knows up to {known[-1]}). Upgrade ad-exploration. Nothing was changed."
                )
            _upgrade(connection)


def execute(connection: Connection, sql: str, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
    return connection.execute(text(sql), parameters)


def lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Waits for the named lock and holds it to the end of the transaction."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    execute(connection, f"SELECT {function}(hashtextextended(:name, 0))", name=f"{SCHEMA} {name}")


def _revision(connection: Connection) -> str | None:
    # pg_tables, unlike to_regclass, sees a table that was committed while we waited for a lock.
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = :schema AND tablename = 'alembic_version'"
    if not execute(connection, exists, schema=SCHEMA).scalar():
        return None
    return execute(connection, f"SELECT version_num FROM {SCHEMA}.alembic_version").scalar()


def _upgrade(connection: Connection) -> None:
    from alembic import command, config

    execute(connection, f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(bundled("sql") / "migrations").replace("%", "%%"))
    command.upgrade(settings, "head")
