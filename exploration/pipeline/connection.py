"""The database that this process works with."""

from functools import cache

from exploration.services.postgres import database_url
from exploration.storage.database import Database

_open = cache(Database)


def connect() -> Database:
    """The user's own server if they named one, or else the private one, started if need be."""
    return _open(database_url())
