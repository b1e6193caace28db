"""What an experiment's report should say of the log behind it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection

from exploration.storage import snapshots


class Findings(NamedTuple):
    notes: list[str]
    unsupported: dict[str, str]
    """The columns of the totals that the log cannot fill, each with the reason."""
    details: dict[str, Any]
    """Further keys of the report's JSON."""
    logged: Sequence[dict[str, int]] = ()
    """The log's own totals for each day that is replayed."""

    @classmethod
    def none(cls) -> Self:
        return cls([], {}, {})

    def save(self, connection: Connection, experiment_id: int, day: int) -> None:
        snapshots.save_json(connection, experiment_id, "findings", day, self)

    @classmethod
    def load(cls, connection: Connection, experiment_id: int, day: int) -> Self:
        """The day's own, or else those that the experiment began with."""
        found = (snapshots.load_json(connection, experiment_id, "findings", each) for each in (day, 0))
        return cls(*next(filter(None, found), cls.none()))
