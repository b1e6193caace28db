"""Alembic runs inside the transaction that `storage.database` has opened."""

from alembic import context

from exploration.storage.database import SCHEMA

context.configure(connection=context.config.attributes["connection"], version_table_schema=SCHEMA)
context.run_migrations()
